"""The engine without a JVM: for work that has no tasks to share out, such as an import, and for tests."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from spark_embed.engine.operations import Emit, Engine, Hop, exchange_in_memory
from spark_embed.engine.session import local_session
from spark_embed.engine.tasks import one_blas_thread
lazy from spark_embed.engine.spark import SparkEngine


class InProcessEngine(Engine):
    """Runs one task after another, each on `task_cores` threads."""

    def __init__(self, task_cores: int = 1) -> None:
        self.conf, self.task_cores, self.local_slots = {}, task_cores, 1

    @property
    def session(self) -> Any:
        return local_session()

    def _run[Item, Result](self, function: Callable[[Item], Result], groups: list[Item]) -> list[Result]:
        with one_blas_thread():  # as in Spark's tasks, so that sums come out the same
            return list(map(function, groups))

    def _shuffle[Item](self, groups: list[list[tuple[int, Item]]], emit: Emit[Item], hops: Sequence[Hop]) -> list[Any]:
        return self.once(exchange_in_memory, [each for group in groups for each in group], emit, hops, self.task_cores)

    def map_partitions[Result](self, function: Callable[[Iterator[Any]], Result], frame: Any) -> list[Result]:
        return SparkEngine(frame.sparkSession).map_partitions(function, frame)
