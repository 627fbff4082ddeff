import sys

from spark_embed.cli.main import main

sys.exit(main())
