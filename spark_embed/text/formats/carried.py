"""Columns that travel with the text, in their own types, for a reader that asks for them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings, take
from spark_embed.text.records import Records

OWN_ID = ""  # the name under which the id is carried


class Carried:
    """A format notes the values of the records that it reads, and `attach` adds them to the next batch."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.has_whole_ids = False  # in a format that gives its ids as strings, though they are numbers
        self._rows: dict[int, dict[str, Any]] = {}
        self._columns: dict[str, pa.Array] = {}
        self._first_place = 1

    def note_row(self, place: int, values: dict[str, Any]) -> None:
        self._rows[place] = values

    def note_columns(self, first_place: int, columns: dict[str, pa.Array]) -> None:
        self._first_place, self._columns = first_place, columns

    def attach(self, records: Records) -> None:
        """A column that none of the records has is left out."""
        found = {name: take(column, records.places - self._first_place) for name, column in self._columns.items()}
        rows = [self._rows.pop(place, {}) for place in records.places.tolist()] if self._rows else []
        for name in self.names:
            if any(name in row for row in rows):
                found[name] = _array([row.get(name) for row in rows])
        if OWN_ID not in found and records.ids is not None:
            found[OWN_ID] = _whole_numbers(records.ids) if self.has_whole_ids else records.ids
        records.carried = found


def _array(values: list[Any]) -> pa.Array:
    """Values that share no type, or have one that Parquet lacks, become JSON text."""
    try:
        array = pa.array(values)
        if "struct<>" not in str(array.type):
            return array
    except pa.ArrowException, OverflowError, UnicodeEncodeError:
        pass
    texts = strings(value if isinstance(value, str) else json.dumps(value) for value in values)
    return texts.take(pa.array(np.arange(len(values)), mask=np.array([value is None for value in values])))


def _whole_numbers(ids: pa.Array) -> pa.Array:
    """Unless one of them would change, as `007` would."""
    try:
        numbers = ids.cast(pa.int64())
    except pa.ArrowInvalid:
        return ids
    return numbers if numbers.cast(ids.type).equals(ids) else ids
