"""Finds words in a list without reading the list: a sorted array of entries, each a word's hash and then its place."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import bytes_and_offsets, take, true_at

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # stored indexes depend on it
_PLACE = np.uint64(0xFFFFFFFF)


def index_of(words: pa.Array) -> np.ndarray:
    """A word with capitals has a second entry, under its lower case."""
    lower = pc.utf8_lower(words)
    cased = true_at(pc.not_equal(words, lower))
    hashes = np.concatenate([_hashes(words), _hashes(take(lower, cased))])
    return np.sort(hashes | np.concatenate([np.arange(len(words)), cased]).astype(np.uint64))


class Search:
    """Some words, ready to be looked for in one index after another."""

    def __init__(self, words: pa.Array, any_case: bool) -> None:
        self._words, self._any_case = pc.utf8_lower(words) if any_case else words, any_case
        hashes = _hashes(self._words)
        self._asked = np.argsort(hashes)  # ascending hashes walk through an index in order
        self._hashes = hashes[self._asked]

    def __len__(self) -> int:
        return len(self._asked)

    def candidates(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs with equal hashes: (which of the words, place in the list). Each word's places ascend."""
        starts = np.searchsorted(index, self._hashes)
        hits = np.flatnonzero(index.take(starts, mode="clip") & ~_PLACE == self._hashes)
        starts = starts[hits]
        sizes = np.searchsorted(index, self._hashes[hits] | _PLACE, side="right") - starts
        return np.repeat(self._asked[hits], sizes), (index[_runs(starts, sizes)] & _PLACE).astype(np.int64)

    def confirmed(self, which: np.ndarray, listed: pa.Array) -> np.ndarray:
        """The candidates whose word in the list is the one that was looked for."""
        return true_at(pc.equal(take(self._words, which), pc.utf8_lower(listed) if self._any_case else listed))

    def keep(self, is_wanted: np.ndarray) -> None:
        """Stops looking for the other words."""
        kept = is_wanted[self._asked]
        self._asked, self._hashes = self._asked[kept], self._hashes[kept]


def _hashes(words: pa.Array) -> np.ndarray:
    """A polynomial in each word's bytes, in the upper 32 bits. It needs neither Numba nor a loop over the words."""
    if not len(words):
        return np.empty(0, np.uint64)
    letters, offsets = bytes_and_offsets(words)
    sizes = np.diff(offsets)
    terms = np.cumprod(np.full(sizes.max(), _MULTIPLIER))[_runs(np.zeros_like(sizes), sizes)]
    terms *= letters[offsets[0] : offsets[-1]]
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms, out=terms)])
    return np.diff(sums[offsets - offsets[0]]) & ~_PLACE


def _runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The numbers from each start on, as many as its size."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
