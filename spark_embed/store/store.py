"""Reads a store. Needs no lease and no JVM."""

import os
from collections.abc import Sequence
from functools import cached_property

lazy import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.store.artifacts import Artifact, CorpusArtifact, VectorsArtifact, VocabularyArtifact
from spark_embed.store.manifest import Manifest, Version, load
lazy from spark_embed.store.tables import parts, read_table
lazy from spark_embed.text.phrase_book import PhraseBook
lazy from spark_embed.text.tokenizer import Tokenizer


def manifest_numbers(root: str) -> list[int]:
    stems = (name.removesuffix(".json") for name in files.names(f"{root}/manifests"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def manifest_url(root: str, number: int) -> str:
    return f"{root}/manifests/{number:010d}.json"


def latest_manifest(root: str) -> tuple[int, Manifest]:
    numbers = manifest_numbers(root)
    return (numbers[-1], load(manifest_url(root, numbers[-1]), Manifest)) if numbers else (0, Manifest())


def load_version(root: str, manifest: Manifest, number: int | None) -> Version:
    """A published version; an empty one for None."""
    if number is None:
        return Version()
    for published in manifest.versions:
        if published.number == number:
            return load(f"{root}/{published.file}", Version)
    kept = ", ".join(str(published.number) for published in manifest.versions)
    raise SparkEmbedError(f"{root} has no version {number}; it keeps {kept}")


class Snapshot:
    """The tables of one version, published or not."""

    def __init__(self, root: str, version: Version) -> None:
        self.root = root
        self.version = version

    @property
    def settings(self) -> Settings:
        return self.version.settings

    @property
    def tables(self) -> list[str]:
        return [table for artifact in self.version.artifacts.values() for table in artifact.tables]

    @property
    def models(self) -> dict[str, VectorsArtifact]:
        """The vectors that the version publishes, by name."""
        artifacts = self.version.artifacts.values()
        return {each.model: each for each in artifacts if isinstance(each, VectorsArtifact) and each.tables}

    @property
    def methods(self) -> list[str]:
        """What `--method` can name."""
        return list(self.models)

    def method(self, name: str | None = None) -> str:
        """The given model, or else the first that the store was asked for."""
        if name is None and not self.models:
            raise SparkEmbedError(f"{self.root} has no vectors; make some with `spark-embed train`")
        return name or self.methods[0]

    def vectors(self, model: str | None = None) -> VectorsArtifact:
        return self.result(f"vectors/{self.method(model)}", VectorsArtifact)

    @property
    def corpus(self) -> CorpusArtifact | None:
        found = self.version.artifacts.get("corpus")
        return found if isinstance(found, CorpusArtifact) else None

    @property
    def vocabulary(self) -> VocabularyArtifact:
        return self.result("vocabulary", VocabularyArtifact)

    def result[Kind: Artifact](self, table: str, kind: type[Kind]) -> Kind:
        """The artifact that holds a table, as its step reported it."""
        if not isinstance(artifact := self.artifact(table), kind):
            raise SparkEmbedError(f"{self.root} describes its table {table} wrongly; restore it from a backup")
        return artifact

    def artifact(self, table: str) -> Artifact:
        for artifact in self.version.artifacts.values():
            if table in artifact.tables:
                return artifact
        raise SparkEmbedError(
            f"{self.root} has no table {table!r}, only {', '.join(self.tables)}; "
            "`spark-embed run` adds others with --method or --tables"
        )

    def folder(self, table: str) -> str:
        """The folder that holds a table and the private files made with it."""
        return f"{self.root}/{self.artifact(table).folder}"

    def path(self, table: str) -> str:
        """Where a table's Parquet files are."""
        return f"{self.folder(table)}/{table}"

    def parts(self, table: str) -> list[str]:
        """A table's Parquet files; an error if any is gone."""
        return parts(self.path(table), self.artifact(table).files_in(table))

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table, in memory."""
        return read_table(self.path(table), columns, self.artifact(table).files_in(table))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer that the corpus went through, phrases included."""
        return Tokenizer(self.settings, PhraseBook.of(self.read("phrases")) if "phrases" in self.tables else None)


class Store(Snapshot):
    """The current version of a store, or an earlier one. Later runs do not change what it shows."""

    def __init__(self, location: str | os.PathLike[str], version: int | None = None) -> None:
        root = files.absolute(location)
        if not files.exists(f"{root}/{files.STORE_MARKER}"):
            raise SparkEmbedError(f"{root} is not a store; give the folder that was passed to --out")
        self.manifest = latest_manifest(root)[1]
        if self.manifest.current is None:
            raise SparkEmbedError(f"{root} has no published version yet; let `spark-embed run` finish")
        self.number = self.manifest.current if version is None else version
        super().__init__(root, load_version(root, self.manifest, self.number))
