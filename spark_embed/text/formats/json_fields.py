"""Which fields of a file's JSON objects hold the text and the id."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from spark_embed.text.formats.columns import SAMPLE_ROWS, TEXT_NAMES, choose_columns, is_prose, leaves, plain_name
from spark_embed.text.formats.source import Problems

Objects = Callable[[], Iterator[dict[str, Any]]]  # goes through the file's first objects
Path = tuple[str, ...]

_ABSENT = object()
_MAX_DEPTH = 8


class RecordError(Exception):
    """A reason and, perhaps, a remedy."""


@dataclass(frozen=True)
class Fields:
    first_objects: Objects
    text: Path = ()  # empty until an object has shown more than its id
    own_id: Path = ("id",)
    # Names that would have changed the guess, had the first objects held them.
    rivals: tuple[str, ...] = ()

    @property
    def is_settled(self) -> bool:
        return bool(self.text)

    @property
    def column(self) -> str | None:
        return ".".join(self.text) or None

    def usual_decoder(self) -> msgspec.json.Decoder:
        """Decodes a usual record straight into `text` and `id`, and fails on any other."""
        return _decoder(self.text, self.own_id, self.rivals)

    def text_and_id(self, record: Any) -> tuple[str | list[str], str | None]:
        text, own = record, None
        if isinstance(record, dict):
            text, own = field_at(record, self.text) if self.text else _ABSENT, field_at(record, self.own_id)
            others = [name for name in self.rivals if _is_textual(record.get(name))]
            if text is _ABSENT:  # writers leave null fields out, but the text may also be under another name
                others += [name for name in _wordy_names(record) if plain_name(name) not in self._companions]
            if others:
                doubt = "no field" if text is _ABSENT else "text beside"
                raise RecordError(
                    f"{doubt} {self.column or 'text'!r}, in {others[0][:40]!r}", "name one with --text-column"
                )
        own = None if own is _ABSENT or own is None else own if isinstance(own, str) else json.dumps(own)
        if text is _ABSENT or text is None or text != text:  # pandas holds a missing text as NaN
            return "", own
        if not _is_textual(text):
            raise RecordError("the text is neither a string nor a list of tokens")
        return text if isinstance(text, str) else list(map(str, text)), own

    def has_whole_ids(self) -> bool:
        """Whether the first objects' ids are whole numbers."""
        ids = (field_at(record, self.own_id) for record in itertools.islice(self.first_objects(), SAMPLE_ROWS))
        return {type(own) for own in ids if own is not _ABSENT and own is not None} == {int}

    @cached_property
    def _companions(self) -> set[str]:
        """The names that stand beside the text, and so are no other name for it."""
        with_text = (record for record in self.first_objects() if field_at(record, self.text) is not _ABSENT)
        return {plain_name(name) for record in with_text for name, _ in _flat(record)} | {".".join(self.own_id)}


def choose_fields(objects: Objects, problems: Problems) -> Fields:
    """From several objects, since writers leave null fields out."""
    settings = problems.settings
    wanted = {plain_name(name) for name in (settings.text_column or "text", settings.id_column) if name}
    id_name = plain_name(settings.id_column or "id")
    kinds: dict[str, Any] = {}
    sample: list[dict[str, Any]] = []
    found: set[str] = set()
    has_strings = False
    for record in objects():
        filled = {plain_name(name): value for name, value in _flat(record) if value is not None and value != []}
        found |= wanted & filled.keys()
        if filled.keys() - {id_name} or found:
            _merge(kinds, record)
            sample.append(record)
            has_strings |= any(_is_textual(value) for name, value in filled.items() if name != id_name)
        if found == wanted or (len(sample) >= SAMPLE_ROWS and has_strings and not settings.text_column):
            break
    if not sample or (settings.text_column and not has_strings and plain_name(settings.text_column) not in found):
        return Fields(objects, own_id=(settings.id_column or "id",))
    schema = pa.schema(_arrow_type(kinds))
    paths = {name: leaf.path for name, leaf in leaves(schema).items()}

    def values(name: str) -> list[str]:
        return [value for record in sample if isinstance(value := field_at(record, paths[name]), str)]

    text, own_id = choose_columns(schema, settings, problems.where, values)
    is_guessed = not settings.text_column and plain_name(text) != "text"
    rivals = tuple(name for name in TEXT_NAMES if is_guessed and name not in map(plain_name, kinds))
    # A later record may have an id though these have none.
    return Fields(objects, paths[text], paths[own_id] if own_id else () if "id" in kinds else ("id",), rivals)


