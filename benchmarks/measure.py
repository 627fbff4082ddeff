"""Runs our commands and the peers' as processes, and measures them."""

import contextlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import spark_embed
from spark_embed.kernels.simd import LANES
from tests.gensim_peer import GENSIM_PYTHON

REPOSITORY = Path(__file__).resolve().parents[1]
CORES = os.cpu_count()
INTERFACES = ("command", "spark-submit", "Python API")
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


@dataclass
class Measured:
    seconds: float
    megabytes: int  # peak resident memory of all processes together
    largest_python: int  # peak of the largest Python process
    output: str
    log: str
    record: dict | None = None
    training: float | None = None  # the seconds of it that a peer spent training

    @property
    def result(self):
        """What a peer printed last."""
        return json.loads(self.output.splitlines()[-1])

    def step(self, *names):
        return sum(self.record["step_seconds"].get(name, 0) for name in names)

    @property
    def without_start(self):
        return self.record["seconds"] - self.record["spark_start_seconds"]


def release_and_processor():
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    processor = re.sub(r"\(R\)| Processor", "", named[1]) if named else platform.machine()
    return f"Release {spark_embed.__version__} on {CORES} cores, {processor} with {32 * LANES}-bit vectors"


def measure(command, stdin=None, stdout=None, folder=REPOSITORY):
    peaks, done = [0, 0], threading.Event()

    def watch(root):
        while not done.wait(min(0.2, 0.02 + (time.perf_counter() - began) / 10)):
            with contextlib.suppress(psutil.Error):
                sizes = [(each.memory_info().rss, each.name()) for each in [root, *root.children(recursive=True)]]
                peaks[0] = max(peaks[0], sum(size for size, _ in sizes))
                peaks[1] = max([peaks[1], *(size for size, name in sizes if name != "java")])

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdin=stdin, stdout=stdout or output, stderr=log, cwd=folder
        )
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        code = process.wait()
        seconds = time.perf_counter() - began
        done.set()
        output.seek(0), log.seek(0)
        if code:
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:]}")
        return Measured(seconds, round(peaks[0] / 1e6), round(peaks[1] / 1e6), output.read(), log.read())


def through(interface, verb, arguments, function, values, options):
    """A verb with its arguments, or the API's function with its values and options."""
    if interface == "Python API":
        return peer("python_api", function=function, values=values, options=options)
    submit = ["spark-submit", "--properties-file", "conf/laptop.conf", f"jobs/{verb}.py"]
    return measure([*(submit if interface == "spark-submit" else ["spark-embed", verb]), *arguments])


def ours(verb, inputs, store, interface="command", fresh=True, **options):
    """`run` or `count` through one of the INTERFACES."""
    if fresh:
        shutil.rmtree(store, ignore_errors=True)
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()]
    measured = through(interface, verb, [*inputs, "--out", store, *flags], verb, [inputs, store], options)
    measured.record = json.loads(max((Path(store) / "runs").iterdir()).read_text())
    return measured


def median_run(run, count=3):
    """Two threads' speed depends on where the machine puts them, so a short job runs several times."""
    return sorted((run() for _ in range(count)), key=lambda measured: measured.seconds)[count // 2]


def peer(name, **arguments):
    python = GENSIM_PYTHON if name.startswith("gensim") else sys.executable
    return measure([python, "-m", "benchmarks.peers", name, json.dumps(arguments, default=str)])


def copy_store(source, target):
    """A store's files never change, so links serve as copies."""
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target, copy_function=os.link)


def quality(vectors, bench, method=None):
    """Of a store, or of the .npz file that a peer saved."""
    if Path(vectors).suffix == ".npz":
        saved = np.load(vectors)
        found = spark_embed.WordVectors(saved["words"].tobytes().decode().split("\n"), saved["vectors"])
    else:
        found = spark_embed.WordVectors.of(vectors, method)
    return round(spark_embed.quality(spark_embed.evaluate(found, bench.shared / "eval")), 4)


def times(peer_seconds, our_seconds):
    return f"{peer_seconds / our_seconds:.1f}x"
