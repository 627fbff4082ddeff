"""Goes back to an earlier version, and clears old ones."""

import os
from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.progress import Reporter
from spark_embed.base.settings import overridden
from spark_embed.store import cleaning, inventory
from spark_embed.store.store import Store, load_version
from spark_embed.store.writer import Writer
lazy from spark_embed.engine.spark import engine_for
lazy from spark_embed.pipeline.catalog import update_catalog


def rollback(store: str | os.PathLike[str], version: int | None = None, spark: Any = None) -> Store:
    """Makes a version current, by default the one that it replaced. Runs leave it so until one is forced."""
    root = Store(store).root
    with Writer(root) as writer:
        manifest = writer.manifest
        if version is None:
            current = next(each for each in manifest.versions if each.number == manifest.current)
            earlier = (each.number for each in manifest.versions if each.number < current.number)
            version = current.previous or max(earlier, default=None)
        if version is None:
            raise SparkEmbedError(f"{root} keeps no version before {manifest.current}; `spark-embed info` lists them")
        for name, artifact in load_version(root, manifest, version).artifacts.items():
            if not inventory.is_whole(root, artifact):
                raise SparkEmbedError(f"files of {name} in version {version} are damaged; choose another --version")
        writer.make_current(version, rolled_back=version != manifest.versions[-1].number, unpublished={})
        if writer.current.settings.catalog or manifest.in_metastore:
            update_catalog(engine_for(spark), writer, Reporter().say)
    return Store(root)


def prune(store: str | os.PathLike[str], keep_versions: int | None = None, keep_days: float | None = None) -> list[int]:
    """Deletes old versions and unfinished work, and returns the versions' numbers.

    Without limits the store's own apply. With one given, the other does not keep anything.
    """
    opened = Store(store)
    given = {"keep_versions": 1 if keep_versions is None else keep_versions, "keep_days": keep_days or 0}
    settings = overridden(opened.settings, {} if keep_versions is None and keep_days is None else given)
    with Writer(opened.root) as writer:
        writer.commit(unpublished={})
        return cleaning.prune(writer, settings)
