"""The JSON documents that describe a store."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
import xxhash

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Model, Settings
from spark_embed.store.artifacts import AnyArtifact
lazy from spark_embed.store import format1

FORMAT = 2


class Version(msgspec.Struct, frozen=True, kw_only=True):
    """One consistent state of all tables."""

    format: int = FORMAT
    settings: Settings = Settings()
    models: dict[str, Model] = {}  # those with a name or settings of their own
    wanted: tuple[str, ...] = ()  # the steps that a run keeps current
    artifacts: dict[str, AnyArtifact] = {}


class Published(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    created: datetime
    file: str
    previous: int | None
    replaced: datetime | None = None  # when it last ceased to be current


class Lease(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    host: str
    pid: int
    process_started: float
    seconds: float
    namespace: str = ""  # the set of processes in which `pid` has a meaning


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The state of a store. Taking the lease, a checkpoint and publishing each create the next manifest."""

    format: int = FORMAT
    versions: tuple[Published, ...] = ()
    current: int | None = None
    last_number: int = 0
    rolled_back: bool = False
    in_catalog: int | None = None  # the version that a Spark session last got views of
    in_metastore: dict[str, int] = {}  # by database, the version whose views outlive their session
    lease: Lease | None = None
    unpublished: dict[str, AnyArtifact] = {}  # finished steps and checkpoints, for the next run to pick up


class _AnyFormat(msgspec.Struct):
    format: int = 1  # only manifests said so


def load[Document: (Version, Manifest)](url: str, kind: type[Document]) -> Document:
    with _reading(url):
        content = files.read(url)
        found = msgspec.json.decode(content, type=_AnyFormat).format
        if found == 1:
            return format1.migrated(content, kind)
        if found != FORMAT:
            raise SparkEmbedError(f"{url} has store format {found}, and this release reads {FORMAT}; upgrade it")
        return msgspec.json.decode(content, type=kind)


@contextlib.contextmanager
def _reading(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SparkEmbedError(
            f"cannot read {url} ({error.strerror or error}); check it, or restore it from a backup"
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError) as error:
        raise SparkEmbedError(f"{url} is damaged ({error}); restore it from a backup") from error


def save(url: str, document: msgspec.Struct, *, exclusive: bool = False) -> None:
    files.write(url, msgspec.json.format(msgspec.json.encode(document), indent=1), exclusive=exclusive)


def fingerprint(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value, order="sorted"))
