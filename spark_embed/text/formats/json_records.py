"""JSON Lines and JSON arrays. A record is an object, a string, or a list of tokens."""

import codecs
import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.json_fields import Fields, RecordError, choose_fields, values_named
from spark_embed.text.formats.source import Problems, Source
from spark_embed.text.records import Records

_OBJECTS = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_OVER_SEVERAL_LINES = re.compile(rb"\s*(\[\s*\{|[\[{][ \t]*\n)")
_LISTS_ON_LINES = re.compile(rb"\s*\[[^\n]*\][ \t]*\n\s*\[")
_ARRAY = re.compile(rb"\s*\[")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")

# Python's parser takes what Python's writer gives (NaN) and raw tabs, which stricter ones refuse.
_LENIENT = json.JSONDecoder(strict=False)
_LONGEST_LITERAL = len(r"\ud83d\ude00")


def recognises(source: Source) -> bool:
    return bool(_OBJECTS.match(source.head))


def can_split(source: Source) -> bool:
    """Whether each line is a record, and the file's first lines settle where the text is."""
    if _OVER_SEVERAL_LINES.match(source.head) or _is_one_array(source) or source.head.count(b"\n") < 2:
        return False
    return bool(source.settings.item_column) or (
        not any(_first_objects(source)) or choose_fields(partial(_first_objects, source), source.problems()).is_settled
    )


def read(source: Source) -> Iterator[Records]:
    """A `.json` file, where `["a", "b"]` alone is two texts."""
    return _read_values(source) if _is_one_array(source) else read_lines(source)


def read_lines(source: Source) -> Iterator[Records]:
    """A `.jsonl` file, where `["a", "b"]` is one record's tokens."""
    if _OVER_SEVERAL_LINES.match(source.head):
        yield from _read_values(source)
        return
    problems = source.problems()
    fields = choose_fields(partial(_first_objects, source), problems)
    for first, block in source.line_blocks():
        lines = io.BytesIO(block).readlines()
        fields = fields if fields.is_settled else choose_fields(partial(_objects, lines), problems)
        if source.carried:
            source.carried.has_whole_ids = fields.has_whole_ids()
        if source.carried and source.carried.names:
            values = [_unusual_value(place, line, problems) for place, line in enumerate(lines, first)]
            yield from _records_of_values(source, values, first, fields, problems)
            continue
        decode = fields.usual_decoder().decode
        rows: list[Row] = []
        for place, line in enumerate(lines, first):
            try:
                record = decode(line)
            except msgspec.DecodeError, ValueError, RecursionError:
                rows += _row(place, _unusual_value(place, line, problems), fields, problems)
                continue
            text, own = (record, None) if isinstance(record, str | list) else (record.text, record.id)
            rows.append((place, text.encode() if isinstance(text, str) else text, None if own is None else str(own)))
        yield from records_of_rows(rows, problems, fields.column)


def objects(source: Source) -> Iterator[tuple[Problems, list[tuple[int, dict[str, Any]]]]]:
    """A file's objects with their places, a block's worth at a time."""
    has_lines = not (_is_one_array(source) or _OVER_SEVERAL_LINES.match(source.head))
    problems = source.problems("line" if has_lines else "record")
    for placed in _placed_lines(source, problems) if has_lines else _placed_values(source, problems):
        found = []
        for place, value in placed:
            if isinstance(value, dict):
                found.append((place, value))
            elif value is not None:
                problems.broken(place, "not a JSON object")
        yield problems, found


def _placed_lines(source: Source, problems: Problems) -> Iterator[list[tuple[int, Any]]]:
    def value(place: int, line: bytes) -> Any:
        try:
            return msgspec.json.decode(line)
        except msgspec.DecodeError, ValueError, RecursionError:
            return _unusual_value(place, line, problems)

    for first, block in source.line_blocks():
        yield [(place, value(place, line)) for place, line in enumerate(io.BytesIO(block), first)]


def _placed_values(source: Source, problems: Problems) -> Iterator[list[tuple[int, Any]]]:
    place = 1
    for values in _values(source, problems):
        yield list(enumerate(values, place))
        place += len(values)


