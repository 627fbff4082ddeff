"""The rate of a word2vec run, its rounds, and their shares. docs/merge.md gives the reasons."""

import itertools
import math
from typing import NamedTuple

from spark_embed.base.parallel import even_ranges

FEWEST_ROUNDS = 4  # per epoch, wherever shares are merged
FIRST_ROUND_TOKENS = 4_000_000
# A thread trains for some 20 seconds between checkpoints, or for 50 times as long as saving the model takes.
CHECKPOINT_TOKENS, CHECKPOINT_TOKENS_PER_VALUE = 100_000_000, 0.5
FEWEST_LINES = 64  # in a share: with fewer, a word's negatives would often come from its own line
LONG_RUN_TOKENS = 100_000_000


class Share(NamedTuple):
    """A range of the packed text. It begins in the first epoch, so that later ones find its working set again."""

    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"share-{self.start}-{self.stop}"


class Round(NamedTuple):
    """A range of the tokens of all epochs, in equal shares."""

    start: int
    stop: int
    shares: int

    def ranges(self) -> list[tuple[int, int]]:
        return [
            (self.start + start, self.start + stop) for start, stop in even_ranges(self.stop - self.start, self.shares)
        ]

    def in_text(self, size: int) -> list[Share]:
        """Its shares, in a packed text of this size."""
        return [Share(start % size, start % size + min(stop - start, size)) for start, stop in self.ranges()]


def default_rate(usual: float, lowest: float, tokens: int) -> float:
    """`tokens` counts all epochs. A long run has steps to spare, and shorter ones leave less noise in the vectors."""
    return max(lowest, usual * min(1, LONG_RUN_TOKENS / tokens) ** 0.3)


def checkpoint_tokens(model_values: int, threads: int) -> int:
    return int(threads * max(CHECKPOINT_TOKENS, CHECKPOINT_TOKENS_PER_VALUE * model_values))


def rounds_per_epoch(shares: int) -> int:
    """The more shares a round has, the less of it each one sees, and the sooner they must meet."""
    return max(FEWEST_ROUNDS, round(2 * math.log2(shares)) - 4)


def busy_workers(workers: int, lines: int) -> int:
    """As many of the workers as an epoch has lines for."""
    while workers > 1 and workers * rounds_per_epoch(workers) * FEWEST_LINES > lines:
        workers -= 1
    return workers


def plan_rounds(size: int, epochs: int, workers: int, most: int, longest: float, is_young: bool = True) -> list[Round]:
    """A worker trains at most `most` tokens in a round, in shares of at most `longest`. An epoch has `size` tokens."""
    if workers == 1 and longest * FEWEST_ROUNDS >= size:  # nothing to merge: a round is only a checkpoint
        length = int(min(most, longest))
        if length >= size:
            ends = [size * stop for _, stop in even_ranges(epochs, -(-epochs // (length // size)))]
        else:
            ends = _epochs_in_rounds(size, epochs, -(-size // length))
        return [Round(start, stop, 1) for start, stop in itertools.pairwise([0, *ends])]

    per_epoch = rounds_per_epoch(max(workers, math.ceil(size / FEWEST_ROUNDS / longest)))
    ends = _epochs_in_rounds(size, epochs, min(size, max(per_epoch, -(-size // (workers * most)))))
    usual, rounds = ends[0], []
    if is_young:
        # It changes fastest, and by compounding, which a sum of deltas cannot do. So the first round is one share,
        # and the rounds double from there.
        doublings = math.ceil(math.log2(usual / min(FIRST_ROUND_TOKENS, size / 8, most, longest)))
        ends = sorted({usual >> times for times in range(1, doublings + 1)} - {0}) + ends
        rounds.append(Round(0, ends[0], 1))
    for start, stop in itertools.pairwise(ends if is_young else [0, *ends]):
        busy = min(workers, max(1, 2 * workers * (stop - start) // usual), stop - start)
        rounds.append(Round(start, stop, min(busy * max(1, math.ceil((stop - start) / longest / busy)), stop - start)))
    return rounds


def _epochs_in_rounds(size: int, epochs: int, per_epoch: int) -> list[int]:
    return [epoch * size + stop for epoch in range(epochs) for _, stop in even_ranges(size, per_epoch)]
