"""The three operations that steps see: `map`, `exchange` and `reduce`. An engine decides where their tasks run."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spark_embed.base.parallel import in_threads, streamed

# NumPy or Arrow arrays by name. A block holds many words or pairs: an exchange pays for each block, not for its size.
Block = dict[str, Any]
type Emit[Item] = Callable[[Item], Iterable[tuple[int, Block]]]
# A block on its way: its key, then its sender and its place among that sender's blocks, which fix its order.
Parcel = tuple[int, tuple[int, int, Block | None]]

FAN_IN = 16


class Hop(NamedTuple):
    """One meeting in an exchange. `gather(key, blocks)` is called once for each key below `keys`, even without blocks.

    In all hops but the last it emits (key, block) for the next hop. In the last it returns a small result.
    """

    keys: int
    gather: Callable[[int, list[Block]], Any]


class Engine(ABC):
    """Runs plain functions as tasks. A task may run twice, so what it emits must be the same each time."""

    task_bytes = 1 << 30  # an exchange of this size fits one task
    start_seconds = 0.0
    conf: dict[str, str]
    task_cores: int
    local_slots: int | None  # tasks that run at once on this machine; a cluster may grow or shrink, and has None

    @property
    def executors(self) -> int:
        return 1

    @property
    def width(self) -> int:
        """Into how many pieces a stage should be cut to use all cores."""
        return max(2, self.threads_per_worker(1), self.executors * self.task_cores)

    def threads_per_worker(self, workers: int) -> int:
        return self.task_cores * max(1, (self.local_slots or 0) // workers)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item. A task with several cores takes that many items at once, if no executor idles."""
        items = list(items)
        return self._dealt(partial(in_threads, function, threads=self.task_cores), items, self._tasks(len(items)))

    def map_batches[Item, Result](
        self, function: Callable[[list[Item]], list[Result]], items: Iterable[Item]
    ) -> list[Result]:
        """One task per item, but on one machine one per slot, so that its items can share their set-up."""
        items = list(items)
        return self._dealt(function, items, min(len(items), self.local_slots or len(items)))

    def once[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.map(lambda _: function(*arguments), [None])[0]

    def exchange[Item](self, items: Iterable[Item], emit: Emit[Item], *hops: Hop, size: float = np.inf) -> list[Any]:
        """Each item emits (key, block), and each key's blocks meet in one task. Returns the last hop's results by key.

        Blocks arrive read-only, in the order of their senders. `size` bounds the bytes of all blocks of one hop: if
        they fit one task, that task does everything on its threads, and nothing is shuffled.
        """
        numbered = list(enumerate(items))
        if size <= self.task_bytes or not numbered:
            return self.once(exchange_in_memory, numbered, emit, hops, self.threads_per_worker(1))
        tasks = self._tasks(len(numbered))
        return self._shuffle([numbered[task::tasks] for task in range(tasks)], emit, hops)

    def reduce[Item](
        self,
        function: Callable[[Item], Block],
        items: Iterable[Item],
        combine: Callable[[list[Block]], Block],
        size: float = np.inf,
        finish: Callable[[Block], Any] = lambda block: block,
    ) -> Any:
        """The items' blocks, combined in tasks as a tree. Only what `finish` makes of the last comes to the driver."""
        numbered = list(enumerate(items))
        hops, keys = [], len(numbered)
        while (keys := -(-keys // FAN_IN)) > 1:
            hops.append(Hop(keys, lambda key, blocks: [(key // FAN_IN, combine(blocks))]))
        last = Hop(1, lambda _, blocks: finish(combine(blocks)))
        return self.exchange(numbered, lambda each: [(each[0] // FAN_IN, function(each[1]))], *hops, last, size=size)[0]

    def _tasks(self, items: int) -> int:
        tasks = max(-(-items // self.task_cores), self.executors)
        return min(tasks, 4 * self.local_slots if self.local_slots else tasks, items)

    def _dealt[Item, Result](
        self, function: Callable[[list[Item]], list[Result]], items: list[Item], tasks: int
    ) -> list[Result]:
        answers = self._run(function, [items[task::tasks] for task in range(tasks)]) if items else []
        return [answers[index % tasks][index // tasks] for index in range(len(items))]

    @abstractmethod
    def _run[Item, Result](self, function: Callable[[Item], Result], groups: list[Item]) -> list[Result]:
        """One task for each group."""

    @abstractmethod
    def _shuffle[Item](self, groups: list[list[tuple[int, Item]]], emit: Emit[Item], hops: Sequence[Hop]) -> list[Any]:
        """An exchange with one sending task for each group of numbered items."""

    @abstractmethod
    def map_partitions[Result](self, function: Callable[[Iterator[Any]], Result], frame: Any) -> list[Result]:
        """`function` of the Arrow batches of each partition of a DataFrame."""

    @property
    @abstractmethod
    def session(self) -> Any:
        """A SparkSession, for DataFrames and the catalog."""

    @property
    def is_running(self) -> bool:
        """Whether Spark has started, so that using `session` costs little."""
        return False

    def apply_storage_settings(self, urls: Iterable[str]) -> None:  # noqa: B027 (only Spark has any)
        """Makes our own clients follow the engine's settings for these locations."""

    def close(self) -> None:  # noqa: B027 (only Spark has anything to stop)
        """Ends what the engine started."""


def exchange_in_memory[Item](
    numbered: list[tuple[int, Item]], emit: Emit[Item], hops: Sequence[Hop], threads: int
) -> list:
    results: Iterable[tuple[int, Any]] = emitted(emit, threads, numbered)
    for hop in hops:
        by_key = defaultdict(list)
        for parcel in parcels(hop.keys, results):
            by_key[parcel[0]].append(parcel[1])
        results = gathered(hop, hop is hops[-1], threads, [(key, by_key.pop(key, [])) for key in range(hop.keys)])
    return [result for _, result in results]


def emitted[Item](emit: Emit[Item], threads: int, numbered: Iterable[tuple[int, Item]]) -> Iterator[tuple[int, Any]]:
    """Each sender's number, with all that it emits. A block is not kept once it has been taken."""
    collect = iter if threads == 1 else _finished
    return streamed(lambda each: (each[0], collect(emit(each[1]))), numbered, threads)


def _finished[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Makes them all now, on this thread, and lets go of each as it is taken."""
    left = deque(items)
    return (left.popleft() for _ in range(len(left)))


def parcels(keys: int, senders: Iterable[tuple[int, Any]]) -> Iterator[Parcel]:
    for sender, blocks in senders:
        if sender == 0:  # so that a key without blocks is gathered too
            yield from ((key, (-1, 0, None)) for key in range(keys))
        for place, (key, block) in enumerate(blocks):
            if not 0 <= key < keys:
                raise IndexError(f"the key {key} is not below {keys}")
            yield int(key), (sender, place, block)


def gathered(hop: Hop, is_last: bool, threads: int, keyed: Iterable[tuple[int, list]]) -> Iterator[tuple[int, Any]]:
    """Each key, with the result of its parcels or else with all that they make it emit."""

    def gather(each: tuple[int, list]) -> tuple[int, Any]:
        key, arrived = each
        blocks = [_read_only(block) for *_, block in sorted(arrived, key=lambda at: at[:2]) if block is not None]
        arrived.clear()  # the blocks are freed with their key, not with the task
        result = hop.gather(key, blocks)
        return key, result if is_last else _finished(result)

    return streamed(gather, keyed, threads)


def _read_only(block: Block) -> Block:
    """As arrays from a file are, so that a kernel sees one type wherever they come from."""

    def frozen(values: Any) -> Any:
        if isinstance(values, np.ndarray):
            values = np.ascontiguousarray(values).view()
            values.flags.writeable = False
        return values

    return {name: frozen(values) for name, values in block.items()}
