"""Sets a store's damaged files aside, so that the steps which made them run again."""

from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec

from spark_embed.base.errors import DamageError
from spark_embed.engine.operations import Engine
from spark_embed.store import inventory
from spark_embed.store.artifacts import Artifact
from spark_embed.store.store import Snapshot


@dataclass
class Damage:
    """Paths within a store, of files or whole folders."""

    root: str
    paths: set[str] = field(default_factory=set)

    def look_over(self, current: Snapshot, unpublished: Collection[Artifact] = ()) -> None:
        """Finds the files that are gone or have another size."""
        artifacts = [*current.version.artifacts.values(), *unpublished]
        self.paths |= {artifact.folder for artifact in artifacts if not inventory.is_whole(self.root, artifact)}
        try:
            self.add(*inventory.broken_segments(self.without_damage(current)))
        except DamageError as error:
            self.add(error.url)

    def read_through(self, current: Snapshot, engine: Engine) -> None:
        """Finds the files that have changed within."""
        urls = inventory.all_files(self.without_damage(current))
        self.add(
            *(url for url, is_sound in zip(urls, engine.map(inventory.is_sound, urls), strict=True) if not is_sound)
        )

    def add(self, *urls: str) -> bool:
        """Returns whether any of them is news."""
        before = len(self.paths)
        self.paths |= {url.removeprefix(f"{self.root}/") for url in urls if url.startswith(f"{self.root}/")}
        return len(self.paths) > before

    @property
    def segments(self) -> set[str]:
        return {path.rpartition(".")[0] for path in self.paths if path.startswith("segments/")}

    def spoils(self, artifact: Artifact) -> bool:
        folders = {"/".join(path.split("/")[:2]) for path in self.paths}
        return not folders.isdisjoint((artifact.folder, *artifact.holds))

    def without_damage(self, snapshot: Snapshot) -> Snapshot:
        sound = {name: each for name, each in snapshot.version.artifacts.items() if not self.spoils(each)}
        return Snapshot(snapshot.root, msgspec.structs.replace(snapshot.version, artifacts=sound))
