"""The cache of compiled kernels, on a copy of the package with two tiny kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from pyspark import cloudpickle

import spark_embed
from spark_embed.kernels.tile_cells import add_product

INNER = "from spark_embed.kernels.jit import inlined\n@inlined\ndef factor():\n    return {}\n"
OUTER = """
from spark_embed.kernels.inner import factor
from spark_embed.kernels.jit import keep_with_package, kernel

@kernel
def scaled(value):
    return value * factor()
"""
USE = "from spark_embed.kernels.outer import *; print(scaled(2), scaled(0.5), len(scaled.stats.cache_hits), 'cached')"


def test_compiled_kernels_travel_with_the_package_and_follow_its_source(tmp_path):
    def use(location, cache, then=""):
        environment = os.environ | {"PYTHONPATH": str(location), "NUMBA_CACHE_DIR": str(cache)}
        line = [sys.executable, "-B", "-c", f"{USE}; {then}"]
        return subprocess.check_output(line, cwd=tmp_path, env=environment, text=True).strip()

    built, cache, nowhere = tmp_path / "built", tmp_path / "cache", tmp_path / "a file"
    nowhere.touch()
    kernels = built / "spark_embed/kernels"
    shutil.copytree(Path(spark_embed.__file__).parent, kernels.parent, ignore=shutil.ignore_patterns("compiled"))
    (kernels / "inner.py").write_text(INNER.format(3))
    (kernels / "outer.py").write_text(OUTER)
    assert use(built, cache, "keep_with_package()") == "6 1.5 0 cached"
    assert use(shutil.make_archive(tmp_path / "shipped", "zip", built), nowhere) == "6 1.5 2 cached"
    (kernels / "inner.py").write_text(INNER.format(4))
    assert use(built, nowhere) == "8 2.0 0 cached"


def test_a_task_that_holds_a_kernel_gets_the_cached_one():
    task = cloudpickle.dumps(lambda: add_product)
    check = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)()._cache).__name__)"
    assert subprocess.check_output([sys.executable, "-c", check], input=task).strip() == b"_PortableCache"
