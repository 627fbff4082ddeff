"""A ResourceManager and two NodeManagers on loopback. `python -m benchmarks yarn` has the longer runs."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import spark_embed
from spark_embed.base import files
from tests.cluster.support import ROOT, flags, vectors
from tests.cluster.yarn import Job


def archive_with_kernels(folder):
    """Our package alone, with the kernels that this machine has compiled, as `warm-up` leaves it."""
    shutil.copytree(ROOT / "spark_embed", folder / "packages/spark_embed")
    keep = "from spark_embed.kernels import jit; jit.keep_with_package()"
    subprocess.run([sys.executable, "-c", keep], cwd=folder / "packages", check=True)
    return shutil.make_archive(folder / "packages", "tar", folder / "packages", "spark_embed")


def test_cluster_mode_on_hdfs_compiles_nothing_and_changes_no_bit(open_server, corpus, engine, tmp_path):
    home = f"{open_server('yarn')}/alice"
    options = {"dim": 16, "epochs": 1, "sample": 0, "threads": 1, "workers": 2}
    spark_embed.run(corpus, tmp_path / "local", spark=engine, quiet=True, **options)
    for shard in corpus.iterdir():
        files.write(f"{home}/corpus/{shard.name}", shard.read_bytes())
    # YARN's containers run under the NodeManager's account, whoever submits the job.
    fs, path = files.locate(home)
    fs.client.set_owner(path, "alice")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    job = Job(
        archive_with_kernels(tmp_path),
        tmp_path / "bare/bin/python",
        *(f"{home}/corpus", "--out", f"hdfs:{path}/store", *flags(**options)),
        libraries=[Path(np.__file__).parents[1]],
        HADOOP_USER_NAME="alice",
    )
    job.finish()
    assert "2 worker(s) x 1 thread(s)" in job.said()
    assert vectors(f"{home}/store").tobytes() == vectors(tmp_path / "local").tobytes()
    assert not job.compiled_kernels()
    assert {fs.client.get_file_info(file).owner for file in fs.find(f"{path}/store")} == {"alice"}
