"""Small corpora, and processes that the tests start and end."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from spark_embed import SparkEmbedError, Store
from spark_embed.base import files
from spark_embed.store.store import manifest_numbers
from spark_embed.store.writer import Writer, create_store

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
METHODS = ["sgns", "cbow", "fasttext", "glove", "svd"]
SMALL = {"dim": 16, "epochs": 2, "sample": 0, "buckets": 2000}
PATIENCE = 300
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def lowest_spark():
    """The Python that has the lowest PySpark, and the variables that run it with a Java of its time."""
    python, java = os.environ.get("SPARK_EMBED_LOWEST_PYTHON"), ROOT / ".tools/openjdk/lib/jvm"
    if not (python and java.exists()):
        pytest.skip("needs `scripts/install-servers lakehouse`, and PySpark 4.1 in SPARK_EMBED_LOWEST_PYTHON")
    return Path(python), {
        "SPARK_HOME": None,
        "JAVA_HOME": java,
        "PYSPARK_PYTHON": python,
        "PYSPARK_DRIVER_PYTHON": python,
    }


def flags(**options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def text(seed, lines=1500):
    """Each line draws its words from one of four topics, named by their first letter."""
    random = np.random.default_rng(seed)
    return "".join(" ".join(f"{'abcd'[n % 4]}w{i}" for i in random.integers(25, size=12)) + "\n" for n in range(lines))


def vectors(store, method="sgns"):
    column = Store(store).read(f"vectors/{method}")["vector"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), -1)


def assert_finds_topics(store, method):
    rows, topics = vectors(store, method), Store(store).read(f"vectors/{method}")["word"].to_pylist()
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    nearest = (unit @ unit.T - 2 * np.eye(len(unit))).argmax(axis=1)
    assert np.mean([topics[a][0] == topics[b][0] for a, b in enumerate(nearest)]) > 0.9, method


def race(attempt, racers):
    """What each of several threads that start together returns, unless that is None."""
    start = threading.Barrier(racers)

    def run(number):
        start.wait()
        return attempt(number)

    with ThreadPoolExecutor(racers) as pool:
        return [won for won in pool.map(run, range(racers)) if won is not None]


def creators_that_win(url, racers, empty=False):
    """The numbers of the racers that were told that they had created the file. Each writes its own."""

    def create(number):
        with contextlib.suppress(FileExistsError):
            files.write(url, b"" if empty else b"%d" % number, exclusive=True)
            return b"%d" % number

    return race(create, racers)


def writers_that_win(root, racers):
    """How many runs get the lease of a new store. The losers must have changed nothing."""

    def enter(_):
        with contextlib.suppress(SparkEmbedError):
            return Writer(root).__enter__()

    create_store(root)
    winners = race(enter, racers)
    for winner in winners:
        winner.commit(last_number=7)
        winner.__exit__()
    assert manifest_numbers(root) == [1, 2, 3]
    return len(winners)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, process=None):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert not process or process.poll() is None, process.output
        assert time.monotonic() < deadline, process and process.output
        time.sleep(0.02)
    return found


class Process(subprocess.Popen):
    """Runs in a group of its own, which ends with the `with` block."""

    def __init__(self, command, log, **environment):
        self.log = log
        env = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
        with open(log, "wb") as file:
            super().__init__(
                list(map(str, command)), stdout=file, stderr=file, env=env, cwd=log.parent, start_new_session=True
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def finish(self, code=0):
        with self:
            assert self.wait(PATIENCE) == code, self.output
        return self.output

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def __exit__(self, *failure):
        self.kill()


def command(folder, *arguments, **environment):
    log = folder / f"command-{time.monotonic_ns()}.log"
    return Process([sys.executable, "-m", "spark_embed", *arguments], log, **environment)
