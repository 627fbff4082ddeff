"""A model's vectors after retrofitting, with what queries need beside them."""

from functools import partial

from spark_embed.base import files
from spark_embed.steps.step import Job, Step
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.store import Snapshot
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.vectors.word_vectors import WordVectors


def retrofitted_step(source: Snapshot, model: str, name: str, vectors: WordVectors) -> Step:
    return Step(partial(_make, source, model, name, vectors), source.settings, why="retrofitting", is_anew=True)


def _make(source: Snapshot, model: str, name: str, vectors: WordVectors, job: Job) -> VectorsArtifact:
    for number, (span, rows) in enumerate(vectors.blocks(max(1, PART_VALUES // vectors.dim))):
        write_vector_part(job.folder, name, number, span.start, vectors.words[span], vectors.counts[span], rows)
    # Queries need the phrases, and fastText's unknown words the n-grams.
    copies = {"phrases": "phrases", f"ngrams/{model}": f"ngrams/{name}"}
    copies = {old: new for old, new in copies.items() if old in source.tables}
    for old, new in copies.items():
        for url in source.parts(old):
            files.write(f"{job.folder}/{new}/{url.rpartition('/')[2]}", files.read(url))
    before = source.vectors(model)
    return VectorsArtifact(
        tables=(job.name, *copies.values()),
        model=name,
        dim=before.dim,
        words=before.words,
        ngrams=before.ngrams,
        is_foreign=before.is_foreign,
        is_retrofitted=True,
    )
