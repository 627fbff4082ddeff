"""What a word2vec worker does in a round."""

import math
import uuid
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.kernels.deltas import fill_block, take_changes
from spark_embed.kernels.negative_sampling import pooled_inputs, train
from spark_embed.kernels.objective import Objective
from spark_embed.kernels.random import draw_from_alias, stream
from spark_embed.kernels.simd import aligned_rows
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.matrix import Matrix
from spark_embed.train.word2vec.halves import read_halves, write_round_block
from spark_embed.train.word2vec.merge import Curvature
from spark_embed.train.word2vec.packing import Packed

TOKENS_PER_READ = 1 << 20
FINAL_RATE_SHARE = 1e-4
FEWEST_LOSS_POINTS = 10
SAMPLES, SAMPLED_TOKENS = 4096, 100_000
# Negatives that come in bursts are quicker, but the merge of very many workers then drifts.
NOISE_USES, MOST_WORKERS_REUSING = 4, 16


class WorkerResult(NamedTuple):
    losses: np.ndarray  # for each of the round's stretches, the summed loss and the number of predictions
    files: tuple[str, ...]  # a lone worker's new blocks, or else its changes in a file per thread
    curvatures: str | None = None  # a file with a part each for output and input rows


@dataclass(frozen=True)
class Round:
    """The tokens from `start` to `stop`, of `total` in all epochs, in equal shares for the workers."""

    model: Matrix
    data: str
    packed: Packed
    shape: tuple[int, int, int, bool]  # the scalars of the Objective
    first_rate: float
    seed: int
    start: int
    stop: int
    total: int
    workers: int
    threads: int
    folder: str
    is_next_shared: bool  # whether another round follows, with several workers

    @property
    def stretches(self) -> int:
        """Into how many points of the loss curve the round is cut."""
        return math.ceil(FEWEST_LOSS_POINTS * (self.stop - self.start) / self.total) if self.workers == 1 else 1

    def rate(self, share_of_round: float) -> float:
        """The rate falls once, over the whole run. Every worker follows the round's stretch of that line."""
        done = (self.start + share_of_round * (self.stop - self.start)) / self.total
        return self.first_rate * max(1 - done, FINAL_RATE_SHARE)

    def train_workers(self, workers: list[int]) -> list[WorkerResult]:
        uses = NOISE_USES if self.workers <= MOST_WORKERS_REUSING else 1
        objective = Objective(*self.shape, **read_part(f"{self.data}/objective.arrow"), noise_uses=uses)
        model = aligned_rows(self.model.rows, self.model.width)
        blocks, width = len(self.model.blocks), self.model.width
        if self.workers == 1:
            self.model.read(into=model)
            losses = self._train_share(0, model, objective, np.empty(0, np.float32))
            urls = in_threads(
                lambda b: write_round_block(self.folder, b, model[b::blocks, :width], self.is_next_shared),
                range(blocks),
                self.threads,
            )
            return [WorkerResult(losses, tuple(urls))]
        bases = read_halves(self.model)
        in_threads(lambda number: fill_block(model, bases[number], number, blocks), range(blocks), self.threads)
        updates, outcomes, streams = np.zeros(len(model), np.float32), [], min(self.threads, blocks)

        def write_changes(name: str, first: int) -> str:
            changes = (take_changes(model, bases[b], b, blocks, updates) for b in range(first, blocks, streams))
            parts = (dict(zip(("places", "scores", "changes"), part, strict=True)) for part in changes)
            write_parts(url := f"{name}-{first}.arrow", parts)
            return url

        for worker in workers:
            losses = self._train_share(worker, model, objective, updates)
            name = f"{self.folder}/{worker}-{uuid.uuid4().hex[:8]}"
            if curvatures := f"{name}-curvatures.arrow" if worker == 0 else None:
                write_parts(curvatures, map(Curvature._asdict, self._curvatures(model, objective)))
            urls = in_threads(partial(write_changes, name), range(streams), self.threads)
            outcomes.append(WorkerResult(losses, tuple(urls), curvatures))
        return outcomes

    def _train_share(self, worker: int, model: np.ndarray, objective: Objective, updates: np.ndarray) -> np.ndarray:
        first, last = even_ranges(self.stop - self.start, self.workers)[worker]
        size = last - first
        # Threads take small pieces in turn, so that they finish together.
        pieces = max(size / TOKENS_PER_READ, 1 if self.threads == 1 else min(16 * self.threads, size // 4096))
        pieces = math.ceil(max(pieces, 1) / self.stretches) * self.stretches

        def train_piece(piece: tuple[int, int]) -> tuple[float, int]:
            at = self.start + first + piece[0]
            tokens = self.packed.read(self.data, at, at + piece[1] - piece[0])
            rates = (self.rate(end / max(size, 1)) for end in piece)
            return train(model, tokens, objective, *rates, stream(self.seed, at), updates)

        results = in_threads(train_piece, even_ranges(size, pieces), self.threads)
        return np.reshape(results, (self.stretches, -1, 2)).sum(axis=1)

    def _curvatures(self, model: np.ndarray, objective: Objective) -> tuple[Curvature, Curvature]:
        """From vectors drawn as often as they stand on either side of a score."""
        random, dim = np.random.default_rng([self.seed, self.start]), objective.dim
        tokens = self.packed.read(self.data, self.start, self.start + SAMPLED_TOKENS)
        tokens = tokens[tokens >= 0]
        chances = objective.keep[np.minimum(tokens, len(objective.keep) - 1)]
        kept = tokens[(random.integers(2**32, size=len(tokens)) <= chances) | (chances == chances.max())]
        # CBOW's windows come from real text, whose words agree: the mean of random words would be too short.
        pooled = round(1 / np.mean(0.5 / np.arange(1, objective.window + 1))) if objective.pooled else 1
        windows = kept.take(random.integers(len(kept), size=(SAMPLES, 1)) + np.arange(min(pooled, 16)), mode="wrap")
        inputs = pooled_inputs(
            model, objective.ngram_starts, objective.ngram_rows, len(objective.noise), windows.ravel().astype(np.int64)
        )
        # Centres are scored less often than noise words, but their scores are less saturated.
        noise = draw_from_alias(objective.noise, SAMPLES * 3 // 4, stream(self.seed, self.start))
        outputs = model[np.concatenate([random.choice(kept, SAMPLES // 4), noise]), :dim]
        return Curvature.of(inputs[:, :dim].reshape(SAMPLES, -1, dim).mean(axis=1)), Curvature.of(outputs)
