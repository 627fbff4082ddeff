import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from spark_embed import WordVectors
from tests.cluster.support import lowest_spark

SERVER = """
import sys
from pyspark import SparkConf, SparkContext
from spark_embed.engine.session import LOCAL_CONF, LOCAL_JVM

conf = LOCAL_CONF | {
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": sys.argv[1],
    "spark.driver.extraJavaOptions": LOCAL_JVM,
}
with SparkContext("local[1]", conf=SparkConf().setAll(conf.items())):
    print("listening", flush=True)
    sys.stdin.read()
"""


def environment(python):
    """Without what the other tests' session has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "SPARK_HOME"))}
    return kept | {"PYSPARK_PYTHON": python}


@pytest.fixture
def connect_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, pipes = [sys.executable, "-c", SERVER, str(port)], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(sys.executable), cwd=tmp_path, **pipes) as server:
        assert b"listening\n" in server.stdout
        yield f"sc://127.0.0.1:{port}"


def check(python, master, store, tmp_path):
    command = [python, Path(__file__).with_name("elsewhere.py"), master, store.root, tmp_path / "model"]
    done = subprocess.run(
        command, env=environment(python), cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=300
    )
    found, cat = json.loads(done.stdout.splitlines()[-1]), WordVectors.of(store).vector("cat").tolist()
    assert (found["documents"], found["word"]) == ([[1, cat], [2, None]], cat)
    np.testing.assert_allclose(found["features"], [np.mean(found["vectors"], axis=0), [0, 0]], atol=1e-6)
    return found


def test_over_spark_connect(connect_url, store, tmp_path):
    assert "connect" in check(sys.executable, connect_url, store, tmp_path)["module"]


def test_on_the_lowest_spark(store, tmp_path, monkeypatch):
    python, variables = lowest_spark()
    monkeypatch.setenv("JAVA_HOME", str(variables["JAVA_HOME"]))
    assert check(str(python), "local[1]", store, tmp_path)["version"].startswith("4.1.")
