"""Executors of two cores, one of which is killed while it holds the output of a shuffle's senders."""

import json
import sys

import spark_embed
from tests.cluster.conftest import SPARK_HOME
from tests.cluster.support import ROOT, Process, text
from tests.corpora import cells
from tests.steps.slow import slow_cooccurrence, slow_vocabulary, vocabulary


def test_counts_stay_exact_when_an_executor_dies_in_mid_shuffle(engine, tmp_path):
    corpus, store, logs = (tmp_path / name for name in ("corpus", "store", "logs"))
    corpus.mkdir(), logs.mkdir()
    for day in range(4):  # each run leaves a segment of its own
        (corpus / f"{day}.txt").write_text(text(day))
        spark_embed.count(corpus, store, spark=engine, tables="vocabulary", quiet=True)
    (home := tmp_path / "spark").mkdir()  # its workers write there
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(SPARK_HOME / name)
    environment = {"SPARK_HOME": home, "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_IP": "127.0.0.1"}
    line = [sys.executable, "-m", "tests.cluster.lost_executor", corpus, store, logs]
    Process(line, tmp_path / "job.log", PYTHONPATH=ROOT, PYSPARK_PYTHON=sys.executable, **environment).finish()

    events = [json.loads(line) for log in logs.glob("app-*") for line in log.read_text().splitlines()]
    ends = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
    assert sum(event["Event"] == "SparkListenerExecutorRemoved" for event in events) >= 1
    assert any(end["Task Type"] == "ShuffleMapTask" and end["Stage Attempt ID"] > 0 for end in ends)  # sent again
    lines = [line.split() for day in range(4) for line in text(day).splitlines()]
    assert vocabulary(store) == slow_vocabulary(lines)
    assert cells(store) == slow_cooccurrence(lines, {word for line in lines for word in line}, 1)
