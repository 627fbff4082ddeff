#!/bin/sh
# Builds the archive of docs/clusters.md, and runs all methods with it on executors whose Python is bare.
# Usage: benchmarks/ship_packages.sh [PYTHON]
set -eu
cd "$(dirname "$0")/.."
python=${1:-.venv/bin/python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet --no-compile --target "$work/packages" '.[s3]'
PYTHONPATH="$work/packages" "$work/tools/bin/python" -P -m spark_embed warm-up
(cd "$work/packages" && rm -r pyspark* py4j* && tar -cf ../packages.tar *)
du -h "$work/packages.tar"
SPARK_EMBED_PACKAGES_ARCHIVE="$work/packages.tar" "$python" -m pytest tests/cluster -k shipped_packages
