"""Counts pairs of words within a memory budget.

The words are cut into ranges whose rows fit the budget. A corpus that fits too is counted range by range, and that is
all. A larger one is cut into slices, and an exchange adds up what the slices have counted of each range.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.base.parallel import grouped, in_threads
from spark_embed.engine.operations import Block, Engine, Hop
from spark_embed.kernels.pair_counting import add_rows, count_rows, positions_by_word
from spark_embed.kernels.streams import LINE
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.windows import Contexts
from spark_embed.store.held import Corpus, HeldSegment

# Bytes of the budget. A token takes 8 while it is counted, and a cell 12, in up to three copies.
BUDGET_PER_TOKEN, BUDGET_PER_CELL, CELL_BYTES = 24, 64, 12
MOST_TOKENS = 1 << 29  # of a slice, whose positions are int32
FEWEST_RANGES, PAIRS_PER_RANGE = 8, 2.5e6  # there are this many ranges if each gets this much work

Slice = Sequence[HeldSegment]


class PairRows(NamedTuple):
    """The cells of words[i] are contexts[starts[i] : starts[i + 1]]. The words ascend."""

    words: np.ndarray
    starts: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray


class WordRange(NamedTuple):
    number: int
    start: int
    stop: int
    pairs: int
    most_cells: int


def cut_ranges(pairs: np.ndarray, budget: int) -> list[WordRange]:
    """From each word's number of pairs. They do not depend on the cluster, and so neither do a table's parts."""
    cells = np.minimum(pairs, len(pairs))
    # Frequent words have few cells for their work, so the work is shared out as well.
    load = np.cumsum(cells * BUDGET_PER_CELL / budget + pairs / max(pairs.sum() / FEWEST_RANGES, PAIRS_PER_RANGE))
    stops = np.unique([*np.searchsorted(load, np.arange(1, load[-1])) + 1, len(pairs)]).tolist()
    bounds = enumerate(itertools.pairwise([0, *stops]))
    return [WordRange(number, a, b, int(pairs[a:b].sum()), int(cells[a:b].sum())) for number, (a, b) in bounds]


@dataclass(frozen=True)
class PairCounting:
    maps: SegmentMaps
    words: int  # in the vocabulary
    contexts: Contexts
    finish: Callable[[int, PairRows], int]  # called in a task, with a range's number and its complete rows

    def run(self, engine: Engine, corpus: Corpus, ranges: list[WordRange]) -> int:
        """Returns the sum of what `finish` returns."""
        if corpus.tokens <= min(engine.task_bytes // BUDGET_PER_TOKEN, MOST_TOKENS):
            return sum(engine.map_batches(partial(self._count_whole, corpus.segments, engine.task_cores), ranges))
        # On threads, a sender keeps its cells until it is done. So it takes a smaller slice, and a batch of the ranges.
        budget = engine.task_bytes / engine.task_cores
        slices = grouped(corpus.segments, lambda held: held.tokens, min(budget / BUDGET_PER_TOKEN / 2, MOST_TOKENS))
        batch_pairs = budget / CELL_BYTES * len(slices)
        # The commonest words have cells in every slice, more than one task can take. Those meet in groups first.
        groups = {words: _groups_needed(words, len(slices), engine.task_bytes) for words in ranges}
        light = {words: count for words, count in groups.items() if count == 1}
        heavy = {words: count for words, count in groups.items() if count > 1}
        return sum(self._exchange(engine, slices, some, batch_pairs) for some in (light, heavy) if some)

    def _count_whole(self, segments: Slice, threads: int, ranges: list[WordRange]) -> list[int]:
        count = self._counter(segments, ranges)
        return in_threads(lambda words: self.finish(words.number, count(words)), ranges, threads)

    def _exchange(
        self, engine: Engine, slices: Sequence[Slice], groups: dict[WordRange, int], batch_pairs: float
    ) -> int:
        ranges, slice_count = list(groups), len(slices)
        first_keys = dict(zip(ranges, itertools.accumulate(groups.values(), initial=0), strict=False))
        batches = grouped(ranges, lambda words: words.pairs, batch_pairs)

        def send(sender: tuple[tuple[int, Slice], int]) -> Iterator[tuple[int, Block]]:
            (number, segments), batch = sender
            count = self._counter(segments, batches[batch])
            for words in batches[batch]:
                yield first_keys[words] + number * groups[words] // slice_count, _narrowed(count(words))

        hops = [Hop(len(ranges), lambda key, blocks: self.finish(ranges[key].number, _added(blocks)))]
        if len(range_of := np.repeat(np.arange(len(ranges)), list(groups.values()))) > len(ranges):
            hops.insert(0, Hop(len(range_of), lambda key, blocks: [(range_of[key], _narrowed(_added(blocks)))]))
        return sum(engine.exchange(itertools.product(enumerate(slices), range(len(batches))), send, *hops))

    def _counter(self, segments: Slice, ranges: list[WordRange]) -> Callable[[WordRange], PairRows]:
        present, ids = self._renumbered(segments)
        is_wanted, sides = np.zeros(len(present), np.int32), self.contexts.weights()
        for words in ranges:
            is_wanted[slice(*np.searchsorted(present, [words.start, words.stop]))] = 1
        position_starts, positions = positions_by_word(ids, is_wanted)

        def count(words: WordRange) -> PairRows:
            start, stop = np.searchsorted(present, [words.start, words.stop])
            contexts, weights = np.empty(words.most_cells + 1, np.int32), np.empty(words.most_cells, np.int64)
            sums, own = np.zeros(len(present), np.int64), position_starts[start : stop + 1]
            starts = count_rows(ids, own, positions, *sides, sums, contexts, weights)
            contexts, weights = contexts[: starts[-1]], weights[: starts[-1]]
            return PairRows(
                present[start:stop], starts, present[contexts] if len(present) < self.words else contexts, weights
            )

        return count

    def _renumbered(self, segments: Slice) -> tuple[np.ndarray, np.ndarray]:
        """Ascending ids that include a slice's words but are no more than those, and its stream as places in them."""
        mapped = [self.maps.read(held) for held in segments]
        if self.words <= sum(len(each.ids) for each in mapped):
            present, places = np.arange(self.words, dtype=np.int32), [each.ids for each in mapped]
        else:
            ids = np.concatenate([np.array([-1], np.int32), *(each.ids for each in mapped)])
            present, found = np.unique(ids, return_inverse=True)
            stops = np.cumsum([len(each.ids) for each in mapped])
            present, places = present[1:], np.split(found[1:].astype(np.int32) - 1, stops[:-1])
        streams = map(self.contexts.stream, (each.segment for each in mapped), places, strict=True)
        return present, np.concatenate([np.array([-LINE], np.int32), *streams])


def _groups_needed(words: WordRange, slices: int, budget: int) -> int:
    cells = min(words.pairs, words.most_cells * slices)
    return max(1, min(math.ceil(cells * BUDGET_PER_CELL / 2 / budget), math.isqrt(slices)))


def _narrowed(rows: PairRows) -> Block:
    """To be sent. Most weights fit half their bytes."""
    kind = np.int32 if rows.weights.max(initial=0) <= np.iinfo(np.int32).max else np.int64
    return rows._replace(weights=rows.weights.astype(kind))._asdict()


def _added(blocks: list[Block]) -> PairRows:
    def column(name: str, kind: type) -> np.ndarray:
        return np.concatenate([block[name] for block in blocks], dtype=kind)

    words, starts = (
        column("words", np.int32),
        np.cumsum(np.concatenate([[0], *(np.diff(block["starts"]) for block in blocks)])),
    )
    order = np.argsort(words, kind="stable")
    return PairRows(*add_rows(words, order, starts, column("contexts", np.int32), column("weights", np.int64)))
