"""Small Arrow operations. They avoid `pa.array` and `pa.scalar`, which import pandas and so double a query's time."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.arrow import to_numpy

Words: TypeAlias = Iterable[str] | pa.Array | pa.ChunkedArray


def strings(words: Words) -> pa.LargeStringArray:
    if isinstance(words, pa.ChunkedArray):
        return words.cast(pa.large_string()).combine_chunks()
    if isinstance(words, pa.Array):
        return words.cast(pa.large_string())
    encoded = [word.encode(errors="replace") for word in ([words] if isinstance(words, str) else words)]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def true_at(mask: pa.Array) -> np.ndarray:
    return to_numpy(pc.indices_nonzero(mask)).astype(np.int64)


def positions(wanted: pa.Array, words: pa.Array) -> np.ndarray:
    """Where each wanted word first stands in `words`, or -1. Hashes only the wanted words, which are often few."""
    encoded = wanted.dictionary_encode(null_encoding="encode")
    matches = pc.index_in(words, value_set=encoded.dictionary)
    codes, first = np.unique(to_numpy(matches.drop_null()), return_index=True)
    found = np.full(len(encoded.dictionary), -1, np.int64)
    found[codes] = true_at(matches.is_valid())[first]
    return found[to_numpy(encoded.indices)]
