"""What the cells of an event mean: exact ids, and times as microseconds since 1970."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from spark_embed.base.arrow import booleans, strings, to_numpy, true_at
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.events.named_columns import EXACT_FLOATS
from spark_embed.text.formats.columns import id_strings

NO_TIME = np.iinfo(np.int64).min
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

# How databases, pandas, R and spreadsheets write a missing value.
_MISSING = strings(["NULL", "null", "\\N", "NaN", "nan", "None", "<NA>", "NA", "#N/A"])
_EMPTY = strings([""])[0]


def exact_ids(values: pa.Array, is_typed: bool) -> tuple[pa.Array, np.ndarray]:
    """Ids as strings, of which a missing one is empty; and the rows whose ids have lost digits."""
    rounded = np.empty(0, np.int64)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):  # pandas holds a column of integers so, once one of them is missing
        numbers = np.nan_to_num(to_numpy(pc.fill_null(values, 0)).astype(np.float64))
        is_rounded = np.abs(numbers) >= (EXACT_FLOATS if values.type == pa.float64() else 2.0**24)
        whole = id_strings(pa.array(np.where(is_rounded, 0, numbers).astype(np.int64)))
        ids = pc.if_else(booleans(numbers % 1 == 0), whole, id_strings(values))
        return pc.if_else(pc.is_null(values, nan_is_null=True), _EMPTY, ids), np.flatnonzero(is_rounded)
    ids = pc.coalesce(id_strings(values), _EMPTY)
    if is_typed and not pa.types.is_decimal(values.type):
        return ids, rounded
    if re.search(b"[.,]", ids.buffers()[2] or b""):
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)(\.0+|,00?)$", r"\1")
        rounded = true_at(pc.match_substring_regex(ids, r"^-?\d[.,]\d+[eE]\+\d+$"))
    return pc.if_else(pc.is_in(ids, value_set=_MISSING), _EMPTY, ids), rounded


def microseconds(values: pa.Array, time_format: str | None) -> np.ndarray:
    """NO_TIME for a value that is missing, or that the format does not fit. A time without a zone is UTC."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _of_timestamps(values)
    if time_format and time_format not in NANOSECONDS:
        return _by_pattern(id_strings(values), time_format)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return _of_numbers(values, time_format)
    text = id_strings(values)
    # The first value picks the type, since a cast that fails is slow.
    for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:1].cast(kind)
            return microseconds(text.cast(kind), time_format)
    is_number = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")
    nothing = pa.scalar(None, text.type)
    numbers = _of_numbers(pc.if_else(is_number, text, nothing).cast(pa.float64()), time_format)
    dates = pc.if_else(pc.match_substring_regex(text, r"^\d{4}(\D\d\d?\D\d|\d{4}T)"), text, nothing)
    dates = pc.replace_substring_regex(pc.if_else(is_number, nothing, dates), " UTC$", "Z")
    return np.maximum(numbers, _by_pattern(dates, "ISO8601"))


def check_time_format(time_format: str) -> None:
    try:
        if time_format not in (*NANOSECONDS, "ISO8601") and "%" not in time_format:
            raise ValueError("expected s, ms, us, ns or a pattern")
        microseconds(strings(["0"]), time_format)
    except ValueError as error:
        raise SparkEmbedError(f"--time-format cannot be {time_format!r}: {error}; try '%d/%m/%Y %H:%M'") from None


def _of_timestamps(values: pa.Array) -> np.ndarray:
    counted = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False).cast(pa.int64())
    return to_numpy(pc.fill_null(counted, NO_TIME) if counted.null_count else counted)


def _of_numbers(values: pa.Array, unit: str | None) -> np.ndarray:
    """Unix time. From 1973 to 5138, its size tells its unit."""
    numbers = to_numpy(pc.fill_null(values, 0) if values.null_count else values)
    is_sound = np.abs(numbers.astype(np.float64)) < 2.0**63
    is_sound[true_at(values.is_null())] = False
    numbers = np.where(is_sound, numbers, 0).astype(np.float64 if numbers.dtype.kind == "f" else np.int64)
    by_size = np.array(list(NANOSECONDS.values()))[np.searchsorted([10**11, 10**14, 10**17], np.abs(numbers), "right")]
    step = np.broadcast_to(NANOSECONDS[unit], len(numbers)) if unit else by_size
    is_sound &= np.abs(numbers) * (step / 1000) < 2.0**62
    numbers = np.where(is_sound, numbers, 0)
    return np.where(is_sound, np.where(step == 1, numbers // 1000, numbers * (step // 1000)).astype(np.int64), NO_TIME)


def _by_pattern(text: pa.Array, pattern: str) -> np.ndarray:
    parsed = pd.to_datetime(text.to_pandas(), format=pattern, utc=True, errors="coerce")
    return _of_timestamps(pa.Array.from_pandas(parsed))
