"""Conversions between Arrow and NumPy. Arrow's own import pandas, which costs a new process a quarter of a second."""

import numpy as np
import pyarrow as pa


def to_numpy(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers without nulls, as a read-only array."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return np.asarray(values.to_tensor()) if len(values) else np.empty(0, values.type.to_pandas_dtype())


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
    """The int32 place of each word in `known`, or -1."""
    import pyarrow.compute as pc

    return to_numpy(pc.coalesce(pc.index_in(words, value_set=known), to_arrow(np.array([-1], np.int32))[0]))
