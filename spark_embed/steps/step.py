"""What a step of the pipeline is, and what it gets to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import xxhash

from spark_embed.base.progress import Stage
from spark_embed.base.settings import RunOptions, Settings
from spark_embed.engine.spark import Cluster
from spark_embed.store.manifest import Artifact
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import Writer


@dataclass(frozen=True)
class Job:
    """One step's work in one run."""

    name: str
    basis: dict[str, Any]
    options: RunOptions
    made: Snapshot  # the new version, as far as it has come
    previous: Snapshot
    cluster: Cluster
    writer: Writer
    stage: Stage

    @property
    def settings(self) -> Settings:
        return self.made.settings

    @property
    def root(self) -> str:
        return self.writer.root

    @property
    def folder(self) -> str:
        """Where the step's results go."""
        return f"{self.root}/{self.writer.new_folder(self.name)}"

    def scratch(self, purpose: str) -> str:
        """A folder that is deleted in the end, unless an artifact holds it."""
        return f"{self.folder}-{purpose}"

    def artifact(self, tables: Sequence[str] = (), holds: Sequence[str] = (), **facts: Any) -> Artifact:
        return Artifact(
            folder=self.writer.new_folder(self.name),
            basis=self.basis,
            tables=tuple(tables),
            holds=tuple(sorted({folder.removeprefix(f"{self.root}/") for folder in holds})),
            facts=plain(facts),
        )


@dataclass(frozen=True)
class Step:
    make: Callable[[Job], Artifact]
    needs: Callable[[Settings], Sequence[str]]  # earlier steps
    uses: Sequence[str] = ()  # settings that change its result
    when_unset: dict[str, Any] = field(default_factory=dict)  # what None means for it, where that is one value


def plain(value: Any) -> Any:
    """A value as it comes back from a manifest."""
    return msgspec.json.decode(msgspec.json.encode(value))


def values_of(settings: Settings, names: Sequence[str]) -> dict[str, Any]:
    return plain({name: getattr(settings, name) for name in names})


def fingerprint(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value, order="sorted"))
