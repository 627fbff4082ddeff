"""An exchange as Spark's own shuffle: of an RDD or, over Connect, of a DataFrame."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa

from spark_embed.engine.operations import Block, Emit, Hop, emitted, gathered, parcels
from spark_embed.engine.tasks import as_streaming_task

# Spark batches up to a thousand rows into one array of the JVM's, whatever their size. So a block crosses in slices.
SLICE_BYTES = 128 << 10
type Groups[Item] = list[list[tuple[int, Item]]]
Slice = tuple[int, int, int, bytes]  # its block's sender and place, its own offset, and its bytes
_ROW = pa.schema({"key": pa.int64(), "content": pa.binary()})


def shuffle_rdd[Item](groups: Any, emit: Emit[Item], hops: Sequence[Hop], cores: int) -> dict[int, Any]:
    """The last hop's results by key. A receiving task gets as many keys as it has cores."""

    def send(group: list[tuple[int, Item]]) -> Iterator[tuple[int, Slice]]:
        return _sliced(hops[0], emitted(emit, cores, group))

    rdd = groups.flatMap(as_streaming_task(send))
    for hop, following in itertools.zip_longest(hops, hops[1:]):
        arrived = rdd.partitionBy(-(-hop.keys // cores), lambda key: key // cores)
        rdd = arrived.mapPartitions(as_streaming_task(partial(_relay, hop, following, cores, _by_key)))
    results = dict(rdd.collect())
    rdd.cleanShuffleDependencies()  # or its files would stay until the driver's JVM collects garbage
    return results


def shuffle_frame[Item](
    numbers: Any, groups: Groups[Item], emit: Emit[Item], hops: Sequence[Hop], cores: int
) -> dict[int, Any]:
    """Likewise. Spark hashes the keys, so a task may get many: they are sorted, and taken as they come."""

    def stage(frame: Any, function: Callable[[Any], Iterable[tuple[int, Any]]]) -> Any:
        return frame.mapInArrow(as_streaming_task(lambda batches: _rows(function(batches))), "key long, content binary")

    frame = stage(numbers, lambda batches: _sliced(hops[0], emitted(emit, cores, own_group(groups, batches))))
    for hop, following in itertools.zip_longest(hops, hops[1:]):
        arrived = frame.repartition(-(-hop.keys // cores), "key").sortWithinPartitions("key")
        frame = stage(arrived, partial(_relay, hop, following, cores, _runs_of_keys))
    return {row.key: pickle.loads(row.content) for row in frame.collect()}


def own_group[Item](groups: list[Item], numbers: Iterator[pa.RecordBatch]) -> Item:
    (batch,) = numbers  # to their end, or Spark would start a new Python worker for the next task
    return groups[batch["id"][0].as_py()]


def _relay(hop: Hop, following: Hop | None, cores: int, group: Callable, arrived: Any) -> Iterable[tuple[int, Any]]:
    results = gathered(hop, following is None, cores, ((key, _joined(slices)) for key, slices in group(arrived)))
    return _sliced(following, results) if following else results


def _sliced(to: Hop, senders: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Slice]]:
    for key, (sender, place, block) in parcels(to.keys, senders):
        content = pickle.dumps(block and _compact(block), pickle.HIGHEST_PROTOCOL)
        for start in range(0, len(content), SLICE_BYTES):
            yield key, (sender, place, start, content[start : start + SLICE_BYTES])


def _compact(block: Block) -> Block:
    """A slice of an Arrow array would travel with all of that array."""
    return {name: pa.concat_arrays([each]) if isinstance(each, pa.Array) else each for name, each in block.items()}


def _joined(slices: list[Slice]) -> list[tuple[int, int, Block | None]]:
    """Empties `slices` as it goes, so that a key's blocks are not held twice."""
    slices.sort(key=itemgetter(0, 1, 2), reverse=True)
    runs = itertools.groupby((slices.pop() for _ in range(len(slices))), itemgetter(0, 1))
    return [(*origin, pickle.loads(b"".join(each[3] for each in run))) for origin, run in runs]


def _by_key(arrived: Iterable[tuple[int, Slice]]) -> Iterable[tuple[int, list[Slice]]]:
    by_key = defaultdict(list)
    for key, content in arrived:
        by_key[key].append(content)
    return by_key.items()


def _rows(keyed: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([[key], [pickle.dumps(content)]], _ROW) for key, content in keyed)


def _runs_of_keys(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, list[Slice]]]:
    rows = (row for batch in batches for row in zip(batch.column(0).to_pylist(), batch.column(1), strict=True))
    for key, run in itertools.groupby(rows, itemgetter(0)):
        yield key, [pickle.loads(content.as_buffer()) for _, content in run]
