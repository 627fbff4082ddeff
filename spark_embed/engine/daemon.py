"""PySpark's worker daemon for a local master, importing PySpark from where it is installed.

Spark puts its own zipped copy first on the path. That has no bytecode, so it is compiled again at each start, and
each task reads the index of every such archive.
"""

import runpy
import sys

if __name__ == "__main__":
    installed = [entry for entry in sys.path if f"{entry}/pyspark/python/lib/pyspark.zip" in sys.path]
    if installed:
        for archive in [entry for entry in sys.path if entry.startswith(f"{installed[0]}/pyspark/")]:
            sys.path.remove(archive)
            sys.path_importer_cache.pop(archive, None)
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
