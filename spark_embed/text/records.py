"""What passes from the readers to the tokenizer."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa


class Shard(msgspec.Struct, frozen=True):
    """One input file as it was when listed."""

    url: str
    size: int
    stamp: str  # changes when the content may have: a local file's times, or the ETag
    table: str | None = None  # the Delta or Iceberg table that it is a data file of


@dataclass(frozen=True)
class Piece:
    """A shard, or a part of it that holds whole documents."""

    shard: Shard
    number: int = 0
    span: range | None = None  # bytes, or Parquet's row groups; None for all
    first_place: int = 1
    fraction: float = 1  # of the shard

    @property
    def url(self) -> str:
        return self.shard.url

    @property
    def size(self) -> int:
        return round(self.shard.size * self.fraction)


@dataclass
class Records:
    """Consecutive records of one shard."""

    # large_string of valid UTF-8, or large_list<large_string> of ready-made tokens. No nulls.
    texts: pa.Array
    # int64: each record's line or row in the file, from 1.
    places: np.ndarray
    # large_string: each record's own id, null where it has none.
    ids: pa.Array | None = None
    # Plain text: each record is one line, blank ones included, so a paragraph runs over several records.
    are_lines: bool = False
    # (place, reason) of the broken records that were skipped. A reason never quotes the record.
    skipped: list[tuple[int, str]] = field(default_factory=list)
    # The column that the text came from, in a format that has columns.
    column: str | None = None
    # The number of the shard's piece that they come from.
    piece: int = 0
    # Events: int64 microseconds. Their `texts` are items or lists of them, and their `ids` name their sequences.
    times: np.ndarray | None = None
    # Other columns by name, if they were asked for; see formats.carried.
    carried: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def are_tokens(self) -> bool:
        return bool(pa.types.is_large_list(self.texts.type))
