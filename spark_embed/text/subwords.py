"""Character n-grams and their hash buckets, as the official fastText defines them."""

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import bytes_and_offsets

FNV_START, FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)
WORDS_PER_BLOCK = 1 << 13  # keeps the working arrays in cache


def ngram_buckets(words: pa.Array, shortest: int, longest: int, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """(offsets, ids): `ids[offsets[i] : offsets[i + 1]]` are the buckets of the n-grams of `<words[i]>`.

    They come by start and then by length. A bracket alone is none.
    """
    sizes, ids = [np.zeros(1, np.int64)], [np.empty(0, np.int32)]
    for start in range(0, len(words), WORDS_PER_BLOCK):
        per_word, hashes = _hashes(*_bracketed(words[start : start + WORDS_PER_BLOCK]), shortest, longest)
        sizes.append(per_word)
        ids.append((hashes % np.uint32(buckets)).astype(np.int32))
    return np.cumsum(np.concatenate(sizes)), np.concatenate(ids)


def _bracketed(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of every `<word>`, end to end, and the offsets of the words in them."""
    words = (words.combine_chunks() if isinstance(words, pa.ChunkedArray) else words).cast(pa.large_string())
    text, offsets = bytes_and_offsets(words)
    text, offsets = text[offsets[0] : offsets[-1]], offsets - offsets[0]
    brackets = np.tile(np.frombuffer(b"<>", np.uint8), len(words))
    return np.insert(text, np.repeat(offsets, 2)[1:-1], brackets), offsets + 2 * np.arange(len(offsets))


def _hashes(text: np.ndarray, offsets: np.ndarray, shortest: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The number of n-grams of each word, and their hashes. All n-grams grow together, a character at a time."""
    starts = np.flatnonzero(text & 0xC0 != 0x80)
    widths = np.diff(starts, append=len(text))
    bounds = np.searchsorted(starts, offsets)
    remaining = np.repeat(bounds[1:], np.diff(bounds)) - np.arange(len(starts))
    lengths = np.arange(shortest, min(longest, int(remaining.max())) + 1)

    signed = text.view(np.int8).astype(np.uint32)  # fastText's FNV-1a sign-extends each byte
    first_bytes = signed[starts]
    wide = np.flatnonzero(widths > 1)
    state = np.full(len(starts), FNV_START)
    hashes = np.empty((len(starts), len(lengths)), np.uint32)
    for step in range(lengths.max(initial=0)):
        growing = state[: len(state) - step]
        growing ^= first_bytes[step:]
        growing *= FNV_PRIME
        longer = wide[wide >= step]
        for byte in range(1, widths.max()):
            longer = longer[widths[longer] > byte]
            state[longer - step] = (state[longer - step] ^ signed[starts[longer] + byte]) * FNV_PRIME
        if step + 1 >= shortest:
            hashes[:, step + 1 - shortest] = state

    fits = remaining[:, None] >= lengths
    if shortest == 1:
        fits[bounds[:-1], 0] = fits[bounds[1:] - 1, 0] = False
    return np.add.reduceat(fits.sum(axis=1), bounds[:-1]), hashes[fits]
