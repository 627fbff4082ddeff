import contextlib
import functools
import json
import os
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pyspark
import pytest

import spark_embed
from spark_embed.base import files
from tests.cluster.servers import SERVERS, NotInstalledError
from tests.cluster.support import QUICK_JVM, ROOT, Process, flags, free_ports, is_listening, text, wait_for

SPARK_HOME = Path(pyspark.__file__).parent


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(2):
        (folder / f"{number}.txt").write_text(text(number))
    return folder


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    """Keeps the developer's own cloud accounts and Spark settings out of the tests."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "HADOOP_CONF", "YARN_CONF"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    with mock.patch.dict(files.client_settings, clear=True):
        yield


class Standalone:
    """A master and two workers of one core each."""

    def __init__(self, folder, stack):
        port, ui, *ports = free_ports(6)
        self.url = f"spark://127.0.0.1:{port}"
        self.environment = {"SPARK_HOME": SPARK_HOME, "SPARK_LAUNCHER_OPTS": QUICK_JVM, "SPARK_CONF_DIR": folder}
        daemon = dict.fromkeys(name for name in os.environ if name.startswith("AWS_")) | self.environment
        daemon |= {
            "AWS_EC2_METADATA_DISABLED": "true",
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
            "SPARK_SCALA_VERSION": "2.13",
            "PYTHONPATH": None,
        }

        def start(name, host, kind, *arguments):
            line = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", host]
            return stack.enter_context(
                Process([*line, *arguments], folder / f"{name}.log", **daemon, SPARK_LOCAL_IP=host)
            )

        master = start("master", "127.0.0.1", "master.Master", "--port", port, "--webui-port", ui)
        wait_for(lambda: is_listening(port), master)
        # Spark never speculates on the host of the first attempt, so each worker has a loopback address of its own.
        self.workers = [
            start(
                f"worker-{n}",
                f"127.0.0.{n + 1}",
                "worker.Worker",
                "-c",
                1,
                "-m",
                "1g",
                "-d",
                folder / f"work-{n}",
                *own,
                self.url,
            )
            for n, own in enumerate(flags(port=ports[n], webui_port=ports[n + 2]) for n in range(2))
        ]
        wait_for(lambda: master.output.count("Registering worker") >= 2, master)

    def executors(self):
        """Their JVMs, by executor id."""
        children = [child for worker in self.workers for child in psutil.Process(worker.pid).children()]
        lines = []
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                lines.append((child, child.cmdline()))
        return {line[line.index("--executor-id") + 1]: child for child, line in lines if "--executor-id" in line}

    def submit(self, folder, job, *arguments, conf=None, **environment):
        """spark-submit with conf/standalone.conf, scaled down. The result's `events` reads Spark's event log."""
        wait_for(lambda: not self.executors())
        logs = folder / f"events-{time.monotonic_ns()}"
        logs.mkdir()
        settings = {
            "cores.max": 2,
            "executor.cores": 1,
            "task.cpus": 1,
            "executor.memory": "512m",
            "driver.host": "127.0.0.1",
            "ui.enabled": "false",
            "driver.extraJavaOptions": QUICK_JVM,
            "executor.extraJavaOptions": QUICK_JVM,
            "eventLog.enabled": "true",
            "eventLog.dir": logs,
            "eventLog.compress": "false",
            "eventLog.rolling.enabled": "false",
            "pyspark.driver.python": sys.executable,
            "pyspark.python": sys.executable,
        } | (conf or {})
        line = [SPARK_HOME / "bin/spark-submit", "--master", self.url]
        line += ["--properties-file", ROOT / "conf/standalone.conf"]
        line += [part for name, value in settings.items() for part in ("--conf", f"spark.{name}={value}")]
        process = Process([*line, ROOT / job, *arguments], logs.with_suffix(".log"), **self.environment | environment)

        def events(kind):
            lines = [line for log in logs.glob("app-*") for line in log.read_text().split("\n")[:-1]]
            return [json.loads(line) for line in lines if line.startswith(f'{{"Event":"SparkListener{kind}')]

        process.events = events
        return process


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Standalone(tmp_path_factory.mktemp("standalone"), stack)


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    """Starts a server of servers.py when it is first asked for."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(SERVERS[name](tmp_path_factory.mktemp(name))))


@pytest.fixture
def open_server(running_server, no_outside_settings, monkeypatch):
    """Gives the URL of a server, and makes the environment lead there."""

    def open_server(name):
        try:
            url, variables = running_server(name)
        except NotInstalledError as absence:
            pytest.skip(str(absence))
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        return url

    return open_server


@pytest.fixture
def s3(open_server, request):
    """A folder of the test's own on the S3 server."""
    return f"{open_server('s3')}/{request.node.originalname}-{time.monotonic_ns()}"


@pytest.fixture
def seaweed(s3):
    """The S3 server's port."""
    return int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])


@pytest.fixture(scope="session")
def rounds():
    """Options that make a dozen short rounds, with the same bits wherever they run."""
    return {"dim": 16, "epochs": 2, "sample": 0, "threads": 1, "round_tokens": 4000}


@pytest.fixture(scope="session")
def unbroken(spark, corpus, rounds, tmp_path_factory):
    """The store of a local run with two workers."""
    store = tmp_path_factory.mktemp("unbroken")
    spark_embed.run(corpus, store, spark=spark, workers=2, quiet=True, **rounds)
    return store
