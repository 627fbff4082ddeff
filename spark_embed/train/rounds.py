"""Runs any method: starts or resumes it, checkpoints each round, and writes its vectors."""

import itertools
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, streamed
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store import schemas
from spark_embed.store.artifacts import CheckpointArtifact, Training, VectorsArtifact
from spark_embed.store.held import load_corpus
from spark_embed.store.matrix import Matrix
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.train.fine_tuning import carry_other_words, leaning_on
from spark_embed.train.finishing import Finish
from spark_embed.train.trainer import Checkpoint, Origin, Trainer, VectorRows, word_ranges

ANCHOR_WORDS = 30_000  # the commonest, on which the finish is fitted


def training_step(trainer: type[Trainer], model: str, settings: Settings, needs: Sequence[str], is_anew: bool) -> Step:
    """`needs` are the table that it trains from and then, if it has one, its start."""
    make, uses = partial(_train, trainer, model), (*trainer.uses, "init_from")
    return Step(make, settings, needs, uses, trainer.when_unset, is_anew=is_anew, trains=True)


def _train(kind: type[Trainer], model: str, job: Job) -> VectorsArtifact:
    trainer, origin = kind(job, model), _starting_point(job, kind.most_refreshed)
    is_warm, pretrained = bool(origin and origin.model), 0
    if origin and not is_warm and trainer.fine_tunes:
        pretrained = sum(
            job.engine.map(partial(_count_known, origin, trainer.vocabulary), word_ranges(trainer.vocabulary))
        )
        job.stage.note(f"{pretrained:,} of {trainer.vocabulary.size:,} words begin at {job.settings.init_from}")
    saved = job.writer.manifest.unpublished.get(f"checkpoint/{job.name}")
    if (
        isinstance(saved, CheckpointArtifact)
        and job.step.fits(saved.recipe, job.recipe.inputs)
        and not (job.step.is_anew and saved.warm)
    ):
        stored = Checkpoint[trainer.plan_type]  # type: ignore[name-defined]
        is_warm, checkpoint = saved.warm, msgspec.json.decode(saved.state, type=stored)
        checkpoint = msgspec.structs.replace(
            checkpoint, model=checkpoint.model.under(job.root), data=f"{job.root}/{checkpoint.data}"
        )
        job.stage.note(f"resuming after round {checkpoint.rounds_done}, with {checkpoint.workers} worker(s)")
    else:
        checkpoint = trainer.prepare(job.options.workers or trainer.default_workers(), origin)
    job.stage.begin(checkpoint.progress)
    while checkpoint.progress < 1:
        before = _folders(checkpoint)
        checkpoint = trainer.run_round(checkpoint, job.scratch(f"round-{checkpoint.rounds_done + 1}"))
        _save(job, checkpoint, is_warm)
        for folder in before - _folders(checkpoint):
            files.remove(folder)
        note = f"round {checkpoint.rounds_done}, loss {checkpoint.loss:.4f}"
        job.stage.advance(checkpoint.progress, checkpoint.plan.work, trainer.unit, note)
    training = Training(
        workers=checkpoint.workers,
        rounds=checkpoint.rounds_done,
        loss=checkpoint.loss,
        warm=is_warm,
        matrix=checkpoint.model.relative_to(job.root),
        backlog=origin.backlog if origin and not origin.is_behind else 0.0,
        refreshed=origin.refreshed if origin else 0.0,
        pretrained_words=pretrained,
    )
    return _write_tables(trainer, checkpoint, origin or _earlier_vectors(job), training)


def _count_known(origin: Origin, vocabulary: Vocabulary, ids: tuple[int, int]) -> int:
    return int((origin.ids_of(vocabulary.words(*ids)) >= 0).sum())


def _folders(checkpoint: Checkpoint) -> set[str]:
    return {checkpoint.data} | _model_folders(checkpoint.model)


def _model_folders(model: Matrix) -> set[str]:
    return {block.rpartition("/")[0] for block in model.blocks}


def _save(job: Job, checkpoint: Checkpoint, is_warm: bool) -> None:
    stored = msgspec.structs.replace(
        checkpoint, model=checkpoint.model.relative_to(job.root), data=job.relative(checkpoint.data)
    )
    holds, state = tuple(sorted(map(job.relative, _folders(checkpoint)))), msgspec.Raw(msgspec.json.encode(stored))
    job.writer.remember(
        f"checkpoint/{job.name}", job.stamped(CheckpointArtifact(holds=holds, warm=is_warm, state=state))
    )


def _starting_point(job: Job, most_refreshed: float) -> Origin | None:
    """The previous version's model, if only the text has changed; or else the start that --init-from named."""
    earlier = _earlier_vectors(job)
    training = earlier and earlier.artifact.training
    if earlier and training and not (job.step.is_anew or job.step.changed_settings(earlier.artifact.recipe)):
        before, now = (load_corpus(job.root, each.corpus) for each in (job.previous, job.made))
        known = {shard.digest for shard in before.shards}
        new = {shard.url: shard.tokens for shard in now.shards if shard.digest not in known}
        model = training.matrix.under(job.root)
        trained = msgspec.structs.replace(earlier.artifact, words=earlier.artifact.words - training.carried_words)
        staying, added = {shard.digest for shard in now.shards}, sum(new.values())
        gone = sum(shard.tokens for shard in before.shards if shard.digest not in staying)
        change = max(added, gone) / now.tokens
        origin = Origin(
            job.root,
            trained,
            model,
            new_shards=frozenset(new),
            new_fraction=added / now.tokens,
            backlog=training.backlog + change,
            refreshed=training.refreshed + change,
        )
        if not (origin.is_behind and training.refreshed >= most_refreshed):
            return origin
        job.stage.note(f"training anew, since refreshes have changed {origin.refreshed:.0%} of the text")
    return _start(job)


