"""The JSON documents that describe a store."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings

FORMAT = 1


class Artifact(msgspec.Struct, frozen=True, kw_only=True):
    """What one step of the pipeline left in the store."""

    folder: str  # relative to the store
    basis: dict[str, Any] = {}  # the settings and inputs that it was made from; if they differ, it is stale
    tables: tuple[str, ...] = ()  # each lies at `folder`/NAME
    holds: tuple[str, ...] = ()  # other folders that it needs, such as a model's last round
    facts: dict[str, Any] = {}  # small results, such as sizes


class Version(msgspec.Struct, frozen=True, kw_only=True):
    """One consistent state of all tables."""

    settings: Settings = Settings()
    wanted: tuple[str, ...] = ()  # the tables that a run keeps current
    artifacts: dict[str, Artifact] = {}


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


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The state of a store. Taking the lease, a checkpoint and publishing each create the next manifest."""

    format: int = FORMAT
    versions: tuple[Published, ...] = ()
    current: int | None = None
    last_number: int = 0
    rolled_back: bool = False
    in_catalog: int | None = None  # the version that the views in Spark's catalog show
    lease: Lease | None = None
    unpublished: dict[str, Artifact] = {}  # finished steps and checkpoints, for the next run to pick up


class _AnyFormat(msgspec.Struct):
    format: int = FORMAT


Document = TypeVar("Document", bound=msgspec.Struct)


def load(url: str, kind: type[Document]) -> Document:
    try:
        content = files.read(url)
        found = msgspec.json.decode(content, type=_AnyFormat).format
        if found != FORMAT:
            raise SparkEmbedError(f"{url} has store format {found}, and this release reads {FORMAT}; upgrade it")
        return msgspec.json.decode(content, type=kind)
    except OSError as error:
        raise SparkEmbedError(
            f"cannot read {url} ({error.strerror or error}); check it, or restore it from a backup"
        ) from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SparkEmbedError(f"{url} is damaged ({error}); restore it from a backup") from error


def save(url: str, document: msgspec.Struct, *, exclusive: bool = False) -> None:
    files.write(url, msgspec.json.format(msgspec.json.encode(document), indent=1), exclusive=exclusive)
