"""Cuts work into shares, and runs them on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor


def even_ranges(size: int, count: int) -> Sequence[tuple[int, int]]:
    return [(size * part // count, size * (part + 1) // count) for part in range(count)]


def grouped[Item](items: Iterable[Item], size: Callable[[Item], int], limit: float) -> list[list[Item]]:
    """Consecutive items in groups; a group is closed before it would pass `limit`."""
    groups: list[list[Item]] = []
    room = -1.0
    for item in items:
        if size(item) > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size(item)
    return groups


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def streamed[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, on threads, and only that many items ahead of the caller."""
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
