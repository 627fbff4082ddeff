"""Moves values between Arrow, NumPy and Python.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas, which takes longer than a whole query.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Words = Iterable[str] | pa.Array | pa.ChunkedArray


def to_numpy(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers without nulls, as a read-only array."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    numbers = np.from_dlpack(values)
    numbers.flags.writeable = False  # versions differ in this, and Numba would compile a kernel for each
    return numbers


def to_arrow(values: np.ndarray) -> pa.Array:
    flat = np.ascontiguousarray(values).ravel()
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(flat)])


def take(values: pa.Array, indices: np.ndarray) -> pa.Array:
    return values.take(to_arrow(np.asarray(indices, np.int64)))


def bytes_and_offsets(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The buffers of a large_string or large_binary array. The offsets need not start at 0."""
    _, offsets, letters = strings.buffers()
    first = strings.offset
    return np.frombuffer(letters or b"", np.uint8), np.frombuffer(offsets, np.int64)[first : first + len(strings) + 1]


def index_in(words: pa.Array, known: pa.Array) -> np.ndarray:
    """The int32 place where each word first stands in `known`, or -1. Hashes the words instead if they are few."""
    if 4 * len(words) > len(known):
        places = pc.index_in(words, value_set=known)
        return to_numpy(pc.coalesce(places, to_arrow(np.array([-1], np.int32))[0])).copy()
    encoded = words.dictionary_encode(null_encoding="encode")
    matches = pc.index_in(known, value_set=encoded.dictionary)
    codes, first = np.unique(to_numpy(matches.drop_null()), return_index=True)
    found = np.full(len(encoded.dictionary), -1, np.int32)
    found[codes] = true_at(matches.is_valid())[first]
    return found[to_numpy(encoded.indices)]


def strings_at(content: bytes, offsets: np.ndarray, validity: pa.Buffer | None = None) -> pa.Array:
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def utf8_strings(values: Sequence[bytes], validity: pa.Buffer | None = None) -> pa.Array:
    return strings_at(b"".join(values), offsets_of(values), validity)


def booleans(mask: np.ndarray) -> pa.Array:
    return to_arrow(mask.astype(np.uint8)).cast(pa.bool_())


def bitmap(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def offsets_of(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(itertools.accumulate(map(len, values), initial=0), np.int64, len(values) + 1)


def strings(words: Words) -> pa.LargeStringArray:
    if isinstance(words, pa.ChunkedArray):
        return words.cast(pa.large_string()).combine_chunks()
    if isinstance(words, pa.Array):
        return words.cast(pa.large_string())
    return utf8_strings([word.encode(errors="replace") for word in ([words] if isinstance(words, str) else words)])


def true_at(mask: pa.Array) -> np.ndarray:
    return to_numpy(pc.indices_nonzero(mask)).astype(np.int64)
