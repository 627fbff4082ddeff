"""Deletes old versions, and what runs wrote that nothing refers to. Other people's files are left alone."""

from datetime import UTC, datetime

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import DamageError
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.artifacts import ChangesArtifact, CorpusArtifact
from spark_embed.store.held import load_corpus
from spark_embed.store.manifest import Manifest, Published
from spark_embed.store.store import load_version
from spark_embed.store.tables import write_empty
from spark_embed.store.views import write_views
from spark_embed.store.writer import Writer, is_own_name, is_temporary_name

KEPT_RUN_RECORDS = 1000


def prune(writer: Writer, limits: Settings) -> list[int]:
    """Keeps the versions in use, the newest few, and those that were current recently. Returns the others' numbers."""
    manifest, now = writer.manifest, datetime.now(UTC)
    versions, in_use = manifest.versions, {manifest.current, *versions_in_views(manifest, limits)}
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


def versions_in_views(manifest: Manifest, settings: Settings) -> set[int]:
    in_session = [manifest.in_catalog] if settings.catalog and manifest.in_catalog else []
    return {*in_session, *manifest.in_metastore.values()}


def _without_changes(writer: Writer, published: Published) -> Published:
    """A table of changes quotes the version before it, and so must go with that one."""
    version = load_version(writer.root, writer.manifest, published.number)
    artifacts = version.artifacts | {"changes": no_changes(writer, f"changes-{published.number}")}
    file = writer.save_version(published.number, msgspec.structs.replace(version, artifacts=artifacts))
    return msgspec.structs.replace(published, file=file, previous=None)


def no_changes(writer: Writer, name: str = "changes") -> ChangesArtifact:
    folder = writer.new_folder(name)
    write_empty(f"{writer.root}/{folder}/changes", schemas.CHANGES)
    return ChangesArtifact(folder=folder, tables=("changes",))


def remove_leftovers(writer: Writer) -> None:
    root, manifest = writer.root, writer.manifest
    artifacts = [*manifest.unpublished.values()]
    for published in manifest.versions:
        artifacts += load_version(root, manifest, published.number).artifacts.values()
    used = {published.file for published in manifest.versions} | {f"heartbeats/{writer.run}"}
    used.update(folder for artifact in artifacts for folder in (artifact.folder, *artifact.holds))
    areas = ["data", "heartbeats", "segments"]
    try:
        for corpus in {each.folder: each for each in artifacts if isinstance(each, CorpusArtifact)}.values():
            used.update(segment.name for segment in load_corpus(root, corpus).segments)
    except DamageError:  # nobody can say which segments its version needs
        areas.remove("segments")
    names = {area: files.names(f"{root}/{area}") for area in (*areas, "runs", "manifests", "")}
    found = [f"{area}/{name}" for area in areas for name in names[area] if is_own_name(name)]
    unused = [path for path in found if path.removesuffix(".tokens").removesuffix(".counts") not in used]
    unused += [f"runs/{name}" for name in names["runs"] if is_own_name(name)][:-KEPT_RUN_RECORDS]
    unused += [
        f"{area}/{name}".lstrip("/")
        for area in names.keys() - {"heartbeats", "runs"}
        for name in names[area]
        if is_temporary_name(name)
    ]
    # Checked after listing: whatever a later run writes is then not on the list.
    writer.remove_old_manifests()
    files.remove_all([f"{root}/{path}" for path in unused])
