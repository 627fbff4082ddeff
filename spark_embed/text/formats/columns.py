"""Which column holds the text, and how a batch of a table becomes records."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import booleans, utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.formats import source
from spark_embed.text.formats.batches import TOKEN_LISTS, is_valid_utf8, token_lists
from spark_embed.text.records import Records

# `text` wins outright. One of the others is taken if it is the only one of them.
TEXT_NAMES = ("text", "content", "contents", "raw_content", "body", "document", "sentence", "tokens", "words")

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain_name(name: str) -> str:
    return name.strip().casefold()


def choose_columns(schema: pa.Schema, settings: Settings, where: str) -> tuple[str, str | None]:
    """The names, as the schema spells them, of the text column and of the id column if there is one."""
    id_column = _named(schema, settings.id_column or "id", where)
    if settings.id_column and id_column is None:
        raise SparkEmbedError(f"{where} has no column {settings.id_column!r} for --id-column; {_listed(schema.names)}")
    if id_column is not None and pa.types.is_nested(schema.field(id_column).type):
        if settings.id_column:
            raise SparkEmbedError(f"{where}: the column {id_column!r} is nested; name another with --id-column")
        id_column = None
    if not settings.text_column:
        return _obvious_text(schema, id_column, where), id_column
    text_column = _named(schema, settings.text_column, where)
    if text_column is None:
        wanted = settings.text_column
        raise SparkEmbedError(f"{where} has no column {wanted!r} for --text-column; {_listed(schema.names)}")
    if not _may_be_text(kind := schema.field(text_column).type):
        raise SparkEmbedError(
            f"{where}: the column {text_column!r} holds {kind}, not text or a list of tokens; "
            f"name another with --text-column; {_listed(schema.names)}"
        )
    return text_column, id_column


def records_of_batch(
    batch: pa.RecordBatch, text_column: str, id_column: str | None, first_place: int, where: str, settings: Settings
) -> Records:
    """One record per row, unless it is broken and skipped. A null text becomes an empty one."""
    import pyarrow.compute as pc

    problems = source.Problems(where, settings, "row")
    texts = _unchecked_text(batch.column(text_column))
    is_tokenized = texts.type == TOKEN_LISTS
    if texts.null_count:
        texts = pc.coalesce(texts, (token_lists([[]]) if is_tokenized else utf8_strings([b""]))[0])
    places = np.arange(first_place, first_place + len(texts), dtype=np.int64)
    ids = None if id_column is None else _ids(batch.column(id_column))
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


def _obvious_text(schema: pa.Schema, id_column: str | None, where: str) -> str:
    others = [field for field in schema if field.name != id_column]
    usual = [field.name for field in others if plain_name(field.name) in TEXT_NAMES and _may_be_text(field.type)]
    for candidates in (
        [name for name in usual if plain_name(name) == "text"],
        usual,
        [field.name for field in others if _item_type(field.type) in _STRINGS],
    ):
        if len(candidates) == 1 and schema.names.count(candidates[0]) == 1:
            return candidates[0]
        if candidates:
            break
    raise SparkEmbedError(f"{where} has no obvious text column; name it with --text-column; {_listed(schema.names)}")


def _named(schema: pa.Schema, wanted: str, where: str) -> str | None:
    names = schema.names
    found = [name for name in names if name == wanted] or [n for n in names if plain_name(n) == plain_name(wanted)]
    if len(found) > 1:
        raise SparkEmbedError(f"{where} has {len(found)} columns named {wanted!r}; rename all but one")
    return found[0] if found else None


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
    return f"its columns are {shown}" if names else "it has no columns"


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _item_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if _is_list(kind) else kind
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _may_be_text(kind: pa.DataType) -> bool:
    return _item_type(kind) in (*_STRINGS, *_BYTES, pa.null())


def _unchecked_text(column: pa.Array) -> pa.Array:
    """Strings or lists of them, by way of bytes, so that a cast does not stop at invalid UTF-8 without its row."""
    if _is_list(column.type):
        return column.cast(pa.large_list(pa.large_binary())).view(TOKEN_LISTS)
    return column.cast(pa.large_binary()).view(pa.large_string())


def _ids(column: pa.Array) -> pa.Array:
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
