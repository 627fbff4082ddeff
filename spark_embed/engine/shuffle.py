"""An exchange as Spark's own shuffle: of an RDD or, over Connect, of a DataFrame. A row is a whole block."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa

from spark_embed.base.parallel import Item
from spark_embed.engine.operations import Emit, Hop, Parcel, emitted, gathered, packed, parcels
from spark_embed.engine.tasks import as_streaming_task

Groups = list[list[tuple[int, Item]]]
_ROW = pa.schema({"key": pa.int64(), "content": pa.binary()})


def shuffle_rdd(groups: Any, emit: Emit[Item], hops: Sequence[Hop], cores: int) -> dict[int, Any]:
    """The last hop's results by key. A receiving task gets as many keys as it has cores."""
    rdd = groups.flatMap(as_streaming_task(partial(_send, hops[0], partial(emitted, emit, cores))))
    for hop, following in itertools.zip_longest(hops, hops[1:]):
        arrived = rdd.partitionBy(-(-hop.keys // cores), lambda key: key // cores)
        rdd = arrived.mapPartitions(as_streaming_task(partial(_relay, hop, following, cores, _by_key)))
    return dict(rdd.collect())


def shuffle_frame(numbers: Any, groups: Groups, emit: Emit[Item], hops: Sequence[Hop], cores: int) -> dict[int, Any]:
    """Likewise. Spark hashes the keys, so a task may get many: they are sorted, and taken as they come."""

    def stage(frame: Any, function: Callable[[Any], Iterable[tuple[int, Any]]]) -> Any:
        return frame.mapInArrow(as_streaming_task(lambda batches: _rows(function(batches))), "key long, content binary")

    frame = stage(numbers, lambda batches: _send(hops[0], partial(emitted, emit, cores), own_group(groups, batches)))
    for hop, following in itertools.zip_longest(hops, hops[1:]):
        arrived = frame.repartition(-(-hop.keys // cores), "key").sortWithinPartitions("key")
        frame = stage(arrived, partial(_relay, hop, following, cores, _runs_of_keys))
    return {row.key: pickle.loads(row.content) for row in frame.collect()}


def own_group(groups: list[Item], numbers: Iterator[pa.RecordBatch]) -> Item:
    return groups[next(numbers)["id"][0].as_py()]


def _send(to: Hop, work: Callable[[Any], Iterable[tuple[int, Any]]], items: Any) -> Iterator[Parcel]:
    return ((key, (sender, place, packed(block))) for key, (sender, place, block) in parcels(to.keys, work(items)))


def _relay(hop: Hop, following: Hop | None, cores: int, group: Callable, arrived: Any) -> Iterable[tuple[int, Any]]:
    work = partial(gathered, hop, following is None, cores)
    return _send(following, work, group(arrived)) if following else work(group(arrived))


def _by_key(arrived: Iterable[Parcel]) -> list[tuple[int, list]]:
    by_key = defaultdict(list)
    for key, content in arrived:
        by_key[key].append(content)
    return list(by_key.items())


def _rows(keyed: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([[key], [pickle.dumps(content)]], _ROW) for key, content in keyed)


def _runs_of_keys(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, list]]:
    rows = (row for batch in batches for row in zip(batch.column(0).to_pylist(), batch.column(1), strict=True))
    for key, run in itertools.groupby(rows, itemgetter(0)):
        yield key, [pickle.loads(content.as_buffer()) for _, content in run]
