"""The rate of a word2vec run, and its rounds."""

from collections.abc import Iterator

TOKENS_PER_WORKER = 4_000_000
# Loading and saving one value of the model takes about as long as training this many tokens on one thread.
TOKENS_PER_VALUE = 0.01
SHORTEST_ROUND = 20_000
FIRST_ROUND_TOKENS, FIRST_ROUND_SHARE = 4_000_000, 1 / 8  # of an epoch
LONG_RUN_TOKENS = 100_000_000


def default_rate(usual: float, lowest: float, tokens: int) -> float:
    """`tokens` counts all epochs. A long run has steps to spare, and shorter ones leave less noise in the vectors."""
    return max(lowest, usual * min(1, LONG_RUN_TOKENS / tokens) ** 0.3)


def round_ends(
    size: int, epochs: int, workers: int, threads: int, model_values: int, most: int | None, fewest: int = 3
) -> list[int]:
    """Where each round ends in the `epochs * size` tokens. `most` limits the tokens per worker.

    `fewest` is the method's number of rounds per epoch for two workers.

    The first round is for one worker alone: a random model grows its first structure by compounding, which a sum of
    changes cannot do.
    """
    # Moving the model should take a fiftieth of a round.
    balanced = int(50 * TOKENS_PER_VALUE * model_values) * threads
    total = size * epochs
    if workers == 1:  # nothing to merge: a round is only a checkpoint
        return list(_even(0, total, most or max(4 * TOKENS_PER_WORKER * threads, balanced)))
    per_epoch = _rounds_per_epoch(workers, size, epochs, fewest)
    longest = min(-(-size // per_epoch), workers * (most or max(TOKENS_PER_WORKER, balanced)))
    ends = [max(1, min(int(size * FIRST_ROUND_SHARE), most or FIRST_ROUND_TOKENS))]
    growth = 4 if per_epoch == 1 else 2
    while growth * ends[-1] < longest:  # a young model changes fastest
        ends.append(growth * ends[-1])
    return [*ends, *_even(ends[-1], total, longest)]


def _rounds_per_epoch(workers: int, size: int, epochs: int, fewest: int) -> int:
    """More workers see less of the round each, and so must meet more often. Many epochs make up for it."""
    usual = fewest if workers == 2 else 6 if workers <= 4 else 12 if workers <= 16 else 16 if workers <= 64 else 24
    if size > usual * workers * TOKENS_PER_WORKER:  # on a large corpus, moving the model is what takes the time
        usual = min(usual, 4 if usual > 3 else -(-5 // epochs))
    return min(usual, max(2, min(5 * usual // epochs, size // SHORTEST_ROUND)))


def _even(start: int, stop: int, longest: int) -> Iterator[int]:
    rounds = -(-(stop - start) // longest)
    return (start + (stop - start) * (number + 1) // rounds for number in range(rounds))
