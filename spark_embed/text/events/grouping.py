"""Groups events into sequences: segments are dealt into blocks by sequence, and each key's blocks become a segment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in, strings, take, to_arrow, to_numpy
from spark_embed.base.durations import seconds_in
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.kernels.event_order import by_group, members, sort_by_time
from spark_embed.text.events.event_encoder import END_OF_SEQUENCE
from spark_embed.text.segment import Segment, document_sizes

Block = dict[str, Any]
PLACE_BITS = 40  # a position in the input is its shard's rank, then its place
# A number outside these years is no Unix time, and then nothing tells how long a pause is.
USUAL_YEARS = [int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**6 for year in (1980, 2100)]


class LeftOut(NamedTuple):
    without_item: int = 0
    without_sequence: int = 0


def input_order(urls: Sequence[str]) -> list[str]:
    """By name, where day-9 comes before day-10."""
    return sorted(urls, key=lambda url: (re.sub(r"\d+", lambda number: number[0].zfill(40), url), url))


@dataclass(frozen=True)
class Grouping:
    keys: int
    gap: int | None  # in microseconds
    checks_years: bool

    @classmethod
    def of(cls, settings: Settings, keys: int) -> Self:
        gap = round(seconds_in(settings.session_gap, "--session-gap") * 10**6) if settings.session_gap else None
        return cls(keys, gap, gap is not None and not settings.time_format)

    def deal(self, segment: Segment, ranks: Mapping[str, int]) -> Iterator[tuple[int, Block]]:
        """A run is what the segment has of one sequence from one shard. `ranks` gives the order of the shards."""
        is_item = segment.ids >= 0
        items, times = segment.ids[is_item], segment.line_times
        line_ends = np.flatnonzero(~is_item)
        if len(times) and len(times) < len(items):
            times = np.repeat(times, np.diff(line_ends, prepend=-1) - 1)
        run_ends = np.cumsum(document_sizes(segment.ids))
        starts = np.concatenate([[0], run_ends - np.searchsorted(line_ends, run_ends)])
        shard_ranks = np.array([ranks.get(url, 0) for url in segment.shards.to_pylist()], np.int64)
        positions = shard_ranks[segment.doc_shards] << PLACE_BITS | segment.doc_places

        is_unnamed = to_numpy(pc.fill_null(pc.binary_length(segment.doc_names), 1)) == 0
        is_blank = items == index_in(strings([""]), segment.words)[0]
        is_kept = ~(is_blank | np.repeat(is_unnamed, np.diff(starts)))
        left_out = np.array([is_blank.sum(), len(items) - is_kept.sum() - is_blank.sum()])
        if left_out.any():
            items, times = items[is_kept], times[is_kept] if len(times) else times
            starts = np.concatenate([[0], np.cumsum(is_kept)])[starts]
        if self.checks_years:
            _check_years(segment, times, starts)
        runs, firsts = by_group(np.where(np.diff(starts) > 0, segment.doc_ids % self.keys, self.keys), self.keys + 1)
        for key in range(self.keys):
            own = runs[firsts[key] : firsts[key + 1]]
            if not (len(own) or key == 0):
                continue
            events, offsets = members(starts, own)
            coded = to_arrow(items[events]).dictionary_encode()
            block = {
                "words": segment.words.take(coded.dictionary),
                "items": to_numpy(coded.indices),
                "times": times[events] if len(times) else times,
                "names": take(segment.doc_names, own),
                "doc_ids": segment.doc_ids[own],
                "positions": positions[own],
                "sizes": np.diff(offsets).astype(np.int32),
                "left_out": left_out * (key == 0),
            }
            yield key, block

    def join(self, blocks: Sequence[Block], urls: pa.Array) -> tuple[Segment | None, LeftOut]:
        """A line for each sequence, with the time of its last event. Without times, its position stands for that."""
        left_out = LeftOut(*sum((block["left_out"] for block in blocks), np.zeros(2, np.int64)).tolist())
        if not any(len(block["items"]) for block in blocks):
            return None, left_out
        positions, sizes, times, doc_ids = (
            np.concatenate([block[name] for block in blocks]) for name in ("positions", "sizes", "times", "doc_ids")
        )
        names, run_starts = pa.concat_arrays([block["names"] for block in blocks]), np.append(0, np.cumsum(sizes))
        codes = np.arange(len(names)) if names.null_count else to_numpy(names.dictionary_encode().indices)
        in_input = np.argsort(positions, kind="stable")
        runs, first_runs = by_group(codes[in_input].astype(np.int64), int(codes.max()) + 1)
        order, offsets = members(run_starts, in_input[runs])
        starts = sequence_starts = offsets[first_runs]
        if len(times):
            sort_by_time(order, starts, times)
        if self.gap is not None:
            starts = np.union1d(starts, 1 + np.flatnonzero(np.diff(times[order]) > self.gap))
        last_events = order[starts[1:] - 1]
        last_runs = np.searchsorted(run_starts, last_events, "right") - 1
        names, doc_ids, positions = take(names, last_runs), doc_ids[last_runs], positions[last_runs]
        if self.gap is not None:
            owners = np.searchsorted(sequence_starts, starts[:-1], "right") - 1
            numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
            names = pc.binary_join_element_wise(names, strings(to_arrow(numbers + 1)), strings(["/"])[0])
            doc_ids = doc_ids + numbers
        words, items = _with_one_word_list(blocks)
        ranks, doc_shards = np.unique(positions >> PLACE_BITS, return_inverse=True)
        ids = np.insert(items[order], starts[1:], END_OF_SEQUENCE)
        places, ends = positions & (1 << PLACE_BITS) - 1, times[last_events] if len(times) else positions
        return Segment(words, ids, take(urls, ranks), doc_ids, doc_shards, places, names, ends), left_out


def _with_one_word_list(blocks: Sequence[Block]) -> tuple[pa.Array, np.ndarray]:
    coded = pa.concat_arrays([block["words"] for block in blocks]).dictionary_encode()
    by_block = np.split(to_numpy(coded.indices), np.cumsum([len(block["words"]) for block in blocks])[:-1])
    return coded.dictionary, np.concatenate([ids[block["items"]] for ids, block in zip(by_block, blocks, strict=True)])


def _check_years(segment: Segment, times: np.ndarray, starts: np.ndarray) -> None:
    for event in np.flatnonzero((times < USUAL_YEARS[0]) | (times >= USUAL_YEARS[1]))[:1]:
        run = np.searchsorted(starts, event, "right") - 1
        raise SparkEmbedError(
            f"{segment.shards[int(segment.doc_shards[run])]}: the sequence at line or row {segment.doc_places[run]} "
            f"has a time that reads as {np.datetime64(int(times[event]), 'us').astype('M8[s]')}, so its pauses are in "
            "doubt; confirm or correct that with --time-format s, ms, ISO8601 or a pattern such as %Y%m%d"
        )
