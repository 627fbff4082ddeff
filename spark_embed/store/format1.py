"""Reads the documents of store format 1 as today's. Its files are never rewritten."""

from typing import Any

import msgspec

from spark_embed.store.manifest import FORMAT, Manifest, Version, fingerprint

_KINDS = {"corpus": "Corpus", "vocabulary": "Vocabulary", "changes": "Changes"}


class _Artifact(msgspec.Struct):
    folder: str
    basis: dict[str, Any] = {}
    tables: list[str] = []
    holds: list[str] = []
    facts: dict[str, Any] = {}


class _Version(msgspec.Struct):
    settings: dict[str, Any]
    wanted: list[str]
    artifacts: dict[str, _Artifact]


def migrated[Document: (Version, Manifest)](content: memoryview, kind: type[Document]) -> Document:
    if kind is Manifest:
        # Unfinished work does not say which settings it was made with, so it is done again.
        return msgspec.convert(msgspec.json.decode(content, type=dict) | {"format": FORMAT, "unpublished": {}}, kind)
    old = msgspec.json.decode(content, type=_Version)
    if old.settings.get("phrases"):
        old.settings["phrase_style"] = "pairs"
    artifacts = {name: _artifact(name, artifact, old.settings) for name, artifact in old.artifacts.items()}
    return msgspec.convert({"settings": old.settings, "wanted": old.wanted, "artifacts": artifacts}, kind)


def _artifact(name: str, old: _Artifact, settings: dict[str, Any]) -> dict[str, Any]:
    """Most facts became fields of the same name. All steps of a version were made with its settings."""
    group, _, model = name.partition("/")
    fields = old.facts | {
        "kind": _KINDS.get(name, "Cells" if "cells" in old.facts else "") + "Artifact",
        "folder": old.folder,
        "tables": old.tables,
        "holds": old.holds,
        "identity": old.facts.get("content") or fingerprint(old.basis),
        "recipe": {"settings": settings, "inputs": old.basis.get("inputs", {})},
    }
    if group != "vectors":
        return fields
    return fields | {
        "kind": "VectorsArtifact",
        "identity": fingerprint(old.folder),
        "model": model,
        "is_foreign": model == "imported",
        "is_retrofitted": "retrofitted_from" in old.basis,
        # A saved pyspark.ml model names its last round, but does not hold it.
        "training": old.facts | {"matrix": old.facts["model"]} if old.holds else None,
    }
