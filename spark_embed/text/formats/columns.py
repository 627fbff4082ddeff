"""Which column holds the text, and how a batch of a table becomes records."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from spark_embed.base.arrow import booleans, utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.formats import source
from spark_embed.text.formats.batches import TOKEN_LISTS, is_valid_utf8, token_lists
from spark_embed.text.formats.carried import OWN_ID
from spark_embed.text.records import Records

# `text` wins outright. One of the others is taken if it is the only one of them.
TEXT_NAMES = ("text", "content", "contents", "raw_content", "body", "document", "sentence", "tokens", "words")

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_LETTER = re.compile(r"[^\W\d_]")
# A number, a date, an address or an id, but not a row of item numbers.
_CODE = re.compile(r"^(?!\d+( \d+)+$).*?(\d|://|@)")

SAMPLE_ROWS = 100
Sample = Callable[[str], Iterable[str]]  # the first values of a column of strings


class Leaf(NamedTuple):
    path: tuple[str, ...]
    kind: pa.DataType


def plain_name(name: str) -> str:
    return name.strip().casefold()


def leaves(fields: Iterable[pa.Field], above: tuple[str, ...] = ()) -> dict[str, Leaf]:
    """The columns by name, where `doc.text` is a field within `doc`."""
    found: dict[str, Leaf] = {}
    for field in fields:
        path = (*above, field.name)
        if pa.types.is_struct(field.type) and field.type.num_fields:
            found |= {name: leaf for name, leaf in leaves(field.type, path).items() if name not in found}
        else:
            found[".".join(path)] = Leaf(path, field.type)
    return found


def choose_columns(
    schema: pa.Schema, settings: Settings, where: str, sample: Sample = lambda name: ()
) -> tuple[str, str | None]:
    """The names, as the schema spells them, of the text column and of the id column if there is one."""
    columns = leaves(schema)
    listed = listed_columns(list(columns))
    names = all_names(schema)
    id_column = named(names, settings.id_column or "id", where)
    if settings.id_column and id_column is None:
        raise SparkEmbedError(f"{where} has no column {settings.id_column!r} for --id-column; {listed}")
    if id_column is not None and (id_column not in columns or pa.types.is_nested(columns[id_column].kind)):
        if settings.id_column:
            raise SparkEmbedError(f"{where}: the column {id_column!r} is nested; name another with --id-column")
        id_column = None
    if not settings.text_column:
        guess = _obvious_text({name: leaf for name, leaf in columns.items() if name != id_column}, sample)
        if guess is None or names.count(guess) > 1:
            raise SparkEmbedError(f"{where} has no obvious text column; name it with --text-column; {listed}")
        return guess, id_column
    text_column = named(names, settings.text_column, where)
    if text_column is None:
        raise SparkEmbedError(f"{where} has no column {settings.text_column!r} for --text-column; {listed}")
    kind = columns[text_column].kind if text_column in columns else "fields"
    if text_column not in columns or not (_may_be_text(kind) or _is_integer_list(kind)):
        raise SparkEmbedError(
            f"{where}: the column {text_column!r} holds {kind}, not text or a list of tokens; "
            f"name another with --text-column; {listed}"
        )
    return text_column, id_column


def found_columns(names: Sequence[str], wanted: Iterable[str], where: str) -> dict[str, str]:
    """Those of the wanted columns that are among the names, each as it is spelled there."""
    return {name: found for name in wanted if (found := named(names, name, where)) is not None}


def carried_columns(schema: pa.Schema, id_column: str | None, origin: source.Source) -> dict[str, str]:
    """The columns of a table that a reader has asked for, the id included."""
    if origin.carried is None:
        return {}
    found = found_columns(all_names(schema), origin.carried.names, origin.url)
    return found | ({OWN_ID: id_column} if id_column else {})


def note_carried(batch: pa.RecordBatch, columns: dict[str, str], first_place: int, origin: source.Source) -> None:
    if origin.carried:
        origin.carried.note_columns(first_place, {name: column_of(batch, own) for name, own in columns.items()})


def all_names(schema: pa.Schema) -> list[str]:
    """The columns, with any repeats, and the fields within them."""
    return [*schema.names, *(name for name in leaves(schema) if name not in schema.names)]


def is_prose(value: str) -> bool:
    """Whether a string may be running text. Many scripts put no space between words."""
    return bool(_LETTER.search(value)) and (len(value.split(maxsplit=1)) > 1 or not value.isascii())


def sample_of(batch: pa.RecordBatch, name: str) -> Iterator[str]:
    values = column_of(batch, name)[:SAMPLE_ROWS].cast(pa.large_binary())
    return (value.as_py().decode(errors="replace") for value in values if value.is_valid)


def records_of_batch(
    batch: pa.RecordBatch, text_column: str, id_column: str | None, first_place: int, where: str, settings: Settings
) -> Records:
    """One record per row, unless it is broken and skipped. A null text becomes an empty one."""
    problems = source.Problems(where, settings, "row")
    texts = _unchecked_text(column_of(batch, text_column))
    is_tokenized = texts.type == TOKEN_LISTS
    if texts.null_count:
        texts = pc.coalesce(texts, (token_lists([[]]) if is_tokenized else utf8_strings([b""]))[0])
    places = np.arange(first_place, first_place + len(texts), dtype=np.int64)
    ids = None if id_column is None else id_strings(column_of(batch, id_column))
    pieces = texts.flatten() if is_tokenized else texts
    if pieces.nbytes <= source.MAX_RECORD_BYTES and not pieces.null_count and is_valid_utf8(pieces):
        return Records(texts, places, ids, column=text_column)

    is_sound = np.zeros(len(texts), bool)
    for row, place in enumerate(places.tolist()):
        pieces = texts[row].values if is_tokenized else texts.slice(row, 1)
        problems.check_size(place, pc.sum(pc.binary_length(pieces)).as_py() or 0)
        if pieces.null_count:
            problems.broken(place, "a null among the tokens")
        elif not is_valid_utf8(pieces):
            problems.broken(place, "bytes that are not valid UTF-8")
        else:
            is_sound[row] = True
    kept = booleans(is_sound)
    ids = None if ids is None else ids.filter(kept)
    return Records(texts.filter(kept), places[is_sound], ids, skipped=problems.take(), column=text_column)


def _obvious_text(columns: dict[str, Leaf], sample: Sample) -> str | None:
    """The column that can only be the text, going by the names, the types and the first values."""
    top = {name: leaf.kind for name, leaf in columns.items() if len(leaf.path) == 1}
    usual = [name for name, kind in top.items() if plain_name(name) in TEXT_NAMES and _may_be_text(kind)]
    if exact := [name for name in usual if plain_name(name) == "text"]:
        return exact[0] if len(exact) == 1 else None
    candidates = usual or [name for name, kind in top.items() if _item_type(kind) in _STRINGS or _is_integer_list(kind)]
    if len(candidates) != 1:
        return None

    def values(name: str) -> Iterable[str]:
        is_string = _item_type(kind := columns[name].kind) in _STRINGS and not is_list(kind)
        return filter(str.strip, sample(name)) if is_string else ()

    def is_rival(name: str) -> bool:
        path, kind = columns[name]
        if pa.types.is_nested(kind):
            return _holds_strings(kind) or _is_integer_list(kind)
        return (plain_name(path[-1]) in TEXT_NAMES and _may_be_text(kind)) or any(map(is_prose, values(name)))

    [guess] = candidates
    found, has_prose = [], False
    for value in values(guess):
        if has_prose := is_prose(value):
            break
        found.append(value)
    if usual and (has_prose or not found):
        return guess
    is_codes = not has_prose and 2 * sum(bool(_CODE.search(value)) for value in found) > len(found)
    return None if is_codes or any(is_rival(name) for name in columns if name != guess) else guess


def named(names: Sequence[str], wanted: str, where: str) -> str | None:
    found = [name for name in names if name == wanted] or [n for n in names if plain_name(n) == plain_name(wanted)]
    if len(found) > 1:
        raise SparkEmbedError(f"{where} has {len(found)} columns named {wanted!r}; rename all but one")
    return found[0] if found else None


def column_of(batch: pa.RecordBatch, name: str) -> pa.Array:
    top, *inner = leaves(batch.schema)[name].path if name not in batch.schema.names else [name]
    column = batch.column(top)
    for part in inner:
        column = column.flatten()[column.type.get_field_index(part)]
    return column


def listed_columns(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
    return f"its columns are {shown}" if names else "it has no columns"


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _item_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if is_list(kind) else kind
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _may_be_text(kind: pa.DataType) -> bool:
    return _item_type(kind) in (*_STRINGS, *_BYTES, pa.null())


def _is_integer_list(kind: pa.DataType) -> bool:
    return is_list(kind) and pa.types.is_integer(kind.value_type)


def _holds_strings(kind: pa.DataType) -> bool:
    return kind in _STRINGS or any(_holds_strings(kind.field(index).type) for index in range(kind.num_fields))


def _unchecked_text(column: pa.Array) -> pa.Array:
    """Strings or lists of them, by way of bytes, so that a cast does not stop at invalid UTF-8 without its row."""
    if _is_integer_list(column.type):
        return column.cast(TOKEN_LISTS)
    if is_list(column.type):
        return column.cast(pa.large_list(pa.large_binary())).view(TOKEN_LISTS)
    return column.cast(pa.large_binary()).view(pa.large_string())


def id_strings(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    try:
        ids = column.cast(pa.large_string())
        ids.validate(full=True)
    except pa.ArrowInvalid:  # binary ids, such as UUIDs
        values = column.cast(pa.large_binary())
        hexadecimal = utf8_strings([(value or b"").hex().encode() for value in values.to_pylist()])
        validity = values.is_valid().buffers()[1]
        return pa.Array.from_buffers(pa.large_string(), len(values), [validity, *hexadecimal.buffers()[1:]])
    return ids
