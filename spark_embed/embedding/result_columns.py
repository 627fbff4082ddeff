"""Which columns of the input `embed` reads, and the types in which it writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import strings, to_arrow
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.text.formats.batches import TOKEN_LISTS
from spark_embed.text.formats.carried import OWN_ID
from spark_embed.text.formats.columns import choose_columns, records_of_batch
from spark_embed.text.records import Records

Names = str | Sequence[str] | None
_ONE_TYPE = "give it one type in all files, or leave it out"


def names_of(given: Names) -> list[str]:
    return list(dict.fromkeys([given] if isinstance(given, str) else given or ()))


def _joined(columns: Sequence[pa.Array], where: str) -> pa.Array:
    """Each row's texts as the paragraphs of one, or its lists of tokens as one list. None is null."""
    if len({column.type for column in columns}) > 1:
        raise SparkEmbedError(f"{where}: some text columns hold strings and some tokens; name columns of one kind")
    if columns[0].type != TOKEN_LISTS:
        return pc.binary_join_element_wise(*columns, strings(["\n\n"])[0])
    rows = pa.concat_arrays([pc.list_parent_indices(column) for column in columns])
    tokens = pa.concat_arrays([column.flatten() for column in columns]).take(pc.sort_indices(rows))
    sizes = sum(column.value_lengths().to_numpy() for column in columns)
    return pa.LargeListArray.from_arrays(to_arrow(np.append(0, np.cumsum(sizes))), tokens)


def with_more_texts(records: Records, more: Sequence[pa.Array], where: str) -> Records:
    """The records with further columns after their text."""
    texts = [records.texts]
    for column in more:
        if column.null_count < len(column):
            batch = pa.RecordBatch.from_arrays([column.cast(pa.string()) if _is_number(column) else column], ["text"])
            choose_columns(batch.schema, Settings(text_column="text"), where)
            texts.append(records_of_batch(batch, "text", None, int(records.places[0]), where, Settings()).texts)
    if len(texts) > 1 and not records.are_tokens and not pc.max(pc.binary_length(records.texts)).as_py():
        texts = texts[1:]  # absent texts pass for strings, even beside tokens
    return replace(records, texts=_joined(texts, where)) if more else records


def _is_number(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


class OtherTypes(Exception):
    """A batch has values that the result's types cannot hold."""

    def __init__(self, columns: ResultColumns) -> None:
        self.columns = columns


@dataclass(frozen=True)
class ResultColumns:
    id_name: str
    kept: tuple[str, ...]
    more_texts: tuple[str, ...]
    types: tuple[pa.DataType, ...]  # of the id and the kept columns; null while no value has been seen

    @classmethod
    def of(cls, settings: Settings, kept: Sequence[str], more_texts: Sequence[str]) -> Self:
        id_name = settings.id_column or "id"
        kept = [name for name in kept if name.lower() != id_name.lower()]
        for flag, name in (("--id-column", id_name), *(("--keep-columns", name) for name in kept)):
            if name.lower() in schemas.EMBEDDED.names[1:]:
                raise SparkEmbedError(
                    f"{flag} {name} has the name of a column of the result; rename it, or use another"
                )
        if settings.document != "record" and (kept or more_texts):
            raise SparkEmbedError(
                "--keep-columns and several text columns need a row for each record; add --document record"
            )
        return cls(id_name, tuple(kept), tuple(more_texts), (pa.null(),) * (1 + len(kept)))

    @property
    def carried(self) -> list[str]:
        return names_of([*self.kept, *self.more_texts])

    @property
    def schema(self) -> pa.Schema:
        types = (pa.string() if kind == pa.null() else kind for kind in self.types)
        own_id, *kept = map(pa.field, (self.id_name, *self.kept), types, strict=True)
        _, file, place, vector = schemas.EMBEDDED
        return pa.schema([own_id, file, place, *kept, vector])

    def widened(self, types: Mapping[str, pa.DataType], where: str) -> Self:
        """With types that also hold these, which are given by carried name."""
        pairs = self.types_by_name.items()
        wider = (_common(own, _plain(types.get(name, pa.null())), name or self.id_name, where) for name, own in pairs)
        return replace(self, types=tuple(wider))

    @property
    def types_by_name(self) -> dict[str, pa.DataType]:
        return dict(zip((OWN_ID, *self.kept), self.types, strict=True))

    def values(self, carried: Mapping[str, pa.Array], rows: int, where: str) -> list[pa.Array]:
        """The id and the kept columns, in the result's types."""
        if (wider := self.widened({name: each.type for name, each in carried.items()}, where)).schema != self.schema:
            raise OtherTypes(wider)
        names = zip((OWN_ID, *self.kept), (self.id_name, *self.kept), strict=True)
        return [_cast(carried.get(name, pa.nulls(rows)), self.schema.field(own), where) for name, own in names]


def _plain(kind: pa.DataType) -> pa.DataType:
    """One type for all the ways to hold the same values, and one that Spark can read."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if isinstance(kind, pa.ListType | pa.LargeListType) and not pa.types.is_map(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _common(first: pa.DataType, second: pa.DataType, name: str, where: str) -> pa.DataType:
    try:
        both = [pa.schema({"": first}), pa.schema({"": second})]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        if pa.types.is_nested(first) or pa.types.is_nested(second):
            raise SparkEmbedError(
                f"{where}: the column {name!r} holds {second} here and {first} elsewhere; {_ONE_TYPE}"
            ) from None
        return pa.string()


def _cast(column: pa.Array, field: pa.Field, where: str) -> pa.Array:
    try:
        return pc.cast(column, options=pc.CastOptions(field.type, allow_time_truncate=True))
    except pa.ArrowException as error:
        cause = ascii(str(error))[1:-1][:200]
        raise SparkEmbedError(f"{where}: the column {field.name!r} is no {field.type} ({cause}); {_ONE_TYPE}") from None
