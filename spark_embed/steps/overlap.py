"""Finds how much of some shards' text came again in newly read ones, however it was cut into files."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from spark_embed.engine.operations import Block, Hop
from spark_embed.steps.step import Job
from spark_embed.store.held import HeldSegment
from spark_embed.store.segments import read_segment
from spark_embed.text.segment import document_sizes

BYTES_PER_TOKEN = 16  # if every token had a line to itself
_NEW, _OTHER = -1, -2  # in place of an old shard's number
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def repeated_tokens(
    job: Job, shards: Sequence[str], held: Sequence[HeldSegment], new: Sequence[HeldSegment], by_ids: bool = True
) -> list[int]:
    """For each of `shards`, the tokens on its lines that `new` has too, under the same record ids if `by_ids`.

    One new line stands for one old line only.
    """
    numbers = {url: number for number, url in enumerate(shards)}
    items = [
        (each, {url: numbers.get(url, _OTHER) for url in each.shards})
        for each in held
        if not numbers.keys().isdisjoint(each.shards)
    ]
    items += [(each, dict.fromkeys(each.shards, _NEW)) for each in new]
    size = BYTES_PER_TOKEN * sum(each.tokens for each, _ in items)
    keys = 1 + 4 * size // job.engine.task_bytes
    found = job.engine.exchange(
        items, partial(_lines, job.root, keys, by_ids), Hop(keys, partial(_matched, len(shards))), size=size
    )
    return np.sum(found, axis=0).tolist()


def _lines(
    root: str, keys: int, by_ids: bool, item: tuple[HeldSegment, Mapping[str, int]]
) -> Iterator[tuple[int, Block]]:
    segment = read_segment(f"{root}/{item[0].name}")
    ids, ends = segment.ids, np.flatnonzero(segment.ids < 0)
    sizes = np.diff(ends, prepend=-1)
    starts = ends + 1 - sizes
    terms = np.append(_hashes(segment.words), np.uint64(0))[np.maximum(ids, -1)]
    terms += (np.arange(len(ids)) - np.repeat(starts, sizes)).view(np.uint64) * _MIXER  # so that order matters
    terms = (terms ^ terms >> np.uint64(29)) * _MIXER
    documents = np.searchsorted(np.cumsum(document_sizes(ids)), starts, "right")
    hashes = np.add.reduceat(terms ^ terms >> np.uint64(32), starts)
    if by_ids:
        hashes += _hashes(segment.doc_names)[documents]
    if len(segment.line_times):
        hashes += segment.line_times.view(np.uint64) * _MIXER
    owners = np.array([item[1].get(url, _OTHER) for url in segment.shards.to_pylist()], np.int32)[segment.doc_shards][
        documents
    ]
    key_of = np.where(owners == _OTHER, -1, (hashes % np.uint64(keys)).astype(np.int64))
    order = np.argsort(key_of, kind="stable")
    for key, rows in enumerate(np.split(order, np.searchsorted(key_of[order], np.arange(keys)))[1:]):
        yield key, {"hashes": hashes[rows], "owners": owners[rows], "tokens": (sizes[rows] - 1).astype(np.int32)}


def _hashes(texts: pa.Array) -> np.ndarray:
    values = texts.cast(pa.large_binary()).to_pylist()
    return np.array([xxhash.xxh3_64_intdigest(value or b"") for value in values], np.uint64)


def _matched(shards: int, _: int, blocks: list[Block]) -> np.ndarray:
    hashes, owners, tokens = (np.concatenate([block[name] for block in blocks]) for name in blocks[0])
    new, old = np.sort(hashes[owners == _NEW]), np.flatnonzero(owners >= 0)
    old = old[np.lexsort((owners[old], hashes[old]))]
    copies = np.searchsorted(new, hashes[old], "right") - np.searchsorted(new, hashes[old])
    found = old[np.arange(len(old)) - np.searchsorted(hashes[old], hashes[old]) < copies]
    return np.bincount(owners[found], tokens[found], shards).astype(np.int64)
