"""Runs any method: starts or resumes it, checkpoints each round, and writes its vectors."""

import itertools
from functools import partial

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.arrow import index_in
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, streamed
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store import schemas
from spark_embed.store.held import load_corpus
from spark_embed.store.manifest import Artifact
from spark_embed.store.matrix import Matrix
from spark_embed.store.store import Snapshot, Store
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.train.trainer import Checkpoint, Origin, Trainer, VectorRows, rotated
from spark_embed.vectors.word_vectors import IMPORTED

ANCHOR_WORDS = 30_000


def training_step(trainer: type[Trainer]) -> Step:
    return Step(partial(_train, trainer), trainer.needs, trainer.uses, trainer.when_unset)


def _train(kind: type[Trainer], job: Job) -> Artifact:
    trainer, origin = kind(job), _starting_point(job)
    is_warm = origin is not None
    saved = job.writer.manifest.unpublished.get(f"checkpoint/{job.name}")
    if saved and saved.basis == job.basis and not (job.options.from_scratch and saved.facts["warm"]):
        stored = Checkpoint[trainer.plan_type]  # type: ignore[name-defined]
        is_warm, checkpoint = saved.facts["warm"], msgspec.convert(saved.facts["checkpoint"], stored)
        checkpoint = msgspec.structs.replace(
            checkpoint, model=checkpoint.model.under(job.root), data=f"{job.root}/{checkpoint.data}"
        )
        job.stage.note(f"resuming after round {checkpoint.rounds_done}, with {checkpoint.workers} worker(s)")
    else:
        checkpoint = trainer.prepare(job.options.workers or job.cluster.executors, origin)
    job.stage.begin(checkpoint.progress)
    while checkpoint.progress < 1:
        before = _folders(checkpoint)
        checkpoint = trainer.run_round(checkpoint, job.scratch(f"round-{checkpoint.rounds_done + 1}"))
        _save(job, checkpoint, is_warm)
        for folder in before - _folders(checkpoint):
            files.remove(folder)
        note = f"round {checkpoint.rounds_done}, loss {checkpoint.loss:.4f}"
        job.stage.advance(checkpoint.progress, checkpoint.plan.work, trainer.unit, note)
    return _write_tables(trainer, checkpoint, _reference(job, origin), is_warm)


def _folders(checkpoint: Checkpoint) -> set[str]:
    return {checkpoint.data} | _model_folders(checkpoint.model)


def _model_folders(model: Matrix) -> set[str]:
    return {block.rpartition("/")[0] for block in model.blocks}


def _save(job: Job, checkpoint: Checkpoint, is_warm: bool) -> None:
    data = checkpoint.data.removeprefix(f"{job.root}/")
    stored = msgspec.structs.replace(checkpoint, model=checkpoint.model.relative_to(job.root), data=data)
    job.writer.remember(
        f"checkpoint/{job.name}", job.artifact((), [*_folders(checkpoint)], checkpoint=stored, warm=is_warm)
    )


def _starting_point(job: Job) -> Origin | None:
    previous, dim = job.previous, job.settings.dim
    method, earlier = job.name.removeprefix("vectors/"), previous.version.artifacts.get(job.name)
    if job.options.from_scratch:
        return None
    if earlier and earlier.basis["settings"] == job.basis["settings"]:
        model = msgspec.convert(earlier.facts["model"], Matrix).under(job.root)
        before, now = (load_corpus(job.root, each.version.artifacts["corpus"]) for each in (previous, job.made))
        known = {shard.digest for shard in before.shards}
        new = {shard.url: shard.tokens for shard in now.shards if shard.digest not in known}
        return Origin(previous, method, model, frozenset(new), sum(new.values()) / now.tokens)
    if job.options.init_from:
        source = Store(job.options.init_from)
        method = method if method in source.methods else source.method()
        if (found := source.artifact(f"vectors/{method}").facts["dim"]) != dim:
            raise SparkEmbedError(f"the vectors in {source.root} have dimension {found}, not {dim}; add --dim {found}")
        return Origin(Snapshot(source.root, source.version), method)
    return None if earlier else _same_size(job, IMPORTED)


def _same_size(job: Job, method: str) -> Origin | None:
    earlier = job.previous.version.artifacts.get(f"vectors/{method}")
    fits = earlier and earlier.facts["dim"] == job.settings.dim
    return Origin(job.previous, method) if fits else None


def _reference(job: Job, origin: Origin | None) -> Origin | None:
    """The vectors that users already work with, and that the new ones must line up with."""
    return _same_size(job, job.name.removeprefix("vectors/")) or origin


def _write_tables(trainer: Trainer, checkpoint: Checkpoint, reference: Origin | None, is_warm: bool) -> Artifact:
    job, vocabulary, dim = trainer.job, trainer.vocabulary, trainer.settings.dim
    rows = trainer.vector_rows(checkpoint)
    rotation = job.cluster.once(_rotation, rows, vocabulary, reference) if reference else None
    values = vocabulary.size * dim
    ranges = even_ranges(vocabulary.size, max(-(-values // PART_VALUES), 1 + (values > PART_VALUES // 8)))
    numbered, tasks = list(enumerate(ranges)), min(checkpoint.workers, len(ranges))
    write = partial(_write_vectors, job.folder, trainer.method, vocabulary, rows, rotation, trainer.threads(tasks))
    job.cluster.map_batches(write, (numbered[task::tasks] for task in range(tasks)))
    tables, facts = trainer.write_other_tables(checkpoint, rotation)
    write_part(
        f"{job.folder}/loss/{trainer.method}", 0, schemas.LOSS, *map(np.array, zip(*checkpoint.losses, strict=True))
    )
    return job.artifact(
        [job.name, *tables, f"loss/{trainer.method}"],
        [*_model_folders(checkpoint.model)],
        dim=dim,
        words=vocabulary.size,
        workers=checkpoint.workers,
        rounds=checkpoint.rounds_done,
        loss=checkpoint.loss,
        warm=is_warm,
        model=checkpoint.model.relative_to(job.root),
        **facts,
    )


def _rotation(rows: VectorRows, vocabulary: Vocabulary, reference: Origin) -> np.ndarray | None:
    """The rotation that brings the commonest words closest to their earlier vectors. It changes no cosine."""
    anchors, earlier = min(vocabulary.size, ANCHOR_WORDS), reference.vectors()
    ids = index_in(vocabulary.words()[:anchors], earlier.words)
    if not (ids >= 0).any():
        return None
    new = next(rows([(0, anchors)]))[ids >= 0]
    new /= np.maximum(np.linalg.norm(new, axis=1, keepdims=True), 1e-30)
    left, _, right = np.linalg.svd(np.nan_to_num(new.T @ earlier.unit_rows(ids[ids >= 0])).astype(np.float64))
    return (left @ right).astype(np.float32)


def _write_vectors(
    folder: str,
    method: str,
    vocabulary: Vocabulary,
    rows: VectorRows,
    rotation: np.ndarray | None,
    threads: int,
    shares: list[list[tuple[int, tuple[int, int]]]],
) -> list[None]:
    known, (numbers, ranges) = vocabulary.read(), zip(*itertools.chain(*shares), strict=True)

    def write(part: tuple[int, tuple[int, int], np.ndarray]) -> None:
        number, (start, stop), vectors = part
        words, counts = known["words"][start:stop], known["counts"][start:stop]
        write_vector_part(folder, method, number, start, words, counts, rotated(vectors, rotation))

    list(streamed(write, zip(numbers, ranges, rows(ranges), strict=True), threads))
    return [None] * len(shares)
