"""`spark-embed embed` for spark-submit, with the same arguments."""

import sys

from spark_embed.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["embed", *sys.argv[1:]]))
