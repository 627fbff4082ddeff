"""What every engine must do. `python contract.py MASTER` checks a Spark in a process of its own."""

import os
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.engine.operations import Hop

WORDS = pa.array([f"w{number}" for number in range(40)], pa.large_string())


def check(engine):
    def emit(item):
        for number in range(item):  # item 0 emits nothing, and no block has key 3
            yield number % 3, {"numbers": np.array([item, number]), "words": WORDS[item : item + 2]}

    def listed(key, blocks):
        assert not any(block["numbers"].flags.writeable for block in blocks)
        return [(block["numbers"].tolist(), block["words"].to_pylist()) for block in blocks]

    def forward(key, blocks):
        yield key % 2, {"numbers": np.array([key, len(blocks)]), "words": WORDS[:0]}

    def fail(*_):
        raise DamageError.at("/a store/file", "cut")

    assert len({pid for _ in range(4) for pid in engine.map(lambda _: os.getpid(), range(2))}) <= 4  # they are reused

    items = [5, 0, 7, 2, 4]
    expected = [[([i, n], [f"w{i}", f"w{i + 1}"]) for i in items for n in range(key, i, 3)] for key in range(3)] + [[]]
    assert engine.map(lambda item: item * item, range(11)) == [item * item for item in range(11)]
    assert engine.map_batches(lambda batch: [-item for item in batch], items) == [-item for item in items]
    assert engine.map(abs, []) == []
    for size in (0, np.inf):
        assert engine.exchange(items, emit, Hop(4, listed), size=size) == expected
    twice = engine.exchange(items, emit, Hop(4, forward), Hop(2, listed))
    assert twice == [[([key, len(expected[key])], []) for key in (first, first + 2)] for first in (0, 1)]
    assert engine.exchange([], emit, Hop(2, listed)) == [[], []]

    large = np.arange(100_000)  # several slices of Spark's shuffle
    (arrived,) = engine.exchange([1, 2], lambda by: [(0, {"all": large * by})], Hop(1, lambda _, blocks: blocks))
    assert np.array_equal([block["all"] for block in arrived], [large, large * 2])

    def joined(blocks):
        assert len(blocks) <= 16
        return {"items": np.concatenate([block["items"] for block in blocks])}

    assert engine.reduce(lambda item: {"items": np.array([item])}, range(35), joined)["items"].tolist() == [*range(35)]
    with pytest.raises(SparkEmbedError) as failure:
        engine.exchange(items, emit, Hop(4, fail))
    assert (type(failure.value), failure.value.url) == (DamageError, "/a store/file")


def check_uses_both_cores(engine):
    """Each call waits for another in its process, which only a second thread of the same task can be."""

    def meet(*_):
        barrier = vars(threading).setdefault("contract_barrier", threading.Barrier(2))
        return [(barrier.wait(20), {})]

    assert engine.task_cores == 2
    items = range(2 * engine.executors)
    assert len(engine.map(meet, items)) == len(engine.exchange(items, meet, Hop(len(items), meet))) == len(items)


if __name__ == "__main__":
    from spark_embed.engine.spark import SparkEngine

    check(spark_engine := SparkEngine(master=sys.argv[1]))
    if spark_engine.task_cores == 2 and spark_engine.context:
        check_uses_both_cores(spark_engine)
    spark_engine.close()
