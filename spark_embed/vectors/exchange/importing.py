"""Brings another tool's vector file into a store, as the model `imported`."""

import os
from dataclasses import replace

import msgspec

from spark_embed.base import files
from spark_embed.base.settings import RunOptions
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.pipeline.publisher import Plan, Publisher
from spark_embed.pipeline.repair import Damage
from spark_embed.steps.imported import imported_step
from spark_embed.store.store import Snapshot
from spark_embed.vectors.exchange.vector_file import VECTORS, Imported, VectorFile


def import_vectors(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    max_words: int | None = None,
    skip_bad_records: bool = False,
    encoding: str | None = None,
    force: bool = False,
) -> Imported:
    """Publishes a version of the store `out`, which may be new, with the file's vectors beside its other tables."""
    source = VectorFile(files.absolute(file), format, max_words, skip_bad_records, encoding)
    source.check()
    reports: list[Imported] = []

    def plan(current: Snapshot, _: Damage) -> Plan:
        others = {name: each for name, each in current.version.artifacts.items() if name not in (VECTORS, "changes")}
        step = imported_step(source, current.settings, reports.append)
        return Plan(msgspec.structs.replace(current.version, artifacts=others), {VECTORS: step})

    with Publisher(files.absolute(out), InProcessEngine()) as publisher:
        version = publisher.publish(plan, RunOptions(quiet=True, force=force))
    return replace(reports[-1], version=version)
