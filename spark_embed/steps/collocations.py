"""Finds the runs of adjacent words that occur together far more often than their parts would by chance.

One exchange counts the runs, by their first two words. The frequent ones then look up their parts' counts and words.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import take
from spark_embed.base.parallel import grouped
from spark_embed.engine.operations import Block, Hop
from spark_embed.kernels.run_counting import add_runs, runs_by_key
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.steps.word_blocks import SMALLEST_PIECE, piece_bytes, stacked
from spark_embed.steps.word_join import WORD_BYTES, Join, WordTable, join, ranges_of
from spark_embed.store.arrays import part_of_each, write_parts
from spark_embed.store.held import Corpus, HeldSegment
from spark_embed.text.phrase_book import lists_of

PIECES_PER_TASK = 8  # as if no run occurred twice
FEWEST_KEYS = 32  # so that a key's hash table stays in the processor's cache


@dataclass(frozen=True)
class Collocations:
    vocabulary: Vocabulary
    tokens: int  # of the corpus
    width: int  # the most words in a run
    is_connecting: np.ndarray  # for the vocabulary's first words; these stand only inside a run
    min_count: int
    threshold: float
    folder: str  # for the frequent runs

    def count(self, job: Job, corpus: Corpus, maps: SegmentMaps) -> tuple[list[list[int]], Join]:
        """Returns the keys of the frequent runs in groups, and what `scored` needs to know about each group."""
        engine, run_bytes = job.engine, 4 * self.width + 8
        size, piece = corpus.tokens * run_bytes, engine.task_bytes / PIECES_PER_TASK
        keys = max(math.ceil(size / piece), min(FEWEST_KEYS, size // SMALLEST_PIECE))
        senders = grouped(corpus.segments, lambda held: held.tokens * run_bytes, min(piece, size / (4 * engine.width)))
        found = engine.exchange(senders, partial(self._send, maps, keys), Hop(keys, self._keep_frequent), size=size)
        asked_bytes = 2 * self.width * WORD_BYTES
        groups = grouped(range(keys), lambda key: found[key] * asked_bytes, piece_bytes(engine))
        readers = [partial(self._word_rows, *ids) for ids in ranges_of(job, self.vocabulary.size)]
        table = WordTable(readers, self.vocabulary.size * WORD_BYTES)
        if self.width > 2:  # a part may be a run itself
            readers = [*readers, *(partial(self._run_rows, group) for group in groups)]
            table = WordTable(readers, table.size + sum(found) * WORD_BYTES)
        lists = {str(group[0]): partial(self._asked, group) for group in groups}
        return groups, join(job, lists, lambda: sum(found) * asked_bytes, table, f"{self.folder}/parts")

    def scored(self, parts: Join, group: Sequence[int]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """The words, counts and scores of the runs whose score reaches the threshold."""
        runs, counts = self._frequent(group)
        asked, codes, is_split = self._parts(runs)
        found = parts.matches(str(group[0]), lambda: _as_keys(asked))
        rows = np.zeros(len(asked), np.int64)  # a part that has no row is not used
        rows[found["places"]] = np.arange(len(found["places"]))
        words, lefts, rights = np.split(rows[codes], [self.width, 2 * self.width - 1])
        # Normalised PMI (Bouma 2009) is 1 for parts that occur only together, whatever the size of the corpus.
        fractions, own = found["counts"] / self.tokens, counts / self.tokens
        by_split = np.log(own / (fractions[lefts] * fractions[rights])) / -np.log(own)
        scores = by_split.min(axis=0, where=is_split, initial=np.inf)
        kept = np.flatnonzero(scores >= self.threshold)
        is_word = runs[kept] >= 0
        return lists_of(take(found["texts"], words.T[kept][is_word]), is_word.sum(axis=1)), counts[kept], scores[kept]

    def _send(self, maps: SegmentMaps, keys: int, segments: Sequence[HeldSegment]) -> Iterator[tuple[int, Block]]:
        ids = np.concatenate([maps.read(held).stream(unknown_breaks=True) for held in segments])
        runs, stops = runs_by_key(ids, self.width, self.is_connecting, keys)
        for key, own in enumerate(np.split(runs, stops[:-1])):
            distinct, counts, _ = add_runs(own, np.ones(len(own), np.int64), self.width)
            yield key, {"runs": distinct, "counts": counts}

    def _keep_frequent(self, key: int, blocks: list[Block]) -> int:
        runs, counts = (np.concatenate([block[name] for block in blocks]) for name in ("runs", "counts"))
        found = []
        for width in range(2, self.width + 1):
            distinct, sums, codes = add_runs(runs, counts, width)
            is_frequent = (sums >= self.min_count) & (distinct[:, -1] >= 0)
            kept = np.flatnonzero(is_frequent & ~self._connects(distinct[:, -1]))
            found.append({"runs": self._filled(distinct[kept]), "counts": sums[kept]})
            if width < self.width:
                longer = np.flatnonzero(is_frequent[codes] & (runs[:, width] >= 0))
                runs, counts = runs[longer], counts[longer]
        write_parts(f"{self.folder}/{key}.arrow", [frequent := stacked(found)])
        return len(frequent["counts"])

    def _frequent(self, group: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        found = stacked(list(part_of_each([f"{self.folder}/{key}.arrow" for key in group])))
        return found["runs"].reshape(-1, self.width), found["counts"]

    def _parts(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The runs' distinct parts; which of them each word, each left and each right side is; which splits exist.

        A run can be split after each word of content but its last. Connecting words at the split join neither side.
        """
        is_content, places = (runs >= 0) & ~self._connects(runs), np.arange(self.width)
        words = [self._filled(runs[:, [place]]) for place in places]
        lefts = [self._filled(runs[:, :place]) for place in places[1:]]
        starts = [place + is_content[:, place:].argmax(axis=1, keepdims=True) for place in places[1:]]
        rights = [np.take_along_axis(self._filled(runs, 2), start + places, axis=1) for start in starts]
        parts = np.concatenate([*words, *lefts, *rights])
        distinct, _, codes = add_runs(parts, np.ones(len(parts), np.int64), self.width)
        return distinct, codes.reshape(3 * self.width - 2, -1), (is_content[:, :-1] & (runs[:, 1:] >= 0)).T

    def _asked(self, group: Sequence[int]) -> pa.Array:
        return _as_keys(self._parts(self._frequent(group)[0])[0])

    def _word_rows(self, start: int, stop: int) -> Block:
        known, runs = self.vocabulary.read(start, stop), self._filled(np.arange(start, stop)[:, None])
        return {"words": _as_keys(runs), "counts": known["counts"], "texts": known["words"]}

    def _run_rows(self, group: Sequence[int]) -> Block:
        runs, counts = self._frequent(group)
        return {"words": _as_keys(runs), "counts": counts, "texts": pa.nulls(len(runs), pa.large_string())}

    def _connects(self, ids: np.ndarray) -> np.ndarray:
        return np.append(self.is_connecting, False)[np.minimum(ids, len(self.is_connecting))]

    def _filled(self, runs: np.ndarray, widths: int = 1) -> np.ndarray:
        filled = np.full((len(runs), widths * self.width), -1, np.int32)
        filled[:, : runs.shape[1]] = runs
        return filled


def _as_keys(runs: np.ndarray) -> pa.Array:
    """Each run's bytes, which a join takes for a word."""
    offsets = np.arange(len(runs) + 1) * (runs.shape[1] * runs.itemsize)
    return pa.Array.from_buffers(
        pa.large_binary(), len(runs), [None, pa.py_buffer(offsets), pa.py_buffer(runs.tobytes())]
    )
