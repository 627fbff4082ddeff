"""Chooses the window for an event log: how far apart two events still belong together, and whether order matters."""

from typing import NamedTuple

import numpy as np

from spark_embed.vectors.sequence_sample import SequenceSample

SAMPLED_EVENTS, SAMPLED_PAIRS = 1_000_000, 100_000
LONGEST_SEQUENCE = 1000  # so that a robot has no more say than a keen customer
DISTANCES = (2, 3, 5, 10, 20)
LEAST_LIFT = 0.25  # of that of the very next event
ERRORS = 3  # standard errors, beyond which a difference is no chance


class Window(NamedTuple):
    size: int
    is_ordered: bool


def choose_window(sample: SequenceSample) -> Window:
    """Takes adjacent pairs (a, b) from a fifth of the sequences, and asks the others how likely b is d steps after a.

    The lift is that chance less b's chance anywhere. In a basket it is the same at every distance, in both directions.
    """
    sample = sample.cut(LONGEST_SEQUENCE).at_most(SAMPLED_EVENTS)
    is_asked = np.random.default_rng(1).random(len(sample.sizes)) < 0.2
    pairs, ids = sample.only(is_asked).pairs(sample.words, SAMPLED_PAIRS), sample.only(~is_asked).ids
    if len(pairs) < 2 or not len(ids):
        return Window(DISTANCES[-1], False)
    items, lines = len(sample.words), np.cumsum(ids < 0)
    usual = np.bincount(ids[ids >= 0], minlength=items)[pairs[:, 1]] / np.count_nonzero(ids >= 0)
    asked = pairs[:, 0] * items + pairs[:, 1]

    def lifts(distance: int) -> np.ndarray:
        far = abs(distance)
        is_pair = (lines[far:] == lines[:-far]) & (ids[:-far] >= 0) & (ids[far:] != ids[:-far])
        firsts, seconds = (ids[:-far][is_pair], ids[far:][is_pair])[:: np.sign(distance)]
        seen, totals = np.sort(firsts.astype(np.int64) * items + seconds), np.bincount(firsts, minlength=items)
        found, total = np.searchsorted(seen, asked, "right") - np.searchsorted(seen, asked), totals[pairs[:, 0]]
        return np.where(total > 0, found / np.maximum(total, 1) - usual, 0)

    def is_clearly_positive(differences: np.ndarray) -> bool:
        return bool(differences.mean() > ERRORS * differences.std() / len(differences) ** 0.5)

    adjacent, size = lifts(1), 1
    for distance in DISTANCES:
        if is_clearly_positive(LEAST_LIFT * adjacent - lifts(distance)):
            break
        size = distance
    return Window(size, is_clearly_positive(0.9 * adjacent - lifts(-1)))
