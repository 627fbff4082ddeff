"""`spark-embed train` for spark-submit, with the same arguments."""

import sys

from spark_embed.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
