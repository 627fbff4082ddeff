"""Kills a refresh at random moments, and fills its disk."""

import os
import random
import shutil
import subprocess
import time

import spark_embed
from benchmarks.measure import copy_store, ours
from spark_embed.engine.session import local_session
from tests.corpora import command, command_line, topic_lines, topic_purity, write_shards
from tests.stores import assert_whole, kill_tree, leftovers

KILLS = 30


def recovers(store, corpus):
    assert_whole(store)
    spark_embed.run(corpus, store, spark=local_session(), quiet=True)
    assert_whole(store)
    assert topic_purity(store, words=["moon1", "cat1"]) == 1
    assert not leftovers(store)


def faults(bench):
    corpus, base, store = bench.work / "faults-corpus", bench.work / "faults-base", bench.store
    shutil.rmtree(corpus, ignore_errors=True)
    write_shards(corpus, topic_lines(4000, 0), topic_lines(4000, 1))
    ours("run", [corpus], base, method="sgns,glove", tables="tfidf", dim=16, sample=0, epochs=5)
    write_shards(corpus, topic_lines(1000, 2, ["moon"]), first=2)
    span = ours("run", [corpus], copy_store(base, store), fresh=False, workers=2).seconds
    late = 0
    for seed in range(KILLS):
        refresh = command_line("run", corpus, "--out", copy_store(base, store), "--workers", 2, "--quiet")
        with subprocess.Popen(refresh) as process:
            time.sleep(random.Random(seed).uniform(0, span))
            kill_tree(process.pid)
        late += spark_embed.Store(store).number == 2
        recovers(store, corpus)
    yield {
        "Fault": f"`kill -9` at a random moment of a refresh ({late} after it had published)",
        "Tries": KILLS,
        "Recovered": KILLS,
    }
    if bench.small_disk:
        yield full_disk(bench.small_disk, base, corpus)


def full_disk(disk, base, corpus):
    rooms = (0, 20_000, 100_000, 300_000)
    for room in rooms:
        store = shutil.copytree(base, disk / "store")
        with open(disk / "ballast", "wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - room)
        failed = command("run", corpus, "--out", store, "--quiet")
        assert failed.returncode == 1, failed.stderr
        assert "No space left" in failed.stderr, failed.stderr
        (disk / "ballast").unlink()
        recovers(store, corpus)
        shutil.rmtree(store)
    return {"Fault": "a full disk", "Tries": len(rooms), "Recovered": len(rooms)}
