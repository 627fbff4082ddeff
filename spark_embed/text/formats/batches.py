"""Turns parsed rows into batches of records."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import bitmap, offsets_of, utf8_strings
from spark_embed.text.formats.source import Problems
from spark_embed.text.records import Records

TOKEN_LISTS = pa.large_list(pa.large_string())

# A record's place, its text as UTF-8 or its tokens, and its own id.
Row = tuple[int, bytes | list[str], str | None]


def token_lists(lists: Sequence[list[str]]) -> pa.Array:
    tokens = utf8_strings(list(map(str.encode, itertools.chain.from_iterable(lists))))
    return pa.Array.from_buffers(TOKEN_LISTS, len(lists), [None, pa.py_buffer(offsets_of(lists))], children=[tokens])


def is_valid_utf8(array: pa.Array) -> bool:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def records_of_rows(rows: list[Row], problems: Problems, column: str | None = None) -> Iterator[Records]:
    """The rows as one batch, or as several where raw and tokenized rows take turns."""
    for kind, group in itertools.groupby(rows, lambda row: type(row[1])):
        places, texts, ids = zip(*group, strict=True)
        array = utf8_strings(texts) if kind is bytes else token_lists(texts)
        yield Records(array, np.array(places, np.int64), _ids(ids), skipped=problems.take(), column=column)
    if not rows:
        yield Records(utf8_strings([]), np.empty(0, np.int64), skipped=problems.take())


def _ids(ids: Sequence[str | None]) -> pa.Array | None:
    if not any(ids):
        return None
    present = np.fromiter(map(bool, ids), bool, len(ids))
    return utf8_strings([(own or "").encode(errors="replace") for own in ids], bitmap(present))
