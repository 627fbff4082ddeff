"""Jobs in YARN's cluster mode with the shipped archive: on S3, and through the loss of the driver and of a node."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

import spark_embed
from benchmarks.measure import REPOSITORY
from spark_embed.base import files
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.store.store import latest_manifest
from tests.cluster import servers
from tests.cluster.support import METHODS, flags, text, vectors, wait_for
from tests.cluster.yarn import Job
from tests.stores import kill_tree

OPTIONS = {"dim": 16, "epochs": 2, "sample": 0, "buckets": 2000, "threads": 1, "workers": 2}
LEASE_SECONDS = 90  # longer than YARN takes to start a driver again


def yarn(bench):
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        subprocess.run([REPOSITORY / "benchmarks/make_archive.sh", folder, sys.executable], check=True)
        yield from with_archive(Path(folder), [on_s3, lost_driver, lost_node])  # the node stays lost


def with_archive(folder, cases):
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        home, variables = stack.enter_context(servers.yarn(scratch))
        (scratch / "s3").mkdir()
        _, s3_variables = stack.enter_context(servers.s3(scratch / "s3"))
        stack.enter_context(mock.patch.dict(os.environ, variables | s3_variables))
        cluster = Cluster(folder, scratch, home)
        for case in cases:
            began = time.monotonic()
            name, job, store, methods = case(cluster)
            seconds = time.monotonic() - began
            same = [vectors(store, each).tobytes() == vectors(cluster.local, each).tobytes() for each in methods]
            yield {
                "Run": name,
                "Seconds": seconds,
                "Methods with a local run's bits": f"{sum(same)} of {len(same)}",
                "Kernels compiled": str(len(job.compiled_kernels())),
            }


class Cluster:
    """Puts the corpus and the archive on HDFS, and makes the vectors that every job should match."""

    def __init__(self, folder, scratch, home):
        self.python, self.scratch, self.home, self.local = folder / "bare/bin/python", scratch, home, scratch / "store"
        with open(folder / "packages.tar", "rb") as source, files.writing(f"{home}/packages.tar") as target:
            shutil.copyfileobj(source, target)
        for number in range(2):
            files.write(f"{home}/corpus/{number}.txt", text(number).encode())
        spark_embed.run(f"{home}/corpus", self.local, spark=InProcessEngine(), method=METHODS, quiet=True, **OPTIONS)

    def submit(self, store, conf, **options):
        arguments = [f"{self.home}/corpus", "--out", store, *flags(**OPTIONS, **options)]
        without_keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
        return Job(f"{self.home}/packages.tar", self.python, *arguments, conf=conf, **without_keys)

    def containers(self, kind):
        """The JVMs of this main class, each with the NodeManager that started it."""
        for node in psutil.Process().children():
            for process in node.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if process.name() == "java" and any(part.endswith(kind) for part in process.cmdline()):
                        yield process, node


def on_s3(cluster):
    """Containers inherit no keys and no endpoint, so only Spark's settings can lead them to the store."""
    store = "s3a://bucket/store"
    settings = {
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
        "endpoint.region": os.environ["AWS_REGION"],
        "path.style.access": "true",
        "access.key": servers.KEY,
        "secret.key": servers.SECRET,
    }
    conf = {f"hadoop.fs.s3a.{name}": value for name, value in settings.items()}
    job = cluster.submit(store, conf, method=",".join(METHODS))
    assert servers.SECRET not in job.finish()
    return "all methods, with the store on S3", job, store, METHODS


def lost_driver(cluster):
    # The first driver gets a PID namespace of its own, so the next cannot see that it is dead, as on another machine.
    store, apart = f"{cluster.home}/lost-driver", cluster.scratch / "python-apart"
    unshare = "unshare --user --map-root-user --pid --fork --mount-proc --kill-child"
    apart.write_text(
        f'#!/bin/sh\ncase $CONTAINER_ID in *_01_000001) apart="{unshare}" ;; esac\n'
        f'exec $apart "{cluster.python}" "$@"\n'
    )
    apart.chmod(0o755)
    with cluster.submit(store, {"pyspark.driver.python": apart}, lease_seconds=LEASE_SECONDS) as job:
        wait_for(lambda: "round 3," in job.said(), job)
        ((driver, _),) = cluster.containers(".ApplicationMaster")
        lease = latest_manifest(store)[1].lease
        assert lease.namespace != os.readlink("/proc/self/ns/pid")
        for process in [*driver.children(recursive=True), driver]:  # Python first, or it would give up its lease
            kill_tree(process.pid)
        while not job.said(2):
            assert job.poll() is None, job.output
            with contextlib.suppress(FileNotFoundError):  # the next driver removes it
                beat = float(bytes(files.read(f"{store}/heartbeats/{lease.run}")))
            time.sleep(0.5)
        silence = time.time() - beat
        job.finish()
    assert "resuming after round" in job.said(2), job.output
    assert silence >= LEASE_SECONDS, job.output
    return f"the driver killed; the next began {silence:.0f} s after its last heartbeat", job, store, ["sgns"]


def lost_node(cluster):
    store, events = f"{cluster.home}/lost-node", cluster.scratch / "events"
    events.mkdir()
    logging = {"enabled": "true", "dir": events.as_uri(), "compress": "false", "rolling.enabled": "false"}
    with cluster.submit(store, {f"eventLog.{name}": value for name, value in logging.items()}) as job:
        wait_for(lambda: "round 3," in job.said(), job)
        ((_, drivers_node),) = cluster.containers(".ApplicationMaster")
        executor, node = next(each for each in cluster.containers("ExecutorBackend") if each[1] != drivers_node)
        for python in executor.children(recursive=True):
            python.suspend()
        time.sleep(10)  # until a task of the round is stuck there
        kill_tree(node.pid)
        job.finish()
    lost = sum(log.read_text().count('"Reason":"ExecutorLostFailure"') for log in events.glob("application_*"))
    assert lost, "the node had no task when it died"
    assert not job.said(2), "the driver was restarted"
    return f"a NodeManager killed with its containers and {lost} task(s)", job, store, ["sgns"]
