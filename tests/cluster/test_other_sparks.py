"""Spark Connect, and the lowest Spark."""

import sys
from pathlib import Path

import pyspark
import pytest

from spark_embed import Store
from spark_embed.base import files
from tests.cluster.support import (
    METHODS,
    ROOT,
    SMALL,
    Process,
    assert_finds_topics,
    command,
    flags,
    free_ports,
    is_listening,
    lowest_spark,
    vectors,
    wait_for,
)

CLIENT = """
import sys, spark_embed
from pyspark.sql import SparkSession

url, corpus, out = sys.argv[1:]
spark = SparkSession.builder.remote(url).getOrCreate()
spark_embed.count(corpus, f"{out}/paths", spark=spark)
spark_embed.run(spark.read.text(corpus), f"{out}/frame", dim=16, epochs=3, sample=0)
"""


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    folder, (port,) = tmp_path_factory.mktemp("connect"), free_ports(1)
    home = Path(pyspark.__file__).parent
    line = [home / "bin/spark-submit", "--properties-file", ROOT / "conf/laptop.conf", "--master", "local[2]"]
    line += ["--conf", "spark.connect.grpc.binding.address=127.0.0.1"]
    line += ["--conf", f"spark.connect.grpc.binding.port={port}"]
    line += ["--conf", "spark.hadoop.fs.s3a.bucket.guarded.assumed.role.arn=dummy"]
    line += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with Process(line, folder / "server.log", SPARK_HOME=home, PYSPARK_PYTHON=sys.executable) as server:
        wait_for(lambda: is_listening(port), server)
        yield f"sc://127.0.0.1:{port}"


def test_python_api_over_connect(connect, corpus, unbroken, tmp_path):
    # A process holds either a classic session or a Connect one.
    Process([sys.executable, "-c", CLIENT, connect, corpus, tmp_path], tmp_path / "client.log").finish()
    for name in ("paths", "frame"):
        assert Store(tmp_path / name).read("vocabulary") == Store(unbroken).read("vocabulary")
    assert_finds_topics(tmp_path / "frame", "sgns")


def test_command_over_connect(connect, corpus, rounds, unbroken, tmp_path):
    options = flags(master=connect, workers=2, **rounds)
    assert command(tmp_path, "run", corpus, "--out", tmp_path / "store", "--quiet", *options).finish() == ""
    assert vectors(tmp_path / "store").tobytes() == vectors(unbroken).tobytes()


def test_the_engines_contract_over_connect(connect, tmp_path):
    Process([sys.executable, ROOT / "tests/engine/contract.py", connect], tmp_path / "contract.log").finish()


def test_s3_over_connect(connect, s3, corpus, tmp_path):
    command(tmp_path, "count", corpus, "--out", s3, "--master", connect).finish()
    assert files.exists(Store(s3).path("vocabulary"))
    refusal = command(tmp_path, "count", corpus, "--out", "s3://guarded/store", "--master", connect).finish(1)
    assert "cannot follow fs.s3a.bucket.guarded.assumed.role.arn" in refusal


def test_the_engines_contract_on_the_lowest_spark_with_two_cores_to_a_task(tmp_path):
    python, environment = lowest_spark()
    (tmp_path / "spark-defaults.conf").write_text("spark.task.cpus 2\n")
    line = [python, ROOT / "tests/engine/contract.py", "local[2]"]
    Process(line, tmp_path / "contract.log", **environment).finish()


def test_main_job_on_the_lowest_spark(corpus, tmp_path):
    python, environment = lowest_spark()
    line = [python.parent / "spark-submit", "--properties-file", ROOT / "conf/laptop.conf", "--master", "local[2]"]
    line += [ROOT / "jobs/run.py", corpus, "--out", tmp_path / "store"]
    line += flags(method=",".join(METHODS), workers=2, **SMALL | {"epochs": 3})
    assert "Running Spark version 4.1" in Process(line, tmp_path / "job.log", **environment).finish()
    for method in METHODS:
        assert_finds_topics(tmp_path / "store", method)