@lru_cache
def _decoder(text: Path, own_id: Path, rivals: tuple[str, ...]) -> msgspec.json.Decoder:
    usual: Any = str | list[str]
    # msgspec takes no field name that needs escaping, and no field twice.
    if (
        len(text) != 1
        or len(own_id) > 1
        or own_id[:1] in (text, *zip(rivals))
        or re.search(r'["\\\0-\x1f]', "".join(text + own_id))
    ):
        return msgspec.json.Decoder(usual)
    fields: list[Any] = [("text", usual), *([("id", str | int | None, None)] if own_id else [])]
    fields += [(f"rival_{name}", int | None, None) for name in rivals]
    rename = {"text": text[0], "id": "".join(own_id)} | {f"rival_{name}": name for name in rivals}
    record = msgspec.defstruct("Record", fields, rename=rename, namespace={} if own_id else {"id": None})
    return msgspec.json.Decoder(usual | record)


def values_named(record: Any, names: Sequence[str]) -> dict[str, Any]:
    """Those of the fields that a record has. pandas holds a missing value as NaN."""
    values = {name: field_at(record, (name,)) for name in names}
    values |= {name: field_at(record, tuple(name.split("."))) for name in names if values[name] is _ABSENT}
    return {name: value if value == value else None for name, value in values.items() if value is not _ABSENT}


def field_at(record: Any, path: Path) -> Any:
    """A field's value, in any letter case."""
    for name in path:
        if not isinstance(record, dict):
            return record if record is None else _ABSENT
        if name in record:
            record = record[name]
        else:
            record = next((value for key, value in record.items() if plain_name(key) == plain_name(name)), _ABSENT)
    return record if path else _ABSENT


def field_paths(records: Iterable[dict[str, Any]]) -> dict[str, Path]:
    """The fields that any of the objects has, by name, where `a.b` is a field within `a`."""
    kinds: dict[str, Any] = {}
    for record in {tuple(name for name, _ in _flat(record)): record for record in records}.values():
        _merge(kinds, record)
    return {name: leaf.path for name, leaf in leaves(pa.schema(_arrow_type(kinds))).items()}


def _flat(record: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from ((f"{key}.{name}", inner) for name, inner in _flat(value, depth + 1))
        else:
            yield key, value


def _wordy_names(record: dict[str, Any]) -> Iterator[str]:
    for name, value in _flat(record):
        is_usual = plain_name(name.rpartition(".")[2]) in TEXT_NAMES
        if value and (isinstance(value, list) or (isinstance(value, str) and (is_usual or is_prose(value)))):
            yield name


def _is_textual(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and set(map(type, value)) <= {str, int})


def _merge(kinds: dict[str, Any], record: dict[str, Any], depth: int = 0) -> None:
    """Keeps an example of each field, a textual one if there is any. Names that differ in case are one field."""
    spelled = {plain_name(name): name for name in itertools.filterfalse(record.__contains__, kinds)}
    for key, value in record.items():
        name = spelled.get(plain_name(key), key)
        known = kinds.get(name)
        if isinstance(value, dict) and depth < _MAX_DEPTH and (known is None or isinstance(known, dict)):
            kinds[name] = known or {}
            _merge(kinds[name], value, depth + 1)
        elif known is None or known == [] or (value and _is_textual(value)):
            kinds[name] = value


def _arrow_type(value: Any, depth: int = 0) -> pa.DataType:
    if value is None or value == [] or value != value or depth > 2 * _MAX_DEPTH:
        return pa.null()
    if isinstance(value, dict):
        return pa.struct(
            [(key.encode(errors="replace"), _arrow_type(inner, depth + 1)) for key, inner in value.items()]
        )
    if isinstance(value, list):
        is_floats = float in map(type, value)
        return pa.list_(pa.float64() if is_floats else _arrow_type(value[0], depth + 1))
    return pa.string() if isinstance(value, str) else pa.int64() if type(value) is int else pa.float64()
