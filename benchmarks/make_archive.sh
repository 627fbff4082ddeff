#!/bin/sh
# Builds FOLDER/packages.tar as docs/clusters.md says, and FOLDER/bare, a Python that has none of those packages.
# Usage: benchmarks/make_archive.sh FOLDER PYTHON
set -eu
"$2" -m venv "$1/bare"
"$1/bare/bin/pip" install --quiet --target "$1/packages" "$(dirname "$0")/..[s3,hdfs]"
cd "$1"
# With an empty cache, so that the archive gets only the kernels that warm-up itself compiles.
env -u PYSPARK_PYTHON XDG_CACHE_HOME="$PWD/cache" PYTHONPATH=packages bare/bin/python -P -m spark_embed warm-up
(cd packages && rm -r pyspark* py4j* && tar -cf ../packages.tar *)
rm -r packages
du -h packages.tar
