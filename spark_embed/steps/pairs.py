"""Counts pairs of words within a memory budget.

The corpus is cut into slices that fit the budget, and the words into ranges whose rows do. One slice is counted range
by range, and that is all. Several are each counted into a file with a part per range, and a second stage adds those up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import Result, grouped, in_threads
from spark_embed.kernels.pair_counting import add_rows, count_rows, keep_breaks, positions_by_word
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.arrays import part_of_each, read_part, write_parts
from spark_embed.store.held import Corpus, HeldSegment
from spark_embed.store.segments import read_segment
from spark_embed.text.segment import document_sizes

LONGEST_CONTEXT = 100_000
# Weights 1/d are exact up to this distance, and rounded to 1 / lcm(1..20) = 4e-9 beyond.
EXACT_DISTANCE = 20
# Shares of the budget: a token takes 8 bytes while it is counted, and a cell 12, in up to three copies.
BUDGET_PER_TOKEN, BUDGET_PER_CELL = 24, 64
FEWEST_RANGES = 8


@dataclass(frozen=True)
class Contexts:
    """Which words count as a word's contexts."""

    unit: str  # window, paragraph or document
    window: int
    sides: str
    by_distance: bool
    unknown_breaks: bool = False

    @property
    def reach(self) -> int:
        return self.window if self.unit == "window" else LONGEST_CONTEXT

    @property
    def scale(self) -> int:
        """The integer that stands for a weight of 1."""
        return math.lcm(*range(1, min(self.reach, EXACT_DISTANCE) + 1)) if self.by_distance else 1

    def weights(self, side: str) -> np.ndarray:
        distances = np.arange(1, 1 + self.reach * (self.sides in (side, "both")))
        return np.rint(self.scale / distances ** int(self.by_distance)).astype(np.int64)


class PairRows(NamedTuple):
    starts: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray


class WordRange(NamedTuple):
    number: int
    start: int
    stop: int
    most_cells: int


