"""JSON Lines and JSON arrays. A record is an object, a string, or a list of tokens."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.columns import choose_columns, plain_name
from spark_embed.text.formats.json_splitting import split_values
from spark_embed.text.formats.source import Problems, Source
from spark_embed.text.records import Records

_SAMPLE_RECORDS = 100

_OBJECTS = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_OVER_SEVERAL_LINES = re.compile(rb"\s*(\[\s*\{|[\[{][ \t]*\n)")
_LISTS_ON_LINES = re.compile(rb"\s*\[[^\n]*\][ \t]*\n\s*\[")
_ARRAY = re.compile(rb"\s*\[")


def recognises(source: Source) -> bool:
    return bool(_OBJECTS.match(source.head))


def read(source: Source) -> Iterator[Records]:
    """A `.json` file, where `["a", "b"]` alone is two texts."""
    if _ARRAY.match(source.head) and not _LISTS_ON_LINES.match(source.head):
        return _read_values(source)
    return read_lines(source)


def read_lines(source: Source) -> Iterator[Records]:
    """A `.jsonl` file, where `["a", "b"]` is one record's tokens."""
    if _OVER_SEVERAL_LINES.match(source.head):
        return _read_values(source)
    batches = ((first, io.BytesIO(block).readlines()) for first, block in source.line_blocks())
    return _Parser(source.problems()).records(batches)


def _read_values(source: Source) -> Iterator[Records]:
    problems = source.problems("record")
    return _Parser(problems).records(split_values(source.blocks(), bool(_ARRAY.match(source.head)), problems))


class _Parser:
    """Decodes usual records straight into their two fields, and looks closely at any other."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.columns: tuple[str, str | None] | None = None

    def records(self, batches: Iterator[tuple[int, list[bytes]]]) -> Iterator[Records]:
        ahead = list(itertools.islice(batches, 2))  # the first may hold a single record
        self.columns = self._choose_columns([value for _, values in ahead for value in values])
        batches = itertools.chain(iter(ahead), batches)
        del ahead
        for first, values in batches:
            self.columns = self.columns or self._choose_columns(values)
            decode = _decoder(self.columns).decode
            rows: list[Row] = []
            for place, value in enumerate(values, first):
                try:
                    record = decode(value)
                except (ValueError, RecursionError):
                    if row := self._unusual(place, value):
                        rows.append(row)
                    continue
                text, own = (record, None) if isinstance(record, str | list) else (record.text, record.id)
                rows.append(
                    (place, text.encode() if isinstance(text, str) else text, None if own is None else str(own))
                )
            yield from records_of_rows(rows, self.problems, self.columns and self.columns[0])

    def _choose_columns(self, values: list[bytes]) -> tuple[str, str | None] | None:
        """From several objects, since writers leave null fields out."""
        settings = self.problems.settings
        wanted = {plain_name(name) for name in (settings.text_column or "text", settings.id_column) if name}
        fields: dict[str, pa.Field] = {}
        for record in itertools.islice(_objects(values), _SAMPLE_RECORDS):
            spelled = {plain_name(name): name for name in fields if name not in record}
            for key, value in record.items():
                name = spelled.get(plain_name(key), key)
                if name not in fields or _is_textual(value) or pa.types.is_null(fields[name].type):
                    fields[name] = pa.field(name.encode(errors="replace"), _type_of(value))
            if wanted <= {plain_name(name) for name, field in fields.items() if field.type in _PLAIN_TYPES}:
                break
        if not fields:
            return None
        text_column, id_column = choose_columns(pa.schema(fields.values()), settings, self.problems.where)
        # A later record may have an id though these have none.
        return text_column, id_column if id_column or "id" in fields else "id"

    def _unusual(self, place: int, value: bytes) -> Row | None:
        if not value.strip():
            return None
        try:
            record = _parsed(value)
        except UnicodeDecodeError:
            self.problems.undecodable(place)
            return None
        except (ValueError, RecursionError) as error:
            detail = f" at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else ""
            self.problems.broken(place, f"not valid JSON{detail}")
            return None
        text, own = record, None
        if isinstance(record, dict):
            text_column, id_column = self.columns or ("text", None)
            fields = {plain_name(key): field for key, field in record.items()}
            if plain_name(text_column) not in fields:
                self.problems.broken(place, f"no field {text_column!r}", "name another with --text-column")
                return None
            text = record.get(text_column, fields[plain_name(text_column)])
            own = None if id_column is None else record.get(id_column, fields.get(plain_name(id_column)))
        if record is None:
            return None
        text = "" if text is None else text
        if not _is_textual(text):
            self.problems.broken(place, "the text is neither a string nor a list of strings")
            return None
        try:
            encoded = (text if isinstance(text, str) else "".join(text)).encode()
        except UnicodeEncodeError:
            self.problems.broken(place, "an escape for half a character (a lone surrogate)")
            return None
        own = own if own is None or isinstance(own, str) else json.dumps(own)
        return place, encoded if isinstance(text, str) else text, own


_PLAIN_TYPES = (pa.string(), pa.float64())


@lru_cache
def _decoder(columns: tuple[str, str | None] | None) -> msgspec.json.Decoder:
    usual: Any = str | list[str]
    # msgspec takes no field name that needs escaping, and no field twice.
    if columns is None or columns[0] == columns[1] or re.search(r'["\\\x00-\x1f]', f"{columns[0]}{columns[1]}"):
        return msgspec.json.Decoder(usual)
    text_column, id_column = columns
    fields: list[Any] = [("text", usual)] + ([] if id_column is None else [("id", str | int | None, None)])
    namespace = {"id": None} if id_column is None else {}
    rename = {"text": text_column, "id": id_column or "id"}
    return msgspec.json.Decoder(usual | msgspec.defstruct("Record", fields, rename=rename, namespace=namespace))


def _parsed(value: bytes) -> Any:
    # Python's parser takes what Python's writer gives (NaN), raw tabs, and the marks that `cat` leaves mid-file.
    return json.loads(value.decode("utf-8-sig"), strict=False)


def _objects(values: list[bytes]) -> Iterator[dict[str, Any]]:
    for value in values:
        try:
            record = _parsed(value) if b"{" in value else None
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict):
            yield record


def _is_textual(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _type_of(value: Any) -> pa.DataType:
    if value is None or value == []:
        return pa.null()
    if _is_textual(value):
        return pa.string()
    return pa.struct([]) if isinstance(value, list | dict) else pa.float64()
