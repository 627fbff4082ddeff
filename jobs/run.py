"""`spark-embed run` for spark-submit, with the same arguments."""

import sys

from spark_embed.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
