"""Deletes old versions, and every file that nothing refers to."""

from datetime import UTC, datetime

import msgspec

from spark_embed.base import files
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.held import load_corpus
from spark_embed.store.manifest import Artifact, Published
from spark_embed.store.store import load_version
from spark_embed.store.tables import write_empty
from spark_embed.store.views import write_views
from spark_embed.store.writer import Writer

KEPT_RUN_RECORDS = 1000


def prune(writer: Writer, limits: Settings) -> list[int]:
    """Keeps the versions in use, the newest few, and those that were current recently. Returns the others' numbers."""
    manifest, now = writer.manifest, datetime.now(UTC)
    versions, in_use = manifest.versions, (manifest.current, manifest.in_catalog if limits.catalog else None)
    # Age counts from when a version was replaced: until then, readers were using it.
    kept = [
        version
        for version in versions
        if version.number in in_use
        or version in versions[-limits.keep_versions :]
        or (now - (version.replaced or now)).total_seconds() < limits.keep_days * 86400
    ]
    gone = [version.number for version in versions if version not in kept]
    if gone:
        writer.commit(versions=tuple(_without_changes(writer, v) if v.previous in gone else v for v in kept))
        write_views(writer.current)
    remove_leftovers(writer)
    return gone


def _without_changes(writer: Writer, published: Published) -> Published:
    """A table of changes quotes the version before it, and so must go with that one."""
    version = load_version(writer.root, writer.manifest, published.number)
    artifacts = version.artifacts | {"changes": no_changes(writer, f"changes-{published.number}")}
    file = writer.save_version(published.number, msgspec.structs.replace(version, artifacts=artifacts))
    return msgspec.structs.replace(published, file=file, previous=None)


def no_changes(writer: Writer, name: str = "changes") -> Artifact:
    folder = writer.new_folder(name)
    write_empty(f"{writer.root}/{folder}/changes", schemas.CHANGES)
    return Artifact(folder=folder, tables=("changes",))


def remove_leftovers(writer: Writer) -> None:
    root, manifest = writer.root, writer.manifest
    artifacts = [*manifest.unpublished.items()]
    for published in manifest.versions:
        artifacts += load_version(root, manifest, published.number).artifacts.items()
    used = {published.file for published in manifest.versions} | {f"heartbeats/{writer.run}"}
    used.update(folder for _, artifact in artifacts for folder in (artifact.folder, *artifact.holds))
    for corpus in {artifact.folder: artifact for name, artifact in artifacts if name == "corpus"}.values():
        used.update(segment.name for segment in load_corpus(root, corpus).segments)
    found = [f"{area}/{name}" for area in ("data", "segments", "heartbeats") for name in files.names(f"{root}/{area}")]
    unused = [path for path in found if path.removesuffix(".tokens").removesuffix(".counts") not in used]
    unused += [f"runs/{name}" for name in files.names(f"{root}/runs")[:-KEPT_RUN_RECORDS]]
    for area in ("", "manifests/"):
        unused += [area + name for name in files.names(f"{root}/{area}") if name.startswith(files.TEMPORARY_PREFIX)]
    # Checked after listing: whatever a later run writes is then not on the list.
    writer.remove_old_manifests()
    for path in unused:
        files.remove(f"{root}/{path}")
