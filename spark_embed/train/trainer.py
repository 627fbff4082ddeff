"""What a method must provide. `rounds.py` runs it, checkpoints it and publishes its vectors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import take
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.base.settings import Settings
from spark_embed.engine.executors import worker_bytes
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.train.finishing import Finish
from spark_embed.vectors.word_vectors import WordVectors

WORDS_AT_ONCE = 1 << 20
SAMPLED_ROWS = 100_000
# Training on the changes alone loses about as many thousandths of quality as the text has changed in hundredths.
LARGEST_BACKLOG = 0.06
COPIES_WHILE_FILLING = 4  # of first rows: they are made, looked up, and cut into blocks

# The vectors of each range (start, stop) of words, before they are finished. It runs in a task.
VectorRows = Callable[[Sequence[tuple[int, int]]], Iterator[np.ndarray]]
Fill = Callable[[np.ndarray], np.ndarray]


class Plan(msgspec.Struct, frozen=True):
    """What a method decides before training, and carries from round to round."""

    work: int  # the number of units in all rounds


class Checkpoint[OwnPlan: Plan](msgspec.Struct, frozen=True, kw_only=True):
    """All that the next round needs."""

    workers: int
    model: Matrix
    data: str  # the folder of what was prepared for training
    plan: OwnPlan
    rounds_done: int = 0
    progress: float = 0.0  # 1 when training is over
    losses: tuple[tuple[int, float, float], ...] = ()  # (round, epoch, loss)

    @property
    def loss(self) -> float:
        return self.losses[-1][2]

    def after_round(self, model: Matrix, progress: float, losses: Sequence[tuple[float, float]], **plan: Any) -> Self:
        """`losses` are (epoch, loss) at the round's end, and along the way if it is long."""
        number = self.rounds_done + 1
        curve = (*self.losses, *((number, float(epoch), float(loss)) for epoch, loss in losses))
        return msgspec.structs.replace(
            self,
            model=model,
            plan=msgspec.structs.replace(self.plan, **plan),
            rounds_done=number,
            progress=progress,
            losses=curve,
        )


