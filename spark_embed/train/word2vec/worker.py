"""What a word2vec worker does in a round."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.kernels.deltas import deltas_of, fill_rows
from spark_embed.kernels.extra_rows import add_extra_rows, full_gains
from spark_embed.kernels.hot_rows import NO_HOT_ROWS, HotRows, hot_rows
from spark_embed.kernels.id_sets import IdSet, numbers_in
from spark_embed.kernels.negative_sampling import train
from spark_embed.kernels.objective import Objective
from spark_embed.kernels.random import draw_from_alias, stream
from spark_embed.kernels.simd import aligned_rows
from spark_embed.store.arrays import Part, part_of_each, write_parts
from spark_embed.store.matrix import Matrix
from spark_embed.train.word2vec.layout import Extras
from spark_embed.train.word2vec.merge import Curvature, handout_of
from spark_embed.train.word2vec.packing import Packed
from spark_embed.train.word2vec.schedule import Round
from spark_embed.train.word2vec.sharing import likeness, own_parts, shared_paces
from spark_embed.train.word2vec.working_set import TOKENS_PER_READ, WorkingSet

FINAL_RATE_FRACTION = 1e-4
FEWEST_STRETCHES = 10  # in a run; after each, the loss is noted and the paces of shared rows are set anew
SAMPLES, SAMPLED_TOKENS = 4096, 100_000


class Trained(NamedTuple):
    """What came of a share."""

    losses: np.ndarray  # for each of the round's stretches, the summed loss and the number of predictions
    deltas: str  # a file with a part per block
    curvatures: str | None  # a file with a part each for output and input rows


@dataclass(frozen=True)
class RoundWork:
    round: Round
    total: int  # the tokens of all rounds
    model: Matrix
    words: int
    data: str
    packed: Packed
    shape: tuple[int, int, int, bool, bool]  # the scalars of the Objective
    first_rate: float
    seed: int
    threads: int
    folder: str

    def rate(self, fraction_of_round: float) -> float:
        """The rate falls once, over the whole run. Every share follows the round's stretch of that line."""
        done = (self.round.start + fraction_of_round * (self.round.stop - self.round.start)) / self.total
        return self.first_rate * max(1 - done, FINAL_RATE_FRACTION)

    def train_share(self, number: int) -> Trained:
        tables = WorkingSet.read(self.data, self.round.in_text(self.packed.size)[number])
        handed = list(part_of_each(list(map(handout_of, self.model.blocks)), number))
        halves = [part["halves"].reshape(-1, self.model.width) for part in handed]
        rows = np.split(tables.order, np.cumsum(list(map(len, halves)))[:-1])
        model, is_merged = aligned_rows(len(tables.order), self.model.width), self.round.shares > 1
        in_threads(lambda block: fill_rows(model, rows[block], halves[block]), range(len(rows)), self.threads)
        paces = np.concatenate([part["paces"] for part in handed])
        if len(paces):
            paces[tables.order] = paces.copy()

        own, (start, stop) = IdSet.of(tables.words, self.words), self.round.ranges()[number]

        def text(first: int, last: int) -> np.ndarray:
            return numbers_in(own, self.packed.read(self.data, start + first, min(stop, start + last)))

        # Each thread adds to slopes of its own, since cores would pass shared ones to and fro. Only a merge needs them.
        spare_slopes = list(np.zeros((self.threads, len(model) * is_merged), np.float32))

        def train_piece(objective: Objective, hot: HotRows, piece: tuple[int, int]) -> tuple[float, int]:
            rates, own_slopes = (self.rate(end / (stop - start)) for end in piece), spare_slopes.pop()
            loss = train(model, text(*piece), objective, *rates, stream(self.seed, start + piece[0]), own_slopes, hot)
            spare_slopes.append(own_slopes)
            return loss

        losses, stretches = [], 1 if is_merged else math.ceil(FEWEST_STRETCHES * (stop - start) / self.total)
        for pieces in self._pieces(stop - start, stretches):
            objective, hot, (first, last) = self._objective(tables, model, paces), NO_HOT_ROWS, pieces[0]
            if self.threads > 1 and last > first:
                sample, busy = text(first, 2 * last - first), min(self.threads, len(pieces))
                hot = hot_rows(model, objective, sample, busy, last - first, self.total)
            losses.append(np.sum(in_threads(partial(train_piece, objective, hot), pieces, self.threads), axis=0))
        slopes = reduce(np.add, spare_slopes) if is_merged else np.ones(len(model), np.float32)
        slopes[hot.rows] *= hot.weights

        def deltas(block: int) -> Part:
            moved = deltas_of(model, rows[block], halves[block])
            return {"places": handed[block]["places"], "slopes": slopes[rows[block]], "deltas": moved}

        name = f"{self.folder}/{number}-{uuid.uuid4().hex[:8]}"  # with threads, two attempts differ
        write_parts(f"{name}.arrow", map(deltas, range(len(rows))))
        if curvatures := f"{name}-curvatures.arrow" if number == 0 and is_merged else None:
            tokens = text(0, SAMPLED_TOKENS)
            sides = self._curvatures(model, objective, tables.holders, tokens[tokens >= 0])
            write_parts(curvatures, map(Curvature._asdict, sides))
        return Trained(np.array(losses), f"{name}.arrow", curvatures)

    def _pieces(self, size: int, stretches: int) -> Iterator[list[tuple[int, int]]]:
        """Of each stretch. Threads take small pieces in turn, so that they finish together."""
        for start, stop in even_ranges(size, stretches):
            length = stop - start
            count = max(length / TOKENS_PER_READ, 1 if self.threads == 1 else min(32 * self.threads, length // 4096), 1)
            yield [(start + first, start + last) for first, last in even_ranges(length, math.ceil(count))]

    def _objective(self, tables: WorkingSet, model: np.ndarray, paces: np.ndarray) -> Objective:
        extras, gains = (tables.extra_starts, tables.extra_rows), np.empty(0, np.float32)
        if len(tables.holders):
            shared = shared_paces(tables.holders, likeness(model, tables.pairs.reshape(2, -1)))
            gains, paces = full_gains(*extras, shared), shared * paces if len(paces) else shared
        return Objective(*self.shape, tables.keep, tables.noise, *extras, gains, paces)

    def _curvatures(
        self, model: np.ndarray, objective: Objective, holders: np.ndarray, tokens: np.ndarray
    ) -> list[Curvature]:
        """From vectors drawn as often as they stand on either side of a score."""
        random, dim = np.random.default_rng([self.seed, self.round.start]), objective.dim
        if not len(tokens):
            return [Curvature.of(np.zeros((1, dim)))] * 2
        chances = objective.keep[np.minimum(tokens, len(objective.keep) - 1)]
        kept = tokens[(random.integers(2**32, size=len(tokens)) <= chances) | (chances == chances.max())]
        # CBOW's windows come from real text, whose words agree: the mean of random words would be too short.
        pooled = round(1 / np.mean(0.5 / np.arange(1, objective.window + 1))) if objective.pooled else 1
        windows = kept.take(random.integers(len(kept), size=(SAMPLES, 1)) + np.arange(min(pooled, 16)), mode="wrap")
        inputs = np.mean([_inputs(model, objective, words) for words in windows.T.copy()], axis=0)
        if len(holders):
            # A merge corrects an input only by its own part. Outputs that outran it would grow at its expense.
            own = own_parts(Extras(objective.extra_starts, objective.extra_rows), holders)
            inputs /= np.sqrt(own[kept].mean())
        # The errors of centres and of noise words cancel, so the two weigh the same.
        noise = draw_from_alias(objective.noise, SAMPLES // 2, stream(self.seed, self.round.start))
        outputs = model[np.concatenate([random.choice(kept, SAMPLES // 2), noise])]
        return [Curvature.of(inputs[:, :dim]), Curvature.of(outputs[:, :dim])]


def _inputs(model: np.ndarray, objective: Objective, words: np.ndarray) -> np.ndarray:
    inputs, starts = model[len(objective.noise) + words], objective.extra_starts
    if len(starts):
        add_extra_rows(inputs, words, starts, objective.extra_rows, model, 0, 1)
        inputs /= (1 + starts[words + 1] - starts[words])[:, None]
    return inputs
