"""Private files of flat arrays, in numbered parts that can be read one at a time (Arrow IPC)."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.arrow import to_arrow, to_numpy

# Numbers are NumPy arrays; text is an Arrow array.
Part = dict[str, Any]


@contextlib.contextmanager
def parts_writer(url: str) -> Iterator[Callable[[Part], None]]:
    """Yields a function that appends a part. All parts of a file hold the same names and types."""
    with files.writing(url) as file, contextlib.ExitStack() as stack:
        writer = None

        def append(part: Part) -> None:
            nonlocal writer
            batch = pa.RecordBatch.from_arrays([_as_one_list(values) for values in part.values()], list(part))
            writer = writer or stack.enter_context(pa.ipc.new_file(file, batch.schema))
            writer.write_batch(batch)

        yield append


def write_parts(url: str, parts: Iterable[Part]) -> None:
    with parts_writer(url) as append:
        for part in parts:
            append(part)


def read_parts(url: str, indices: Iterable[int]) -> Iterator[Part]:
    """Some parts of a file. Their arrays are read-only."""
    with pa.memory_map(url) if files.is_local(url) else pa.PythonFile(files.FixedFile(url), "r") as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        for index in indices:
            batch = reader.get_batch(index)
            yield {
                name: to_numpy(column.values) if pa.types.is_primitive(column.type.value_type) else column.values
                for name, column in zip(batch.schema.names, batch.columns, strict=True)
            }


def read_part(url: str, index: int = 0) -> Part:
    (part,) = read_parts(url, [index])
    return part


def part_of_each(urls: Sequence[str], index: int = 0) -> Iterator[Part]:
    """The same part of several files."""
    return files.fetch_each(lambda url: read_part(url, index), urls, urls[0])


def _as_one_list(values: Any) -> pa.LargeListArray:
    flat = to_arrow(values) if isinstance(values, np.ndarray) else values
    return pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(flat)])), flat)
