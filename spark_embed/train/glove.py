"""GloVe, sharded in tiles that share no row.

Step d of a pass trains the tiles (g, g xor d) of all P word groups g. They can run at once, and the result is that of
a serial run. With W workers, W a power of two, worker w owns P / W consecutive word groups, and for P / W consecutive
steps its contexts stay within another such stretch: that is a leg. Every worker count thus gives the same bits.
A round is one exchange with a hop for each leg, and only its last hop writes the model. One leg needs no exchange.

The model has word i's row at 2i and its context row at 2i + 1, so that blocks 2g and 2g + 1 are group g.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.base.settings import Settings
from spark_embed.engine.operations import Block, Engine, Hop
from spark_embed.kernels.glove_tile import EXTRAS, draw_empty_cells, train_tile
from spark_embed.kernels.random import fill_uniform, stream
from spark_embed.kernels.simd import aligned_rows, padded_width
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.artifacts import CellsArtifact
from spark_embed.store.cells import Cells, read_cells
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.train.tiled_matrix import CELLS_PER_GROUP, TiledMatrix, group_count, power_of_two
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows

# Of a round. Each leg moves the whole model, so there are no more workers than this unless memory needs them.
MOST_LEGS = 32
CACHED_BYTES = 1 << 20  # of one group's rows
CELLS_PER_LEG = 20_000_000  # with fewer for each worker, a leg is mostly Spark's overhead
CELLS_PER_CHECKPOINT = 150_000_000  # per thread of a lone worker
SHUFFLED_BYTES = 16 << 30  # per executor and round: Spark keeps all hops of an exchange on local disks
COPIES_IN_TRANSIT = 3  # of a worker's rows: the arrays, and their serialized forms on the way in and out
EMPTY_WEIGHT, EMPTY_CEILING = 0.15, 0.005  # two words that never met should be predicted a count below the ceiling
REFRESH_FRACTION = 0.2  # of the passes, unless more than that fraction of the text is new

Rows = tuple[np.ndarray, np.ndarray]  # a block's aligned vectors, and their extras
_Saved = tuple[dict[int, str], np.ndarray]  # a worker's files by block, and its costs by step


class Passes(Plan, frozen=True):
    passes: int
    steps_done: int = 0


class Glove(Trainer[Passes]):
    uses = ("dim", "epochs", "rate", "seed", "output", "x_max", "alpha", "decay", "empty_weight")
    when_unset: ClassVar[dict[str, Any]] = {"epochs": 10, "rate": 0.1, "output": "w+c"}
    unit = "cells"
    plan_type = Passes

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "cooccurrence"

    @property
    def cells(self) -> int:
        return self.job.made.result(self.source, CellsArtifact).cells

    @property
    def empty_weight(self) -> float:
        """No decay asks for the published objective, which has no empty cells either."""
        usual = EMPTY_WEIGHT if self.settings.decay else 0.0
        return usual if self.settings.empty_weight is None else self.settings.empty_weight

    @cached_property
    def evening(self) -> float | None:  # type: ignore[override]
        """Without empty cells, evening makes vectors worse."""
        return 0.125 if self.empty_weight else None

    def useful_workers(self) -> int:
        """The largest power of two that gives each worker enough cells in a leg."""
        return power_of_two(math.isqrt(max(1, self.cells // CELLS_PER_LEG)) + 1) // 2

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Passes]:
        settings, words, data = self.settings, self.vocabulary.size, self.job.scratch("data")
        if not self.cells:
            raise SparkEmbedError("no two words of the vocabulary co-occur; give running text, or lower --min-count")
        groups = group_count(words, settings.dim, self.cells, MOST_LEGS, CACHED_BYTES)
        parts = [partial(_read_logs, url) for url in self.job.made.parts(self.source)]
        TiledMatrix(data, groups, groups).write(self.engine, parts, self.cells, settings.seed)
        workers = min(self._enough_workers(workers), groups)
        passes = self.setting("epochs")
        if origin and origin.model:
            passes = math.ceil(passes * max(REFRESH_FRACTION, origin.new_fraction))
        first_rows = partial(_first_rows, self.vocabulary, settings, origin)
        return Checkpoint(
            workers=workers,
            model=self.first_model(2 * words, settings.dim + EXTRAS, 2 * groups, workers, first_rows),
            data=data,
            plan=Passes(self.cells * passes, passes),
        )

    def _enough_workers(self, asked: int) -> int:
        """Those asked for, or more if their rows would not fit. An executor then runs several in turn."""
        size = 2 * 4 * self.vocabulary.size * (padded_width(self.settings.dim) + EXTRAS)
        if asked == 1 and size <= self.worker_bytes(1):
            return 1
        return power_of_two(max(min(asked, MOST_LEGS), COPIES_IN_TRANSIT * size / self.worker_bytes(MOST_LEGS)))

    def run_round(self, checkpoint: Checkpoint[Passes], folder: str) -> Checkpoint[Passes]:
        plan, workers, model = checkpoint.plan, checkpoint.workers, checkpoint.model
        groups, threads, first = len(model.blocks) // 2, self.threads(workers), plan.steps_done
        if workers == 1:
            length = groups * max(1, (self.job.options.round_tokens or CELLS_PER_CHECKPOINT * threads) // self.cells)
        else:
            room = SHUFFLED_BYTES * self.engine.executors // (4 * model.rows * model.width)
            length = groups // workers * max(1, min(workers, MOST_LEGS, room))
        steps = range(first, min(first + length, groups * plan.passes))
        tiles, rate = TiledMatrix(checkpoint.data, groups, groups), self.setting("rate")
        keeps_tiles = workers == 1 and self.cells <= CELLS_PER_GROUP
        settings = msgspec.structs.replace(self.settings, rate=rate, empty_weight=self.empty_weight)
        work = _Round(model, tiles, settings, workers, threads, self.engine.task_cores, folder, keeps_tiles)
        model, by_step = work.run(self.engine, steps)
        # A lone worker's round is several passes, and each gets its own loss.
        ends = range(first + min(len(steps), groups), steps.stop + 1, groups)
        costs, cells = by_step.reshape(len(ends), -1, 2).sum(axis=1).T
        losses = costs / np.maximum(cells, 1)
        self.check_loss(losses.max(), 1000, rate)
        curve = [(end / groups, loss) for end, loss in zip(ends, losses, strict=True)]
        return checkpoint.after_round(model, steps.stop / groups / plan.passes, curve, steps_done=steps.stop)

    def vector_rows(self, checkpoint: Checkpoint[Passes]) -> VectorRows:
        return partial(_vectors, checkpoint.model, self.setting("output") == "w+c")


@dataclass(frozen=True)
class _Round:
    model: Matrix
    tiles: TiledMatrix
    settings: Settings  # with its rate and its empty weight set
    workers: int
    threads: int
    spacing: int  # of the workers' keys: a task takes a key for each of its cores, and a worker needs them all
    folder: str
    keeps_tiles: bool  # from one pass to the next: small ones take longer to open than to train

    @property
    def groups(self) -> int:
        return self.tiles.row_groups

    def run(self, engine: Engine, steps: range) -> tuple[Matrix, np.ndarray]:
        """The model after these steps; and for each step, its summed cost and its number of cells."""
        length = self.groups // self.workers if self.workers > 1 else len(steps)
        *legs, last = (steps[start : start + length] for start in range(0, len(steps), length))
        if legs:
            gathers: list[Any] = [*(partial(self._pass_on, leg) for leg in legs), partial(self._save, last)]
            hops = [Hop(self.workers * self.spacing, gather) for gather in gathers]
            send = partial(self._send_stored, steps.start)
            results = engine.exchange(range(2 * self.groups), send, *hops)[:: self.spacing]
        else:
            results = engine.map_batches(partial(self._train_stored, last), range(self.workers))
        written = {number: url for blocks, _ in results for number, url in blocks.items()}
        model = Matrix(self.model.rows, self.model.width, tuple(written[number] for number in range(2 * self.groups)))
        return model, np.sum([costs for _, costs in results], axis=0)

    def _holder(self, step: int, number: int) -> int:
        """The worker that needs a block of the model in this step."""
        group, is_contexts = divmod(number, 2)
        return (group ^ step % self.groups if is_contexts else group) * self.workers // self.groups

    def _stored(self, number: int) -> Block:
        return {"number": np.array([number]), "rows": self.model.block(number)}

    def _send_stored(self, step: int, number: int) -> list[tuple[int, Block]]:
        return [(self._holder(step, number) * self.spacing, self._stored(number))]

    def _train_stored(self, steps: range, workers: list[int]) -> list[_Saved | None]:
        def blocks(worker: int) -> list[Block]:
            numbers = [number for number in range(2 * self.groups) if self._holder(steps.start, number) == worker]
            return in_threads(self._stored, numbers, self.threads)

        return [self._save(steps, worker, blocks(worker)) for worker in workers]

    def _pass_on(self, steps: range, key: int, blocks: list[Block]) -> Iterator[tuple[int, Block]]:
        if blocks:
            held, costs = self._train_leg(steps, blocks)
            yield key, {"costs": costs}
            for number in list(held):
                block = {"number": np.array([number]), "rows": self._joined(held.pop(number))}
                yield self._holder(steps.stop, number) * self.spacing, block

    def _save(self, steps: range, _: int, blocks: list[Block]) -> _Saved | None:
        if not blocks:
            return None
        held, costs = self._train_leg(steps, blocks)
        urls = in_threads(lambda at: write_block(self.folder, at, self._joined(held[at])), held, self.threads)
        return dict(zip(held, urls, strict=True)), costs

    def _train_leg(self, steps: range, blocks: list[Block]) -> tuple[dict[int, Rows], np.ndarray]:
        """The trained blocks by number, and the worker's costs so far. Empties `blocks`, so that they are freed."""
        costs = [block["costs"] for block in blocks if "costs" in block]
        arrived = {int(block["number"][0]): block["rows"] for block in blocks if "rows" in block}
        blocks.clear()
        numbers = sorted(arrived)
        own = [number // 2 for number in numbers if number % 2 == 0]
        read = cache(self.tiles.tile) if self.keeps_tiles else self.tiles.tile
        order = ((step, group) for step in steps for group in own)
        tiles = files.fetch_each(lambda at: (*at, read(at[1], at[1] ^ at[0] % self.groups)), order, self.tiles.folder)
        with ThreadPoolExecutor(self.threads) as pool:
            each: Any = pool.map if self.threads > 1 else map
            held = dict(zip(numbers, each(lambda number: self._split(arrived.pop(number)), numbers), strict=True))
            for _ in steps:
                ranges = even_ranges(len(own), min(len(own), 3 * self.threads))
                batches = (list(itertools.islice(tiles, stop - start)) for start, stop in ranges)
                costs.append(np.sum(list(each(partial(self._train_tiles, held), batches)), axis=0))
        return held, np.vstack(costs)

    def _train_tiles(self, held: dict[int, Rows], tiles: list[tuple[int, int, np.ndarray]]) -> tuple[float, int]:
        settings, seed, cost = self.settings, stream(self.settings.seed, 1), 0.0
        for step, group, cells in tiles:
            rows = *held[2 * group], *held[2 * (group ^ step % self.groups) + 1]
            shared = *rows, settings.dim, settings.rate, math.log(settings.x_max)
            cost += train_tile(cells, *shared, settings.alpha, settings.decay, 1.0, False)
            if settings.empty_weight:
                empty = draw_empty_cells(cells, math.log(EMPTY_CEILING), seed, step * self.groups + group)
                train_tile(empty, *shared, 0.0, settings.decay, settings.empty_weight, True)
        return cost, sum(len(cells) for *_, cells in tiles)

    def _split(self, block: np.ndarray) -> Rows:
        vectors = aligned_rows(len(block), self.settings.dim)
        vectors[:, : self.settings.dim] = block[:, :-EXTRAS]
        return vectors, block[:, -EXTRAS:].copy()

    def _joined(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows[0][:, : self.settings.dim], rows[1]])


def _read_logs(url: str) -> Cells:
    cells = read_cells(url)
    return cells._replace(values=np.log(cells.values, dtype=np.float32))


def _first_rows(vocabulary: Vocabulary, settings: Settings, origin: Origin | None, ids: np.ndarray) -> np.ndarray:
    rows = np.empty((len(ids), settings.dim + EXTRAS), np.float32)
    fill_uniform(rows, ids, 0.5 / settings.dim, stream(settings.seed))
    rows[:, -1] = 0
    if origin:
        earlier = origin.ids_at(vocabulary, ids // 2)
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
