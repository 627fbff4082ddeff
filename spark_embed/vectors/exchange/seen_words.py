"""Remembers which words a file has had, in 12 bytes a word."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_128_digest

DIGEST = np.dtype("S12")  # that two of a billion words share 96 bits has a chance below 1e-11


class SeenWords:
    """Sorted runs of digests. Each is over twice as long as the next, so there are few to search."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, words: Sequence[bytes]) -> np.ndarray:
        """The places, ascending, at which a word stands for the first time."""
        digests, places = np.unique(np.array(list(map(xxh3_128_digest, words)), DIGEST), return_index=True)
        for run in self._runs:
            is_new = run.take(np.searchsorted(run, digests), mode="clip") != digests
            digests, places = digests[is_new], places[is_new]
        while self._runs and len(self._runs[-1]) <= 2 * len(digests):
            digests = np.concatenate([self._runs.pop(), digests])
            digests.sort(kind="stable")  # merges the two runs in one pass
        if len(digests):
            self._runs.append(digests)
        return np.sort(places)
