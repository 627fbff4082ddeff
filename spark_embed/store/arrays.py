"""Private files of flat arrays, in numbered parts that can be read one at a time (Arrow IPC). Each has a checksum."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from spark_embed.base import files
from spark_embed.base.arrow import bytes_and_offsets, to_arrow, to_numpy
from spark_embed.store.damage import noticing_damage

# Numbers are NumPy arrays; text is an Arrow array.
Part = dict[str, Any]
_CHECKSUM = "checksum"  # one more array in each part; format 1 has none


@contextlib.contextmanager
def parts_writer(url: str) -> Iterator[Callable[[Part], None]]:
    """Yields a function that appends a part. All parts of a file hold the same names and types."""
    with files.writing(url) as file, contextlib.ExitStack() as stack:
        writer = None

        def append(part: Part) -> None:
            nonlocal writer
            part = {name: np.ravel(each) if isinstance(each, np.ndarray) else each for name, each in part.items()}
            part[_CHECKSUM] = np.array([_checksum(part)], np.uint64)
            batch = pa.RecordBatch.from_arrays([_as_one_list(values) for values in part.values()], list(part))
            writer = writer or stack.enter_context(pa.ipc.new_file(file, batch.schema))
            writer.write_batch(batch)

        yield append


def write_parts(url: str, parts: Iterable[Part]) -> None:
    with parts_writer(url) as append:
        for part in parts:
            append(part)


def read_parts(url: str, indices: Iterable[int] | None = None) -> Iterator[Part]:
    """Some parts of a file, or all. Their arrays are read-only."""
    with (
        noticing_damage(url),
        pa.memory_map(url) if files.is_local(url) else pa.PythonFile(files.FixedFile(url), "r") as file,
    ):
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        for index in range(reader.num_record_batches) if indices is None else indices:
            batch = reader.get_batch(index)
            batch.validate()
            part = {
                name: to_numpy(column.values) if pa.types.is_primitive(column.type.value_type) else column.values
                for name, column in zip(batch.schema.names, batch.columns, strict=True)
            }
            if _CHECKSUM in part and part.pop(_CHECKSUM).tolist() != [_checksum(part)]:
                raise ValueError("its checksum differs")
            yield part


def read_part(url: str, index: int = 0) -> Part:
    (part,) = read_parts(url, [index])
    return part


def part_of_each(urls: Sequence[str], index: int = 0) -> Iterator[Part]:
    """The same part of several files."""
    return files.fetch_each(lambda url: read_part(url, index), urls, urls[0])


def _checksum(part: Part) -> int:
    """Of the values, which unlike their buffers are the same before writing and after reading."""
    digest = xxhash.xxh3_64()
    for values in part.values():
        if isinstance(values, np.ndarray):
            digest.update(values.view(np.uint8).data)
        elif len(values):
            text = values.cast(pa.large_string())
            letters, offsets = bytes_and_offsets(text.drop_null() if text.null_count else text)
            digest.update(letters[offsets[0] : offsets[-1]].data)
            digest.update(np.diff(offsets).data)
    return digest.intdigest()


def _as_one_list(values: Any) -> pa.LargeListArray:
    flat = to_arrow(values) if isinstance(values, np.ndarray) else values
    return pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(flat)])), flat)
