"""Builds Arrow arrays from buffers, since `pa.array` would import pandas."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_embed.text.formats.source import Problems
from spark_embed.text.records import Records

TOKEN_LISTS = pa.large_list(pa.large_string())

# A record's place, its text as UTF-8 or its tokens, and its own id.
Row = tuple[int, bytes | list[str], str | None]


def strings_at(content: bytes, offsets: np.ndarray, validity: pa.Buffer | None = None) -> pa.Array:
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def strings(values: Sequence[bytes], validity: pa.Buffer | None = None) -> pa.Array:
    return strings_at(b"".join(values), _offsets(values), validity)


def token_lists(lists: Sequence[list[str]]) -> pa.Array:
    tokens = strings(list(map(str.encode, itertools.chain.from_iterable(lists))))
    return pa.Array.from_buffers(TOKEN_LISTS, len(lists), [None, pa.py_buffer(_offsets(lists))], children=[tokens])


def booleans(mask: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, _bits(mask)])


def is_valid_utf8(array: pa.Array) -> bool:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def records_of_rows(rows: list[Row], problems: Problems) -> Iterator[Records]:
    """The rows as one batch, or as several where raw and tokenized rows take turns."""
    for kind, group in itertools.groupby(rows, lambda row: type(row[1])):
        places, texts, ids = zip(*group, strict=True)
        array = strings(texts) if kind is bytes else token_lists(texts)
        yield Records(array, np.array(places, np.int64), _ids(ids), skipped=problems.take())
    if not rows:
        yield Records(strings([]), np.empty(0, np.int64), skipped=problems.take())


def _ids(ids: Sequence[str | None]) -> pa.Array | None:
    if not any(ids):
        return None
    present = np.fromiter(map(bool, ids), bool, len(ids))
    return strings([(own or "").encode(errors="replace") for own in ids], _bits(present))


def _bits(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _offsets(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(itertools.accumulate(map(len, values), initial=0), np.int64, len(values) + 1)