def _read_values(source: Source) -> Iterator[Records]:
    problems, fields, place = source.problems("record"), None, 1
    for values in _values(source, problems):
        if not (fields and fields.is_settled):
            fields = choose_fields(partial(iter, [value for value in values if isinstance(value, dict)]), problems)
        if source.carried:
            source.carried.has_whole_ids = fields.has_whole_ids()
        yield from _records_of_values(source, values, place, fields, problems)
        place += len(values)


def _records_of_values(
    source: Source, values: list[Any], first: int, fields: Fields, problems: Problems
) -> Iterator[Records]:
    rows = [row for place, value in enumerate(values, first) for row in _row(place, value, fields, problems)]
    if source.carried:
        for place, *_ in rows:
            source.carried.note_row(place, values_named(values[place - first], source.carried.names))
    return records_of_rows(rows, problems, fields.column)


def _values(source: Source, problems: Problems) -> Iterator[list[Any]]:
    """The elements of an array, or a series of values, a block's worth at a time."""
    blocks = codecs.iterdecode(source.blocks(), "utf-8", "surrogateescape")
    has_arrays, is_open = bool(_ARRAY.match(source.head)), False
    text, place = "", 1
    # A value that is cut off is parsed again with twice the text, which keeps the time linear.
    while more := _at_least(len(text) + 1, blocks):
        text, at = text + more, 0
        values: list[Any] = []
        while (at := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if has_arrays and text[at] == "[]"[is_open]:
                at, is_open = at + 1, not is_open
                continue
            if has_arrays and not is_open:
                raise problems.error(place + len(values), "there is text after the JSON array; mend the file")
            try:
                value, end = _LENIENT.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if "Unterminated" in str(error) or getattr(error, "pos", -_LONGEST_LITERAL) + _LONGEST_LITERAL > len(
                    text
                ):
                    break
                raise problems.error(place + len(values), "not valid JSON; mend the file") from None
            problems.check_size(place + len(values), end - at)
            values.append(value)
            at = end
        yield values
        text, place = text[at:], place + len(values)
        problems.check_size(place, len(text))
    if text or is_open:
        raise problems.error(place, "the JSON is cut short or not valid; mend the file")


def _at_least(size: int, blocks: Iterator[str]) -> str:
    taken = []
    while size > 0 and (block := next(blocks, "")):
        taken.append(block)
        size -= len(block)
    return "".join(taken)


def _is_one_array(source: Source) -> bool:
    return bool(_ARRAY.match(source.head)) and not _LISTS_ON_LINES.match(source.head)


def _first_objects(source: Source) -> Iterator[dict[str, Any]]:
    """They are the same for every piece of a file."""
    return _objects(io.BytesIO(source.head))


def _unusual_value(place: int, line: bytes, problems: Problems) -> Any:
    """None for a blank or a broken line."""
    try:
        return _parsed(line) if line.strip() else None
    except UnicodeDecodeError:
        problems.undecodable(place)
    except (ValueError, RecursionError) as error:
        detail = f" at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else ""
        problems.broken(place, f"not valid JSON{detail}")
    return None


def _row(place: int, record: Any, fields: Fields, problems: Problems) -> list[Row]:
    """One row, or none."""
    if record is None:
        return []
    try:
        text, own = fields.text_and_id(record)
        encoded = (text if isinstance(text, str) else "".join(text)).encode()
        return [(place, encoded if isinstance(text, str) else text, own)]
    except RecordError as error:
        problems.broken(place, *error.args)
    except UnicodeEncodeError as error:
        if "\udc80" <= error.object[error.start] <= "\udcff":
            problems.undecodable(place)
        else:
            problems.broken(place, "an escape for half a character (a lone surrogate)")
    return []


def _parsed(line: bytes) -> Any:
    return _LENIENT.decode(line.decode("utf-8-sig"))  # `cat` leaves byte-order marks mid-file


def _objects(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            if b"{" in line and isinstance(record := _parsed(line), dict):
                yield record
