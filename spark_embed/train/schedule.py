"""Cuts the word2vec epochs into rounds."""

from collections.abc import Iterator

FIRST_TOKENS_PER_WORKER = 250_000
TOKENS_PER_WORKER = 4_000_000
# Loading and saving one value of the model takes about as long as training this many tokens on one thread.
TOKENS_PER_VALUE = 0.01


def round_ends(size: int, epochs: int, workers: int, threads: int, model_values: int, most: int | None) -> list[int]:
    """Where each round ends in the `epochs * size` tokens. `most` limits the tokens per worker."""
    # Moving the model should take a fiftieth of a round.
    balanced = int(50 * TOKENS_PER_VALUE * model_values)
    if workers == 1:  # nothing to merge: a round is only a checkpoint
        rounds = -(-size * epochs // (most or threads * max(4 * TOKENS_PER_WORKER, balanced)))
        return [size * epochs * (number + 1) // rounds for number in range(rounds)]
    longest = min(-(-size // _rounds_per_epoch(workers)), workers * (most or max(TOKENS_PER_WORKER, balanced)))
    return list(_growing(size * epochs, longest, workers))


def _rounds_per_epoch(workers: int) -> int:
    import os

    if "RPE" in os.environ:
        return int(os.environ["RPE"])
    return 2 if workers == 2 else 4


def _growing(total: int, longest: int, workers: int) -> Iterator[int]:
    """Rounds start short and double, since at first the model changes fastest."""
    first = max(1, min(longest // 16, workers * FIRST_TOKENS_PER_WORKER))
    end = first
    while end < longest:
        yield end
        end *= 2
    rounds = -(-(total - longest) // longest)
    yield from (longest + (total - longest) * number // max(rounds, 1) for number in range(rounds + 1))