def count_pairs(
    job: Job,
    corpus: Corpus,
    vocabulary: Vocabulary,
    contexts: Contexts,
    finish: Callable[[WordRange, PairRows], Result],
) -> list[Result]:
    """Calls `finish`, in tasks, with the complete rows of each range of words."""
    budget = job.options.task_memory << 20
    slices = grouped(corpus.segments, lambda held: held.tokens, min(budget // BUDGET_PER_TOKEN, 1 << 29))
    counting = _Counting(vocabulary, contexts, finish, job.scratch("partial"))
    measured = [] if contexts.unit == "window" else job.engine.map(counting.pairs_per_word, enumerate(slices))
    ranges = job.engine.once(_cut_ranges, vocabulary, contexts, measured, budget // BUDGET_PER_CELL)
    if measured:
        files.remove(counting.scratch)
    if len(slices) == 1:
        return job.engine.map_batches(partial(counting.whole, slices[0], job.engine.task_cores), ranges)
    urls = job.engine.map(partial(counting.partial, ranges), enumerate(slices))
    results = job.engine.map(partial(counting.add_up, urls), ranges)
    files.remove(counting.scratch)
    return results


def _cut_ranges(vocabulary: Vocabulary, contexts: Contexts, measured: list[str], most_cells: int) -> list[WordRange]:
    if measured:
        pairs = np.asarray(sum(part["pairs"] for part in part_of_each(measured)))
    else:
        pairs = vocabulary.read()["counts"] * (2.0 * contexts.reach)
    cells = np.minimum(pairs, vocabulary.size).astype(np.int64)
    # Frequent words have few cells for their work, so the work is shared out as well.
    load = np.cumsum(cells / most_cells + pairs * (FEWEST_RANGES / pairs.sum()) * min(1, pairs.sum() / 2e7))
    stops = np.unique([*np.searchsorted(load, np.arange(1, load[-1])) + 1, vocabulary.size]).tolist()
    bounds = zip([0, *stops], stops, strict=False)
    return [WordRange(number, a, b, int(cells[a:b].sum())) for number, (a, b) in enumerate(bounds)]


@dataclass(frozen=True)
class _Counting(Generic[Result]):
    vocabulary: Vocabulary
    contexts: Contexts
    finish: Callable[[WordRange, PairRows], Result]
    scratch: str

    def pairs_per_word(self, numbered: tuple[int, Sequence[HeldSegment]]) -> str:
        """Writes the summed lengths of the paragraphs or documents around each word's tokens."""
        known, pairs = self.vocabulary.words(), np.zeros(self.vocabulary.size)
        for ids in (self._stream(held, known) for held in numbered[1]):
            lengths = np.diff(np.flatnonzero(ids < 0), prepend=-1) - 1
            pairs += np.bincount(ids[ids >= 0], np.repeat(lengths, lengths), len(pairs))
        write_parts(url := f"{self.scratch}/pairs-{numbered[0]}.arrow", [{"pairs": pairs}])
        return url

    def whole(self, segments: Sequence[HeldSegment], threads: int, ranges: list[WordRange]) -> list[Result]:
        count = self._counter(segments, ranges)
        return in_threads(lambda words: self.finish(words, count(words)), ranges, threads)

    def partial(self, ranges: list[WordRange], numbered: tuple[int, Sequence[HeldSegment]]) -> str:
        count, url = self._counter(numbered[1], ranges), f"{self.scratch}/{numbered[0]}.arrow"
        write_parts(url, (count(words)._asdict() for words in ranges))
        return url

    def add_up(self, urls: Sequence[str], words: WordRange) -> Result:
        total = PairRows(**read_part(urls[0], words.number))
        for url in urls[1:]:
            total = self._filled(words, add_rows, tuple(total), tuple(read_part(url, words.number).values()))
        return self.finish(words, total)

    def _filled(self, words: WordRange, fill: Callable[..., np.ndarray], *arguments: object) -> PairRows:
        contexts, weights = np.empty(words.most_cells + 1, np.int32), np.empty(words.most_cells, np.int64)
        starts = fill(*arguments, np.zeros(self.vocabulary.size, np.int64), contexts, weights)
        rows = PairRows(starts, contexts[: starts[-1]], weights[: starts[-1]])
        for array in rows:  # as those from a file are, so that the kernels see one type
            array.flags.writeable = False
        return rows

    def _counter(self, segments: Sequence[HeldSegment], ranges: list[WordRange]) -> Callable[[WordRange], PairRows]:
        known = self.vocabulary.words()
        ids = np.concatenate([np.array([-LINE], np.int32), *(self._stream(held, known) for held in segments)])
        is_wanted = np.zeros(self.vocabulary.size, np.int32)
        for words in ranges:
            is_wanted[words.start : words.stop] = 1
        starts, positions = positions_by_word(ids, is_wanted)
        sides = self.contexts.weights("left"), self.contexts.weights("right")
        return lambda words: self._filled(
            words, count_rows, ids, starts[words.start : words.stop + 1], positions, *sides
        )

    def _stream(self, held: HeldSegment, known: object) -> np.ndarray:
        segment, unit = read_segment(held.name), self.contexts.unit
        ids = segment.ids_in(known, self.contexts.unknown_breaks)
        if unit == "window":
            return ids
        ids[-1] = -(LINE | PARAGRAPH | DOCUMENT)
        kept, longest, end = keep_breaks(ids, PARAGRAPH if unit == "paragraph" else DOCUMENT)
        if longest > LONGEST_CONTEXT:
            document = np.searchsorted(np.cumsum(document_sizes(ids)), end, "right")
            raise SparkEmbedError(
                f"{segment.shards[segment.doc_shards[document]]}, line {segment.doc_places[document]}: a {unit} of "
                f"{longest:,} words is over the limit of {LONGEST_CONTEXT:,} for a context; use --context window"
            )
        return kept
