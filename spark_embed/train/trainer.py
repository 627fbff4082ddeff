"""What a method must provide. `rounds.py` runs it, checkpoints it and publishes its vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
import numpy as np
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.vectors.word_vectors import WordVectors

# The vectors of each range (start, stop) of words. It runs in a worker's task, and may load as much as a round does.
VectorRows = Callable[[Sequence[tuple[int, int]]], Iterator[np.ndarray]]
Fill = Callable[[np.ndarray], np.ndarray]


class Plan(msgspec.Struct, frozen=True):
    """What a method decides before training, and carries from round to round."""

    work: int  # the number of units in all rounds


OwnPlan = TypeVar("OwnPlan", bound=Plan)


class Checkpoint(msgspec.Struct, Generic[OwnPlan], frozen=True, kw_only=True):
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

    @property
    def folder(self) -> str:
        return f"{self.root}/{self.artifact.folder}"

    def ids_of(self, vocabulary: Vocabulary, limit: int | None = None) -> np.ndarray:
        """Each word's id in the origin, or -1. A pretrained `Paris` will do for `paris`, if there is no such word."""
        words, earlier = vocabulary.words()[:limit], self.vectors()
        ids = index_in(words, earlier.words)
        if self.model or (ids >= 0).all():
            return ids
        return np.where(ids >= 0, ids, index_in(pc.utf8_lower(words), earlier.lower_words))

    def vectors(self) -> WordVectors:
        return WordVectors.stored(self.root, self.artifact)

    def starting_rows(self, ids: np.ndarray) -> np.ndarray:
        """Foreign vectors, brought within the lengths that training gives."""
        vectors = self.vectors()
        usual = max(float(np.median(vectors.norms)), 1e-30)
        return vectors.rows(ids) * np.float32(np.clip(usual, 1, 5) / usual)


class Trainer(ABC, Generic[OwnPlan]):
    """A method's work on the driver, which only plans: tasks do all the rest."""

    uses: ClassVar[Sequence[str]]  # the settings that change its vectors
    when_unset: ClassVar[dict[str, Any]] = {}
    unit: ClassVar[str]  # what its speed is counted in
    plan_type: type[OwnPlan]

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
        return self.engine.executors

    @abstractmethod
    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[OwnPlan]:
        """Lays out the data and the first model."""

    @abstractmethod
    def run_round(self, checkpoint: Checkpoint[OwnPlan], folder: str) -> Checkpoint[OwnPlan]:
        """Trains one round, writing under `folder`."""

    @abstractmethod
    def vector_rows(self, checkpoint: Checkpoint[OwnPlan]) -> VectorRows: ...

    def write_other_tables(
        self, checkpoint: Checkpoint[OwnPlan], rotation: np.ndarray | None, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        """Writes what the method publishes beside its vectors, and adds that to the artifact."""
        return artifact

    def setting(self, name: str) -> Any:
        value = getattr(self.settings, name)
        return self.when_unset[name] if value is None else value

    def threads(self, workers: int) -> int:
        return self.job.options.threads or self.engine.threads_per_worker(workers)

    def first_model(self, rows: int, width: int, blocks: int, workers: int, fill: Fill) -> Matrix:
        """A matrix whose rows `fill` makes from their ids: in one call per worker, since it may read a whole model."""
        write = partial(_write_first_blocks, self.job.scratch("round-0"), rows, blocks, fill)
        shares = self.engine.map_batches(write, even_ranges(blocks, min(max(workers, 2), blocks)))
        return Matrix(rows, width, tuple(url for share in shares for url in share))

    def check_loss(self, loss: float, limit: float, rate: float) -> None:
        if not loss < limit:
            raise SparkEmbedError(f"{self.model} diverged at learning rate {rate:g} (loss {loss:.3g}); lower --rate")


def rotated(vectors: np.ndarray, rotation: np.ndarray | None) -> np.ndarray:
    return vectors if rotation is None else vectors @ rotation


def _write_first_blocks(
    folder: str, rows: int, blocks: int, fill: Fill, shares: list[tuple[int, int]]
) -> list[list[str]]:
    def write(numbers: range) -> list[str]:
        ids = [np.arange(number, rows, blocks) for number in numbers]
        filled = np.split(fill(np.concatenate(ids)), np.cumsum(list(map(len, ids)))[:-1])
        return list(map(partial(write_block, folder), numbers, filled))

    return [write(range(*share)) for share in shares]
