"""The frozen list of a version's inputs, and of the segments that hold their tokens."""

from collections.abc import Sequence

import msgspec

from spark_embed.base import files
from spark_embed.store.artifacts import Artifact
from spark_embed.store.damage import noticing_damage


class HeldShard(msgspec.Struct, frozen=True, omit_defaults=True):
    url: str
    size: int
    stamp: str
    digest: int  # of its text: a shard that was only touched or moved is not new
    tokens: int
    documents: int
    skipped: tuple[tuple[int, str], ...] = ()  # place and reason of each broken record
    rows_digest: int = 0  # of a partition: the sum of a hash of each row's text and id
    column: str | None = None  # that the text was taken from
    read_from: str | None = None  # its file or table, if an earlier shard has that name already
    is_archived: bool = False  # an appended shard whose place has since been given to other text
    table: str | None = None  # the Delta or Iceberg table that it is a data file of

    @property
    def is_partition(self) -> bool:
        """A part of a DataFrame has no stamp; a file has."""
        return not self.stamp

    @property
    def source(self) -> str:
        """Its file, or its DataFrame."""
        return self.url.rpartition("/")[0] if self.is_partition else self.url

    @property
    def location(self) -> str:
        return self.read_from or self.source


class HeldSegment(msgspec.Struct, frozen=True):
    name: str  # relative to the store
    tokens: int
    documents: int
    shards: tuple[str, ...]
    size: int | None = None  # of its files; unknown for format 1
    lone_tokens: int = 0  # those that have a line to themselves


class Corpus(msgspec.Struct, frozen=True):
    shards: tuple[HeldShard, ...] = ()
    segments: tuple[HeldSegment, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence[Corpus]) -> Corpus:
        shards = sorted((shard for part in parts for shard in part.shards), key=lambda shard: shard.url)
        segments = sorted((held for part in parts for held in part.segments), key=lambda held: held.shards[0])
        return cls(tuple(shards), tuple(segments))

    @property
    def tokens(self) -> int:
        return sum(segment.tokens for segment in self.segments)

    @property
    def documents(self) -> int:
        return sum(segment.documents for segment in self.segments)


def load_corpus(root: str, artifact: Artifact | None) -> Corpus:
    return read_corpus(f"{root}/{artifact.folder}/corpus.json") if artifact else Corpus()


def read_corpus(url: str) -> Corpus:
    with noticing_damage(url):
        return msgspec.json.decode(files.read(url), type=Corpus)


def save_corpus(folder: str, corpus: Corpus) -> None:
    files.write(f"{folder}/corpus.json", msgspec.json.encode(corpus))
