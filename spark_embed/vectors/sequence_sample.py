"""Some of an event log's sequences, in memory: to choose a window by, and to score and tune models on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import index_in, strings, to_numpy
from spark_embed.store.held import HeldSegment, load_corpus
from spark_embed.store.segments import read_segment
from spark_embed.store.store import Snapshot
from spark_embed.text.segment import Segment

LATEST_FRACTION = 0.1


@dataclass(frozen=True)
class SequenceSample:
    words: pa.Array
    ids: np.ndarray  # places in `words`; -1 ends a sequence
    end_times: np.ndarray  # one per sequence; empty for lines of text

    @classmethod
    def of(cls, snapshot: Snapshot, size: int) -> Self:
        corpus = load_corpus(snapshot.root, snapshot.version.artifacts["sequences"])
        return cls.read(f"{snapshot.root}/", corpus.segments, size)

    @classmethod
    def read(cls, prefix: str, segments: Sequence[HeldSegment], size: int) -> Self:
        """The first segments that hold `size` events. Sequences are dealt to segments by hash, so that is fair."""
        needed = 1 + int(np.searchsorted(np.cumsum([held.tokens for held in segments]), size))
        return cls.joined(read_segment(prefix + held.name) for held in segments[:needed])

    @classmethod
    def joined(cls, segments: Iterable[Segment]) -> Self:
        words, ids, times = strings([]), [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        for segment in segments:
            coded = pa.concat_arrays([words, segment.words]).dictionary_encode()
            ids.append(_renumbered(segment.ids, to_numpy(coded.indices)[len(words) :]))
            times.append(segment.line_times)
            words = coded.dictionary
        return cls(words, np.concatenate(ids), np.concatenate(times))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(np.flatnonzero(self.ids < 0), prepend=-1) - 1

    def only(self, is_kept: np.ndarray) -> Self:
        times = self.end_times[is_kept] if len(self.end_times) else self.end_times
        return replace(self, ids=self.ids[np.repeat(is_kept, self.sizes + 1)], end_times=times)

    def cut(self, longest: int) -> Self:
        """With only the first events of a longer sequence."""
        sizes, is_kept = self.sizes, np.ones(len(self.ids), bool)
        for size, end in np.column_stack([sizes, np.flatnonzero(self.ids < 0)])[sizes > longest]:
            is_kept[end - size + longest : end] = False
        return replace(self, ids=self.ids[is_kept])

    def at_most(self, size: int) -> Self:
        """Random sequences with about that many events."""
        sizes = self.sizes
        order, is_kept = np.random.default_rng(0).permutation(len(sizes)), np.zeros(len(sizes), bool)
        is_kept[order[: 1 + np.searchsorted(np.cumsum(sizes[order]), size)]] = True
        return self.only(is_kept)

    def earlier_and_latest(self) -> tuple[Self, Self]:
        """The latest tenth of the sequences, and those before. With under ten of them, the latest one."""
        is_latest, count = np.zeros(len(self.end_times), bool), max(1, round(LATEST_FRACTION * len(self.end_times)))
        is_latest[np.argsort(self.end_times, kind="stable")[-count:]] = True
        return self.only(~is_latest), self.only(is_latest)

    def ids_in(self, words: pa.Array) -> np.ndarray:
        """As places in other words, of which the unknown take no place."""
        ids = _renumbered(self.ids, index_in(self.words, words))
        return ids[(ids >= 0) | (self.ids < 0)]

    def pairs(self, words: pa.Array, most: int) -> np.ndarray:
        """Two different items of `words` that follow each other directly: all such pairs, or a sample."""
        ids = _renumbered(self.ids, index_in(self.words, words))
        firsts = np.flatnonzero((ids[:-1] >= 0) & (ids[1:] >= 0) & (ids[:-1] != ids[1:]))
        if len(firsts) > most:
            firsts = np.sort(np.random.default_rng(0).choice(firsts, most, replace=False))
        return np.column_stack([ids[firsts], ids[firsts + 1]]).astype(np.int64)


def _renumbered(ids: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    return np.append(new_ids, np.int32(-1))[np.maximum(ids, -1)]
