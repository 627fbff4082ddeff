"""GloVe, sharded in tiles that share no row.

Step d of a pass trains the tiles (g, g xor d) of all word groups g. They can run at once, and the result is that of a
serial run. With W workers, W a power of two, worker w owns P / W consecutive word groups, and for P / W consecutive
steps its contexts stay within another such stretch: that is a round. Every worker count thus gives the same bits.

The model has word i's row at 2i and its context row at 2i + 1, so that blocks 2g and 2g + 1 are group g.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.engine.executors import check_memory
from spark_embed.kernels.glove_tile import EXTRAS, GROUP_ROWS, deal_cells, train_tile
from spark_embed.kernels.random import fill_uniform, shuffle, stream
from spark_embed.kernels.simd import aligned_rows, padded_width
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.arrays import part_of_each, read_part, write_parts
from spark_embed.store.artifacts import CellsArtifact
from spark_embed.store.cells import read_cells
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows

FEWEST_GROUPS, MOST_GROUPS = 32, 1024
CACHED_BYTES = 1 << 20  # of one group's rows
CELLS_PER_TILE = 40_000  # with much fewer, handing tiles out costs more than the cache saves
CELLS_PER_GROUP = 16_000_000  # what one task shuffles
CELLS_PER_CHECKPOINT = 150_000_000  # per thread of a lone worker
REFRESH_SHARE = 0.2  # of the passes, unless more than that share of the text is new


class Passes(Plan, frozen=True):
    passes: int
    cells: int
    steps_done: int = 0


class Glove(Trainer[Passes]):
    uses = ("dim", "epochs", "rate", "seed", "output", "x_max", "alpha", "decay")
    when_unset: ClassVar[dict[str, Any]] = {"epochs": 15, "rate": 0.1, "output": "w+c"}
    unit = "cells"
    plan_type = Passes

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "cooccurrence"

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Passes]:
        settings, words, data = self.settings, self.vocabulary.size, self.job.scratch("data")
        cells = self.job.made.result(self.source, CellsArtifact).cells
        if not cells:
            raise SparkEmbedError("no two words of the vocabulary co-occur; give running text, or lower --min-count")
        if words > MOST_GROUPS * GROUP_ROWS:
            raise SparkEmbedError(f"GloVe takes at most {MOST_GROUPS * GROUP_ROWS:,} words; set --max-vocab")
        row_bytes = 4 * padded_width(settings.dim)
        fastest = min(words * row_bytes / CACHED_BYTES, math.sqrt(cells / CELLS_PER_TILE))
        wanted = max(FEWEST_GROUPS, fastest, words / GROUP_ROWS, cells / CELLS_PER_GROUP)
        bits = math.ceil(math.log2(min(wanted, MOST_GROUPS)))
        workers = min(1 << (workers - 1).bit_length(), 1 << bits)
        check_memory(
            self.engine, "glove", 3 * words * row_bytes // workers, workers, "--dim, --max-vocab or more --workers"
        )
        scratch, sources = self.job.scratch("dealt"), self.job.made.parts(self.source)
        dealt = self.engine.map(partial(_deal, bits, scratch), enumerate(sources))
        self.engine.map(partial(_write_tiles, dealt, settings.seed, data), range(1 << bits))
        files.remove(scratch)
        passes = self.setting("epochs")
        if origin and origin.model:
            passes = math.ceil(passes * max(REFRESH_SHARE, origin.new_fraction))
        first_rows = partial(_first_rows, self.vocabulary, settings, origin)
        return Checkpoint(
            workers=workers,
            model=self.first_model(2 * words, settings.dim + EXTRAS, 2 << bits, workers, first_rows),
            data=data,
            plan=Passes(cells * passes, passes, cells),
        )

    def run_round(self, checkpoint: Checkpoint[Passes], folder: str) -> Checkpoint[Passes]:
        plan, workers, model = checkpoint.plan, checkpoint.workers, checkpoint.model
        groups, threads, first = len(model.blocks) // 2, self.threads(workers), plan.steps_done
        limit = self.job.options.round_tokens or CELLS_PER_CHECKPOINT * threads
        length = groups // workers if workers > 1 else groups * max(1, limit // plan.cells)
        steps = range(first, min(first + length, groups * plan.passes))
        rate, is_small = self.setting("rate"), plan.cells <= CELLS_PER_GROUP
        work = _Round(model, checkpoint.data, self.settings, rate, steps, workers, threads, folder, is_small)
        outcomes = self.engine.map_batches(work.train_workers, range(workers))
        written = {number: url for outcome in outcomes for number, url in outcome.blocks.items()}
        # A lone worker's round is whole passes, and each gets its own loss.
        ends = range(first + min(len(steps), groups), steps.stop + 1, groups)
        costs, cells = np.sum([outcome.costs for outcome in outcomes], axis=0).reshape(len(ends), -1, 2).sum(axis=1).T
        losses = costs / np.maximum(cells, 1)
        self.check_loss(losses.max(), 1000, rate)
        model = Matrix(model.rows, model.width, tuple(written[number] for number in range(2 * groups)))
        curve = [(end / groups, loss) for end, loss in zip(ends, losses, strict=True)]
        return checkpoint.after_round(model, steps.stop / groups / plan.passes, curve, steps_done=steps.stop)

    def vector_rows(self, checkpoint: Checkpoint[Passes]) -> VectorRows:
        return partial(_vectors, checkpoint.model, self.setting("output") == "w+c")


class _Trained(NamedTuple):
    costs: np.ndarray  # per step, the summed cost and the number of cells
    blocks: dict[int, str]


@dataclass(frozen=True)
class _Round:
    model: Matrix
    data: str
    settings: Settings
    rate: float
    steps: range
    workers: int
    threads: int
    folder: str
    keeps_tiles: bool  # from one pass to the next: small ones take longer to open than to train

    def train_workers(self, workers: list[int]) -> list[_Trained]:
        with ThreadPoolExecutor(self.threads) as pool:
            return [self._train_worker(worker, pool.map if self.threads > 1 else map) for worker in workers]

    def _train_worker(self, worker: int, each: Any) -> _Trained:
        groups, settings = len(self.model.blocks) // 2, self.settings
        own = range(worker * groups // self.workers, (worker + 1) * groups // self.workers)
        numbers = [2 * group for group in own] + [2 * (group ^ self.steps[0] % groups) + 1 for group in own]
        held = dict(zip(numbers, each(self._load, numbers), strict=True))
        objective = settings.dim, self.rate, math.log(settings.x_max), settings.alpha, settings.decay

        def fetch(tile: tuple[int, int]) -> tuple[int, int, np.ndarray]:
            return *tile, read_part(f"{self.data}/{tile[0]}.arrow", tile[1])["cells"]

        def train(tiles: list[tuple[int, int, np.ndarray]]) -> list[tuple[float, int]]:
            return [
                (train_tile(cells, *held[2 * group], *held[2 * other + 1], *objective), len(cells))
                for group, other, cells in tiles
            ]

        def train_step(tiles: list[tuple[int, int, np.ndarray]]) -> np.ndarray:
            batches = (tiles[slice(*batch)] for batch in even_ranges(len(tiles), min(len(tiles), 3 * self.threads)))
            return np.sum([cost for batch in each(train, batches) for cost in batch], axis=0)

        def save(number: int) -> str:
            vectors, extras = held[number]
            return write_block(self.folder, number, np.hstack([vectors[:, : settings.dim], extras]))

        if self.keeps_tiles:
            fetch = cache(fetch)
        order = ((group, group ^ step % groups) for step in self.steps for group in own)
        tiles = files.fetch_each(fetch, order, self.data)
        costs = np.array([train_step(list(itertools.islice(tiles, len(own)))) for _ in self.steps])
        return _Trained(costs, dict(zip(numbers, each(save, numbers), strict=True)))

    def _load(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        block, dim = self.model.block(number), self.settings.dim
        vectors = aligned_rows(len(block), dim)
        vectors[:, :dim] = block[:, :dim]
        return vectors, block[:, dim:].copy()


def _deal(bits: int, folder: str, numbered: tuple[int, str]) -> str:
    words, contexts, counts = read_cells(numbered[1])
    cells, starts = deal_cells(words, contexts, np.log(counts, dtype=np.float32), bits)
    bounds = (starts[group << bits :][: (1 << bits) + 1] for group in range(1 << bits))
    url = f"{folder}/{numbered[0]}.arrow"
    write_parts(url, ({"cells": cells[tiles[0] : tiles[-1]], "starts": tiles - tiles[0]} for tiles in bounds))
    return url


def _write_tiles(urls: Sequence[str], seed: int, folder: str, group: int) -> None:
    dealt = list(part_of_each(urls, group))

    def tile(other: int) -> dict[str, np.ndarray]:
        cells = np.concatenate([part["cells"][part["starts"][other] : part["starts"][other + 1]] for part in dealt])
        shuffle(cells, stream(seed, group, other))
        return {"cells": cells}

    write_parts(f"{folder}/{group}.arrow", map(tile, range(len(dealt[0]["starts"]) - 1)))


def _first_rows(vocabulary: Vocabulary, settings: Settings, origin: Origin | None, ids: np.ndarray) -> np.ndarray:
    rows = np.empty((len(ids), settings.dim + EXTRAS), np.float32)
    fill_uniform(rows, ids, 0.5 / settings.dim, stream(settings.seed))
    rows[:, -1] = 0
    if origin:
        earlier = origin.ids_of(vocabulary)[ids // 2]
        if origin.model:
            origin.model.copy_rows(2 * earlier + ids % 2, rows)
        else:
            known = np.flatnonzero(earlier >= 0)
            rows[known, : settings.dim] = origin.starting_rows(earlier[known]) / 2
    return rows


def _vectors(model: Matrix, adds_contexts: bool, ranges: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
    for start, stop in ranges:
        rows = model.read(2 * start, 2 * stop)[:, :-EXTRAS]
        yield rows[::2] + rows[1::2] if adds_contexts else rows[::2]
