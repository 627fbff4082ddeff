#!/bin/sh
# Builds the archive of docs/clusters.md, and runs all methods with it on executors whose Python is bare.
# Usage: benchmarks/ship_packages.sh [PYTHON]
set -eu
cd "$(dirname "$0")/.."
python=${1:-.venv/bin/python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

benchmarks/make_archive.sh "$work" "$python"
SPARK_EMBED_PACKAGES_ARCHIVE="$work/packages.tar" "$python" -m pytest tests/cluster -k shipped_packages