@dataclass(frozen=True)
class Origin:
    """Earlier vectors that training starts from. With a `model`, they are this model's own: the run is a refresh."""

    root: str
    artifact: VectorsArtifact
    model: Matrix | None = None
    new_shards: frozenset[str] = frozenset()  # those that a refresh adds,
    new_fraction: float = 1.0  # and how much of all tokens they hold
    backlog: float = 0.0  # how much has come or gone since all the text was last trained on, these shards included
    refreshed: float = 0.0  # the same, since it was last trained anew

    @property
    def is_behind(self) -> bool:
        """Whether this refresh must train on all the text again."""
        return self.backlog >= LARGEST_BACKLOG

    @property
    def folder(self) -> str:
        return f"{self.root}/{self.artifact.folder}"

    def ids_of(self, words: pa.Array) -> np.ndarray:
        """Each word's id in the origin, or -1. A pretrained `Paris` will do for `paris`, if there is no such word."""
        earlier = self.vectors()
        return earlier.ids(words) if self.model else earlier.closest_ids(words)

    def ids_at(self, vocabulary: Vocabulary, ids: np.ndarray) -> np.ndarray:
        """Likewise for some ids of a vocabulary, which is read a range at a time."""
        found = np.empty(len(ids), np.int64)
        for start, stop in word_ranges(vocabulary):
            inside = np.flatnonzero((ids >= start) & (ids < stop))
            found[inside] = self.ids_of(take(vocabulary.words(start, stop), ids[inside] - start))
        return found

    def vectors(self) -> WordVectors:
        return WordVectors.stored(self.root, self.artifact)

    @cached_property
    def scale(self) -> np.float32:
        """The factor that brings foreign vectors within the lengths that training gives."""
        sample = self.vectors().rows(np.arange(0, self.artifact.words, 1 + self.artifact.words // SAMPLED_ROWS))
        usual = max(float(np.median(np.linalg.norm(sample, axis=1))), 1e-30)
        return np.float32(np.clip(usual, 1, 5) / usual)

    def starting_rows(self, ids: np.ndarray) -> np.ndarray:
        return self.vectors().rows(ids) * self.scale


class Trainer[OwnPlan: Plan](ABC):
    """A method's work on the driver, which only plans: tasks do all the rest."""

    uses: ClassVar[Sequence[str]]  # the settings that change its vectors
    when_unset: ClassVar[dict[str, Any]] = {}
    unit: ClassVar[str]  # what its speed is counted in
    plan_type: type[OwnPlan]
    evening: float | None = None  # the exponent of `Finish.evening`: 0 only centres, and None not even that
    most_refreshed: ClassVar[float] = math.inf  # past this much change, a refresh that is behind trains anew
    fine_tunes: ClassVar[bool] = True  # whether training can begin at pretrained vectors

    def __init__(self, job: Job, model: str) -> None:
        self.job, self.settings, self.engine = job, job.settings, job.engine
        self.model = model  # the name in its tables' names
        self.source = job.step.needs[0]  # the table that it trains from
        self.vocabulary = Vocabulary.of(job.made)

    @staticmethod
    @abstractmethod
    def trains_from(settings: Settings) -> str:
        """The step whose table it reads."""

    def default_workers(self) -> int:
        return max(1, min(self.engine.executors, self.useful_workers()))

    @abstractmethod
    def useful_workers(self) -> int:
        """How many workers a job of this size keeps busy."""

    def worker_bytes(self, workers: int) -> int:
        """How much of the model one worker may hold."""
        return worker_bytes(self.engine, self.job.options.worker_memory, workers)

    @abstractmethod
    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[OwnPlan]:
        """Lays out the data and the first model."""

    @abstractmethod
    def run_round(self, checkpoint: Checkpoint[OwnPlan], folder: str) -> Checkpoint[OwnPlan]:
        """Trains one round, writing under `folder`."""

    @abstractmethod
    def vector_rows(self, checkpoint: Checkpoint[OwnPlan]) -> VectorRows: ...

    def write_other_tables(
        self, checkpoint: Checkpoint[OwnPlan], finish: Finish, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        """Writes what the method publishes beside its vectors, and adds that to the artifact."""
        return artifact

    def setting(self, name: str) -> Any:
        value = getattr(self.settings, name)
        return self.when_unset[name] if value is None else value

    def threads(self, workers: int) -> int:
        return self.job.options.threads or self.engine.threads_per_worker(workers)

    def first_model(self, rows: int, width: int, blocks: int, workers: int, fill: Fill) -> Matrix:
        """A matrix whose rows `fill` makes from their ids: in few calls, since each may read a whole model."""
        threads = self.threads(workers)
        turns = math.ceil(COPIES_WHILE_FILLING * 4 * rows * width / workers / self.worker_bytes(workers))
        write = partial(_write_first_blocks, self.job.scratch("round-0"), rows, blocks, fill)
        spans = even_ranges(blocks, min(workers * threads * turns, blocks))
        batches = [spans[start : start + threads] for start in range(0, len(spans), threads)]
        written = self.engine.map_batches(lambda some: [in_threads(write, each, threads) for each in some], batches)
        return Matrix(rows, width, tuple(url for batch in written for urls in batch for url in urls))

    def check_loss(self, loss: float, limit: float, rate: float) -> None:
        if not loss < limit:
            raise SparkEmbedError(f"{self.model} diverged at learning rate {rate:g} (loss {loss:.3g}); lower --rate")


def word_ranges(vocabulary: Vocabulary) -> Sequence[tuple[int, int]]:
    return even_ranges(vocabulary.size, math.ceil(vocabulary.size / WORDS_AT_ONCE))


def _write_first_blocks(folder: str, rows: int, blocks: int, fill: Fill, span: tuple[int, int]) -> list[str]:
    ids = [np.arange(number, rows, blocks) for number in range(*span)]
    filled = np.split(fill(np.concatenate(ids)), np.cumsum(list(map(len, ids)))[:-1])
    return list(map(partial(write_block, folder), range(*span), filled, strict=True))