def _start(job: Job) -> Origin | None:
    start = job.made.version.artifacts.get(job.step.needs[-1])
    if not isinstance(start, VectorsArtifact):
        return None
    if start.dim != job.settings.dim:
        raise SparkEmbedError(
            f"{job.name} starts from {job.settings.init_from}, whose vectors have dimension {start.dim}, "
            f"not {job.settings.dim}; add --dim {start.dim}, or --init-from none"
        )
    return Origin(job.root, start)


def _earlier_vectors(job: Job) -> Origin | None:
    """Those that users already work with, and that the new ones should line up with."""
    earlier = job.previous.version.artifacts.get(job.name)
    fits = isinstance(earlier, VectorsArtifact) and earlier.dim == job.settings.dim
    return Origin(job.root, earlier) if fits else None  # type: ignore[arg-type]


def _write_tables(
    trainer: Trainer, checkpoint: Checkpoint, reference: Origin | None, training: Training
) -> VectorsArtifact:
    job, vocabulary, dim = trainer.job, trainer.vocabulary, trainer.settings.dim
    rows, start = trainer.vector_rows(checkpoint), _start(job) if trainer.fine_tunes else None
    if start:  # evening would take the vectors out of its space
        finish = job.engine.once(_finish_within, rows, vocabulary, start)
    elif reference or trainer.evening is not None:
        finish = job.engine.once(_fitted_finish, rows, vocabulary, trainer.evening, reference)
    else:
        finish = Finish()
    values = vocabulary.size * dim
    ranges = even_ranges(vocabulary.size, max(-(-values // PART_VALUES), 1 + (values > PART_VALUES // 8)))
    numbered, tasks = list(enumerate(ranges)), min(checkpoint.workers, len(ranges))
    write = partial(_write_vectors, job.folder, trainer.model, vocabulary, rows, finish, start, trainer.threads(tasks))
    job.engine.map_batches(write, (numbered[task::tasks] for task in range(tasks)))
    carried = carry_other_words(trainer, start, len(ranges)) if start else 0
    losses = f"loss/{trainer.model}"
    write_part(f"{job.folder}/{losses}", 0, schemas.LOSS, *map(np.array, zip(*checkpoint.losses, strict=True)))
    artifact = VectorsArtifact(
        tables=(job.name, losses),
        holds=tuple(sorted(map(job.relative, _model_folders(checkpoint.model)))),
        model=trainer.model,
        dim=dim,
        words=vocabulary.size + carried,
        training=msgspec.structs.replace(training, carried_words=carried),
    )
    return trainer.write_other_tables(checkpoint, finish, artifact)


def _fitted_finish(rows: VectorRows, vocabulary: Vocabulary, evening: float | None, reference: Origin | None) -> Finish:
    anchors = _anchors(rows, vocabulary)
    finish = Finish() if evening is None else Finish.evening(anchors, evening)
    return finish.lined_up(*_paired(anchors, vocabulary, reference)) if reference else finish


def _finish_within(rows: VectorRows, vocabulary: Vocabulary, start: Origin) -> Finish:
    pairs = _paired(_anchors(rows, vocabulary), vocabulary, start)
    return Finish().lined_up(*pairs).scaled_to(*pairs)


def _anchors(rows: VectorRows, vocabulary: Vocabulary) -> np.ndarray:
    return next(rows([(0, min(vocabulary.size, ANCHOR_WORDS))]))


def _paired(anchors: np.ndarray, vocabulary: Vocabulary, reference: Origin) -> tuple[np.ndarray, np.ndarray]:
    """Those anchors that the reference has too, and its vectors for them."""
    ids = reference.ids_of(vocabulary.words(0, len(anchors)))
    return anchors[ids >= 0], reference.vectors().rows(ids[ids >= 0])


def _write_vectors(
    folder: str,
    model: str,
    vocabulary: Vocabulary,
    rows: VectorRows,
    finish: Finish,
    pretrained: Origin | None,
    threads: int,
    shares: list[list[tuple[int, tuple[int, int]]]],
) -> list[None]:
    numbers, ranges = zip(*itertools.chain(*shares), strict=True)

    def write(part: tuple[int, tuple[int, int], np.ndarray]) -> None:
        number, (start, stop), vectors = part
        words, counts = vocabulary.words(start, stop), vocabulary.counts(start, stop)
        vectors = leaning_on(pretrained, words, counts, finish(vectors)) if pretrained else finish(vectors)
        write_vector_part(folder, model, number, start, words, counts, vectors)

    list(streamed(write, zip(numbers, ranges, rows(ranges), strict=True), threads))
    return [None] * len(shares)
