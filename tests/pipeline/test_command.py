import contextlib
import json
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from spark_embed import Store
from spark_embed.cli.main import main
from tests.corpora import command, command_line, matrix, topic_lines, topic_purity, write_shards
from tests.stores import assert_whole, kill_tree, leftovers

SMALL = ("--dim", 16, "--sample", 0, "--epochs", 3, "--threads", 1)
NO_JAVA = os.environ | {"JAVA_HOME": "/no/java"}


def test_run_then_read_without_a_jvm(store, topics):
    done = command("run", topics, "--out", store, *SMALL)
    assert done.returncode == 0, done.stderr
    assert "1,600 documents, 19,200 tokens, 100 words" in done.stdout
    assert "words/s" in done.stderr
    assert "\x1b" not in done.stderr + done.stdout
    assert "WARN" not in done.stderr
    assert command("path", store, "vectors/sgns", env=NO_JAVA).stdout == Store(store).path("vectors/sgns") + "\n"
    assert json.loads(command("info", store, "--json", env=NO_JAVA).stdout)["versions"][0]["words"] == 100
    assert "--dim" in command("info", store, env=NO_JAVA).stdout
    assert command("similar", store, "Cat1", env=NO_JAVA).stdout.count("cat") == 10
    assert command("run", topics, "--out", store, env=NO_JAVA).stdout.startswith("Nothing to do")
    planned = command("run", topics, "--out", store, "--dim", 8, "--dry-run", env=NO_JAVA)
    assert "vectors/sgns: --dim changed" in planned.stdout


def test_a_terminal_shows_bars(store, topics):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        command_line("run", topics, "--out", store, *SMALL), stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        shown = b""
        while b"Published" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "words/s", "loss", "left"))


def test_every_interface_gives_the_same_bits(run, store, topics, tmp_path):
    run(topics, workers=3, epochs=3)
    options = [*map(str, SMALL), "--workers", "3"]
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYSPARK_PYTHON": sys.executable}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    assert (
        command(
            "run", topics, "--out", tmp_path / "one-slot", "--master", "local[1]", *options, env=environment
        ).returncode
        == 0
    )
    job = Path(__file__).parents[2] / "jobs" / "run.py"
    submit = ["spark-submit", "--master", "local[2]", "--conf", "spark.ui.enabled=false", job, topics]
    subprocess.run(
        [*submit, "--out", tmp_path / "submitted", *options], env=environment, check=True, capture_output=True
    )
    assert len({matrix(out).tobytes() for out in (store, tmp_path / "one-slot", tmp_path / "submitted")}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x-max", "0"], "--x-max cannot be '0'"),
        (["--dim", "0"], "--dim cannot be '0'"),
        (["--window", "-3"], "--window cannot be '-3'"),
        (["--rate", "nan"], "--rate cannot be 'nan'"),
        (["--method", "bert"], "--method cannot be 'bert'"),
        (["--tables", "idf"], "--tables cannot be 'idf'"),
        (["--tokenizer", "spaces"], "spaces"),
        (["--encoding", "runes"], "runes"),
        (["--input-format", "xls"], "xls"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--exclude", "*.txt"], "no shard"),
    ],
)
def test_bad_settings_get_one_line_before_spark_starts(store, topics, capsys, monkeypatch, arguments, message):
    monkeypatch.setattr("spark_embed.engine.spark.start_context", None)
    assert main(["run", str(topics), "--out", str(store), *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_other_failures_get_one_line(store, topics, tmp_path):
    empty = write_shards(tmp_path / "empty", [""])
    for inputs, out, environment, message in (
        (tmp_path / "absent", store, None, "absent"),
        (topics, empty, None, "is not a store"),
        (topics, store, NO_JAVA, "needs Java"),
        (empty, store, None, "corpus is empty"),
    ):
        done = command("run", inputs, "--out", out, "--quiet", env=environment)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1
        assert message in line
    assert os.listdir(empty) == ["part-00.txt"]


@pytest.mark.parametrize("moment", ["java", "round"])
def test_ctrl_c_is_one_line_and_leaves_no_process(store, topics, moment):
    line = command_line("run", topics, "--out", store, *SMALL, "--epochs", 1000, "--round-tokens", 200_000)
    listening = partial(signal.signal, signal.SIGINT, signal.default_int_handler)  # a shell's background job does not
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=listening
    ) as process:
        if moment == "round":
            next(said for said in process.stderr if "round 1," in said)
        while not any(map(is_java, children := psutil.Process(process.pid).children(recursive=True))):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        said = [line for line in process.stderr if not line[0].isdigit()]  # progress begins with the time
    assert (process.returncode, said) == (130, ["spark-embed: interrupted; the same command carries on from here\n"])
    deadline = time.monotonic() + 20
    while left := [child for child in children if is_alive(child)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def is_java(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name() == "java"


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def start_refresh(topics, store, *options):
    process = subprocess.Popen(command_line("run", topics, "--out", store, *options), stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if "vocabulary: started" in line)
    return process


@pytest.fixture
def stale(run, store, topics):
    run(topics, method="sgns,glove", tables="tfidf")
    write_shards(topics, topic_lines(300, 4, ["moon"]), first=2)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_killed_refresh_loses_nothing(stale, run, store, topics, seed):
    with start_refresh(topics, store, "--workers", 2) as process:
        time.sleep(random.Random(seed).uniform(0, 2))
        kill_tree(process.pid)
    assert_whole(store)
    run(topics)
    assert_whole(store)
    assert Store(store).number == 2
    assert topic_purity(store, words=["moon1", "cat1"]) == 1
    assert leftovers(store) == set()


def test_a_second_run_is_refused_and_a_frozen_one_cannot_publish(stale, run, store, topics):
    with start_refresh(topics, store, "--lease-seconds", 4, "--negatives", 2) as frozen:
        assert "another run is writing" in command("run", topics, "--out", store).stderr
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(4.1)
        try:
            run(topics)
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert frozen.wait() == 1
    assert (Store(store).number, Store(store).settings.negatives) == (2, None)
    assert_whole(store)


def test_a_failed_write_loses_nothing(stale, run, store, topics):
    """A limit on the size of files stands in for a full disk; benchmarks/faults.py fills a real one."""
    with start_refresh(topics, store) as process:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            if "python" in member.name():
                member.rlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        assert "File too large" in process.stderr.read()
        assert process.wait() == 1
    assert Store(store).number == 1
    assert_whole(store)
    assert run(topics).version == 2


def test_a_store_of_format_1_opens_whole_and_refreshes(run, store, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "store-format-1.zip", store)
    assert Store(store).methods == ["sgns", "cbow", "fasttext", "glove", "svd"]
    assert_whole(store)
    run(write_shards(tmp_path / "more", topic_lines(30, 1, ["cat", "ship"], words=7)), append=True)
    assert_whole(store)
    for method in Store(store).methods:
        assert Store(store).vectors(method).training.warm
        assert topic_purity(store, method) > 0.9
