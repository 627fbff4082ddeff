"""Keeps events as segments. A row is a line with a time, and a document is what one shard has of one sequence."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from spark_embed.base.arrow import bytes_and_offsets, strings, to_numpy
from spark_embed.kernels.event_order import by_group, hash_strings, members
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH
from spark_embed.text.records import Records
from spark_embed.text.segment import Segment

EVENTS_PER_SEGMENT = 2_000_000
END_OF_SEQUENCE = -(LINE | PARAGRAPH | DOCUMENT)


class EventEncoder:
    """Does for events what `Encoder` does for text."""

    def __init__(self) -> None:
        self._pending: list[tuple[str, Records]] = []
        self._events = 0
        self._digest = _Digest()

    def add(self, url: str, records: Records) -> Iterator[Segment]:
        if len(records.texts):
            self._digest.add(records)
            self._pending.append((url, records))
            self._events += len(_items(records))
        if self._events >= EVENTS_PER_SEGMENT:
            yield from self.flush()

    def end_shard(self) -> int:
        digest, self._digest = self._digest, _Digest()
        return digest.value()

    def flush(self) -> Iterator[Segment]:
        pending, self._pending, self._events = self._pending, [], 0
        if pending:
            yield _encode(pending)


class _Digest:
    """Of a shard's events, wherever its batches end."""

    def __init__(self) -> None:
        self._parts = [xxhash.xxh3_64() for _ in range(4)]

    def add(self, records: Records) -> None:
        keys = None if records.ids is None else _hashes(records.ids)
        for part, values in zip(
            self._parts, (_hashes(_items(records)), _sizes(records), keys, records.times), strict=True
        ):
            part.update(b"" if values is None else np.ascontiguousarray(values).data)

    def value(self) -> int:
        return xxhash.xxh3_64_intdigest(b"".join(part.digest() for part in self._parts))


def _hashes(texts: pa.Array) -> np.ndarray:
    return hash_strings(*bytes_and_offsets(texts))


def _items(records: Records) -> pa.Array:
    return records.texts.flatten() if records.are_tokens else records.texts


def _sizes(records: Records) -> np.ndarray:
    return (
        to_numpy(pc.list_value_length(records.texts)) if records.are_tokens else np.ones(len(records.texts), np.int64)
    )


def _encode(pending: list[tuple[str, Records]]) -> Segment:
    urls, groups, doc_ids, names = [], [], [], list[pa.Array]()
    for url, run in itertools.groupby(pending, lambda each: each[0]):
        own, before = [records for _, records in run], sum(map(len, names))
        if own[0].ids is None:  # each list is a sequence
            places = np.concatenate([records.places for records in own])
            codes, keys = np.arange(len(places)), pa.nulls(len(places), pa.large_string())
            doc_ids.append(_hashes(strings([url])) + places)
        else:
            coded = pa.concat_arrays([records.ids for records in own]).dictionary_encode()
            codes, keys = to_numpy(coded.indices).astype(np.int64), coded.dictionary
            doc_ids.append(_hashes(keys))
        urls.append(url)
        groups.append(codes + before)
        names.append(keys)
    batches = [records for _, records in pending]
    rows, firsts = by_group(np.concatenate(groups), sum(map(len, names)))
    items = pa.concat_arrays(list(map(_items, batches))).dictionary_encode()
    events, line_starts = members(np.cumsum(np.concatenate([[0], *map(_sizes, batches)])), rows)
    ends = line_starts[1:] + np.arange(len(rows))
    ids, is_item = np.full(len(events) + len(rows), -LINE, np.int32), np.ones(len(events) + len(rows), bool)
    is_item[ends] = False
    ids[is_item], ids[ends[firsts[1:] - 1]] = to_numpy(items.indices)[events], END_OF_SEQUENCE
    times = [records.times for records in batches if records.times is not None]
    return Segment(
        items.dictionary,
        ids,
        strings(urls),
        np.concatenate(doc_ids),
        np.repeat(np.arange(len(urls)), list(map(len, names))),
        np.concatenate([records.places for records in batches])[rows[firsts[:-1]]],
        pa.concat_arrays(names),
        np.concatenate(times)[rows] if times else np.empty(0, np.int64),
    )
