"""Vectors that come from outside: the model `imported`, and the start that --init-from names."""

from collections.abc import Callable
from functools import partial

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Model, Settings
from spark_embed.steps.copied import copy_artifact
from spark_embed.steps.step import Job, Step
from spark_embed.store.artifacts import Ngrams, VectorsArtifact
from spark_embed.store.store import Store
from spark_embed.vectors.exchange.vector_file import NGRAMS, VECTORS, Imported, VectorFile
from spark_embed.vectors.word_vectors import IMPORTED


def imported_step(source: VectorFile, settings: Settings, tell: Callable[[Imported], None]) -> Step:
    def make(job: Job) -> VectorsArtifact:
        report, artifact = _read(job, source)
        tell(report)
        return artifact

    return Step(make, settings, why=f"reading {source.url}", is_anew=True)


def start_step(name: str, model: Model, settings: Settings, is_anew: bool) -> Step:
    """The store's own copy of a model's start. It has no public table, and outlives what it was taken from."""
    return Step(partial(_make_start, (name, model.method)), settings, uses=("init_from",), is_anew=is_anew)


def _make_start(preferred: tuple[str, ...], job: Job) -> VectorsArtifact:
    source, earlier = str(job.settings.init_from), job.previous.version.artifacts.get(job.name)
    if source == IMPORTED:
        start = job.previous.models.get(IMPORTED)
    elif files.exists(f"{source}/{files.STORE_MARKER}"):
        if source == job.root and job.step.is_anew:  # erased text would live on in them
            raise SparkEmbedError("--from-scratch cannot begin at the store's own vectors; add --init-from none")
        store = Store(source)
        start = copy_artifact(job, store, store.vectors(next(filter(store.models.__contains__, preferred), None)))
    else:
        start = _read(job, VectorFile(source))[1] if files.exists(source) else None
    if start:
        return msgspec.structs.replace(start, tables=())
    if isinstance(earlier, VectorsArtifact) and not job.step.changed_settings(earlier.recipe):
        return earlier
    raise SparkEmbedError(f"there is no {source} to start from; give --init-from a store, a vector file, or none")


def _read(job: Job, source: VectorFile) -> tuple[Imported, VectorsArtifact]:
    source.check()
    report, ngrams = job.engine.once(source.write_tables, job.folder)
    return report, VectorsArtifact(
        tables=(VECTORS, NGRAMS) if ngrams else (VECTORS,),
        model=IMPORTED,
        dim=report.dim,
        words=report.words,
        ngrams=msgspec.convert(ngrams, Ngrams | None),
        is_foreign=True,
    )
