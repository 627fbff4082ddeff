import contextlib
import json
import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pyspark
import pytest

import spark_embed
from spark_embed.base import files
from tests.cluster.support import ROOT, Process, flags, free_ports, is_listening, text, wait_for

SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
KEY, SECRET = "dummy-access-key", "dummy/secret-key"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(2):
        (folder / f"{number}.txt").write_text(text(number))
    return folder


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    """Keeps the developer's own AWS account and Spark settings out of the tests."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "HADOOP_CONF", "YARN_CONF"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setattr(files, "client_settings", {})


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
def seaweed(tmp_path_factory):
    """The port of an S3 server that knows one pair of keys."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    folder = tmp_path_factory.mktemp("seaweed")
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "s3.config": folder / "s3.json",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "master.electionTimeout": "1s",
        "master.raftHashicorp": "true",
        "volume.max": 64,
        "volume.minFreeSpace": 0,
    }
    line = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with Process(line, folder / "weed.log") as server:
        wait_for(lambda: is_listening(ports["s3.port"]), server)
        yield ports["s3.port"]
    for part in ("s3", "filer"):
        Path(f"/tmp/seaweedfs-{part}-{ports[f'{part}.port']}.sock").unlink(missing_ok=True)


@pytest.fixture
def s3(seaweed, no_outside_settings, monkeypatch, request):
    """A folder of the test's own on the S3 server, which the environment leads to."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{seaweed}")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    fs = files.locate("s3://bucket")[0]
    if not fs.exists("bucket"):
        fs.call_s3("create_bucket", Bucket="bucket")
    return f"s3://bucket/{request.node.originalname}-{time.monotonic_ns()}"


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
