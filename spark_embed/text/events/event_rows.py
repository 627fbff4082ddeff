"""Turns a table's rows into records of events: `texts` are items or lists of them, and `ids` name the sequences."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import booleans, to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings, flag
from spark_embed.text.events.event_values import NO_TIME, exact_ids, microseconds
from spark_embed.text.events.named_columns import ROUNDED_ID, Columns, Wanted, read_columns
from spark_embed.text.formats.columns import is_list
from spark_embed.text.formats.source import Source
from spark_embed.text.records import Records

EVENT_COLUMNS = ("item_column", "sequence_column", "time_column")


def event_columns(settings: Settings) -> Wanted:
    return Wanted({option: name for option in EVENT_COLUMNS if (name := getattr(settings, option))})


def read_events(source: Source) -> Iterator[Records]:
    return map(events_of, read_columns(source, event_columns(source.settings)))


def events_of(rows: Columns) -> Records:
    """A missing item or sequence is an empty string, which stays until the sequences are made and is counted there."""
    problems, values = rows.problems, rows.values
    settings, broken = problems.settings, dict[int, tuple[str, str]]()
    for option, column in values.items():
        kind = column.type.value_type if option == "item_column" and is_list(column.type) else column.type
        if pa.types.is_nested(kind):
            raise SparkEmbedError(f"{problems.where}: {flag(option)} names a column of {column.type}; name another")
    items, sizes = ids_and_sizes(values["item_column"], rows.is_typed)
    if sizes is None and not settings.sequence_column and to_numpy(pc.binary_length(items[0])).any():
        raise SparkEmbedError(
            f"{problems.where}: the column {settings.item_column!r} holds single items, not lists; "
            "name the column of their session, basket or user with --sequence-column"
        )
    (texts, rounded), keys, times = items, None, None
    is_event = np.ones(len(rows.places), bool)
    if sizes is None:
        is_event &= to_numpy(pc.binary_length(texts)) > 0
    else:
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        texts, rounded = (
            pa.LargeListArray.from_arrays(to_arrow(offsets), texts),
            offsets.searchsorted(rounded, "right") - 1,
        )
    if settings.sequence_column:
        keys, rounded_keys = exact_ids(values["sequence_column"], rows.is_typed)
        rounded = np.concatenate([rounded, rounded_keys])
        is_event &= to_numpy(pc.binary_length(keys)) > 0
    if settings.time_column:
        times = microseconds(values["time_column"], settings.time_format)
        unread = np.flatnonzero(is_event & (times == NO_TIME))
        for row in unread[: None if settings.skip_bad_records else 1].tolist():
            broken[row] = _time_problem(values["time_column"][row].as_py(), settings)
    broken |= dict.fromkeys(rounded.tolist(), (ROUNDED_ID, "save the ids as text or as integers"))
    for row, problem in sorted(broken.items()):
        problems.broken(int(rows.places[row]), *problem)
    if not broken:
        return Records(texts, rows.places, keys, skipped=problems.take(), times=times)
    kept = ~np.isin(np.arange(len(texts)), list(broken))
    keys, times = None if keys is None else keys.filter(booleans(kept)), None if times is None else times[kept]
    return Records(texts.filter(booleans(kept)), rows.places[kept], keys, skipped=problems.take(), times=times)


def ids_and_sizes(column: pa.Array, is_typed: bool) -> tuple[tuple[pa.Array, np.ndarray], np.ndarray | None]:
    """`exact_ids` of all values, and for a column of lists the size of each. An empty list holds one missing id."""
    if not is_list(column.type):
        return exact_ids(column, is_typed), None
    sizes = to_numpy(pc.fill_null(pc.list_value_length(column), 0)).astype(np.int64)
    flat = column.flatten()
    if not sizes.all():
        padded = np.insert(np.arange(len(flat)), np.cumsum(sizes)[sizes == 0], -1)
        flat = flat.take(pa.array(padded, mask=padded < 0))
    return exact_ids(flat, is_typed), np.maximum(sizes, 1)


def _time_problem(value: object, settings: Settings) -> tuple[str, str]:
    if value is None or value == "":
        return "an event without a time", "fill it in"
    shown = repr(str(value)[:40])
    if settings.time_format:
        return "a time that does not fit --time-format", f"mend {shown} or the format"
    remedy = f"say how to read {shown} with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"
    return "a time that is unreadable or ambiguous", remedy
