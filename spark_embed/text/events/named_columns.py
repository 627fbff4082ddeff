"""Reads columns by name from CSV, JSON, Parquet and ORC."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spark_embed.base.arrow import strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import flag
from spark_embed.text.formats import FORMATS, delimited, format_of, json_records, orc, parquet, results
from spark_embed.text.formats.batches import token_lists
from spark_embed.text.formats.columns import listed_columns, named, plain_name
from spark_embed.text.formats.json_fields import field_at, field_paths
from spark_embed.text.formats.source import Problems, Source

ROWS_PER_BATCH = 1 << 15
EXACT_FLOATS = 2.0**53
ROUNDED_ID = "an id that was rounded to a floating-point number"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Columns(NamedTuple):
    """Consecutive rows."""

    values: dict[str, pa.Array]  # by the option that asked for it, or else by its own name
    places: np.ndarray
    problems: Problems
    is_typed: bool = True  # CSV is not: there, a number and a missing value are text too


@dataclass(frozen=True)
class Wanted:
    by_option: dict[str, str]
    with_others: bool = False

    def among(self, names: Sequence[str], where: str) -> dict[str, str]:
        """The columns to read, as the table spells them."""
        found = {}
        for option, name in self.by_option.items():
            if (spelled := named(names, name, where)) is None:
                raise SparkEmbedError(f"{where} has no column {name!r} for {flag(option)}; {listed_columns(names)}")
            found[option] = spelled
        return found | {name: name for name in names if self.with_others and name and name not in found.values()}


def read_columns(source: Source, wanted: Wanted) -> Iterator[Columns]:
    found = format_of(source)
    if found in (FORMATS["parquet"], FORMATS["orc"]):
        read = parquet.named_batches if found is FORMATS["parquet"] else orc.named_batches
        batches = read(source, partial(wanted.among, where=source.url), ROWS_PER_BATCH)
        return (consecutive(values, place, source.problems("row")) for place, values in batches)
    if found in (FORMATS["json"], FORMATS["jsonl"]):
        return _of_json(source, wanted)
    if results.recognises(source):
        return iter(())
    return _of_delimited(source, wanted, "\t,;|" if found is FORMATS["tsv"] else ",;\t|")


def consecutive(values: dict[str, pa.Array], first_place: int, problems: Problems, is_typed: bool = True) -> Columns:
    return Columns(values, first_place + np.arange(len(next(iter(values.values())))), problems, is_typed)


def _of_delimited(source: Source, wanted: Wanted, separators: str) -> Iterator[Columns]:
    names = set(map(plain_name, wanted.by_option.values()))
    is_numbered = all(map(str.isdecimal, names))
    dialect, rows = delimited.first_rows(source, separators, set() if is_numbered else names)
    if not rows:
        return
    widest = max(rows, key=lambda line: sum(map(bool, rows[line])))
    if is_numbered:
        header_line, header = 0, [str(number + 1) for number in range(len(rows[widest]))]
    else:
        header_line = next((line for line, cells in rows.items() if names <= set(map(plain_name, cells))), widest)
        header = rows[header_line]
    chosen = {key: header.index(name) for key, name in wanted.among(header, source.url).items()}
    blocks = source.line_blocks()
    for first, block in blocks:
        if first <= header_line:
            *above, block = block.split(b"\n", header_line + 1 - first)
            first += len(above)
        problems = source.problems()
        if (values := _plain_rows(block, dialect.separator, header, chosen)) is not None:
            yield consecutive(values, first, problems, is_typed=False)
            continue
        # A quoted cell may run on into the next block.
        rest = itertools.chain([block], (later for _, later in blocks) if b'"' in block else ())
        body = delimited.body_rows(rest, first, dialect, header, header_line, problems)
        while some := list(itertools.islice(body, ROWS_PER_BATCH)):
            yield _of_cells([(place, cells) for place, cells, _ in some], chosen, problems)
        yield _of_cells([], chosen, problems)  # for what was skipped after the last row


def _plain_rows(block: bytes, separator: str, header: list[str], chosen: dict[str, int]) -> dict[str, pa.Array] | None:
    """Arrow's parser is ten times as fast as ours. It serves where every line is one sound row."""
    if block.count(b'"') % 2 or b'\\"' in block:
        return None
    names, used = list(map(str, range(len(header)))), list(map(str, set(chosen.values())))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(used, pa.large_string()), include_columns=used),
        )
    except pa.ArrowInvalid:
        return None
    values = {key: pc.ascii_trim_whitespace(strings(table[str(index)])) for key, index in chosen.items()}
    is_filled = pc.max_element_wise(*map(pc.binary_length, values.values())).cast(pa.bool_())
    key, index = next(iter(chosen.items()))
    repeats_header = pc.any(pc.equal(values[key], strings([header[index].strip()])[0])).as_py()
    return values if len(table) == block.count(b"\n") and not is_filled.false_count and not repeats_header else None


def _of_cells(rows: list[tuple[int, list[str]]], chosen: dict[str, int], problems: Problems) -> Columns:
    kept = []
    for place, cells in rows:
        own = [cells[index] if index < len(cells) else "" for index in chosen.values()]
        try:
            "".join(own).encode()
            kept.append((place, *own))
        except UnicodeEncodeError:
            problems.undecodable(place)
    places, *columns = zip(*kept, strict=True) if kept else [()] * (1 + len(chosen))
    values = {key: pc.ascii_trim_whitespace(strings(column)) for key, column in zip(chosen, columns, strict=True)}
    return Columns(values, np.array(places, np.int64), problems, is_typed=False)


def _of_json(source: Source, wanted: Wanted) -> Iterator[Columns]:
    paths: dict[str, tuple[str, ...]] = {}
    for problems, records in json_records.objects(source):
        if not paths and records:
            known = field_paths(record for _, record in records)
            paths = {key: known[name] for key, name in wanted.among(list(known), source.url).items()}
        rows = []
        for place, record in records:
            try:
                rows.append((place, *[_spelled(field_at(record, path)) for path in paths.values()]))
            except ValueError as error:
                problems.broken(place, str(error))
        places, *columns = zip(*rows, strict=True) if rows else [()] * (1 + len(wanted.by_option))
        values = dict(zip(paths or wanted.by_option, map(_strings_or_lists, columns), strict=False))
        yield Columns(values, np.array(places, np.int64), problems)


def _spelled(value: Any) -> Any:
    """A JSON value as a string, or a list of strings. A missing one is empty."""
    if type(value) is str:
        if not value.isascii() and _SURROGATE.search(value):
            raise ValueError("half a character, or bytes that do not decode")
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, list) and not any(isinstance(each, list) for each in value):
        return list(map(_spelled, value))
    if isinstance(value, float) and abs(value) >= EXACT_FLOATS:
        raise ValueError(ROUNDED_ID)
    if isinstance(value, float) and value == value:
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, dict | list):
        raise ValueError("a nested value where a string or a number belongs")
    return str(value).lower() if isinstance(value, bool) else ""


def _strings_or_lists(values: Sequence[Any]) -> pa.Array:
    if list not in set(map(type, values)):
        return strings(values)
    return token_lists([each if isinstance(each, list) else [each] for each in values])
