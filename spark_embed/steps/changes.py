"""Compares a new version with the last: the table `changes`, and the scores that the gate judges."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import index_in, take
from spark_embed.base.errors import DamageError
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.store import schemas
from spark_embed.store.artifacts import ChangesArtifact, Comparison
from spark_embed.store.cleaning import no_changes
from spark_embed.store.segments import read_segment
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.evaluation import compare_on, quality, score_sets
from spark_embed.vectors.evaluation_sets import Analogies, Pairs, read_sets
from spark_embed.vectors.word_vectors import WordVectors

COMMON_WORDS = 30_000  # rarer words move by chance
MOVED_WORDS, NEIGHBOURS = 100, 5
SAMPLED_SEGMENTS, SAMPLED_TOKENS, SAMPLED_PAIRS = 3, 200_000, 20_000
THINNED_FROM = 1e-4  # of all tokens: commoner words stand next to everything
CONTEXT_SCORE, EVALUATION_SCORE = "context score", "score on the evaluation files"


def compare_versions(job: Job) -> ChangesArtifact:
    before, after, settings = job.previous, job.made, job.settings
    redone = [name for name, new in after.models.items() if before.models.get(name, new).folder != new.folder]
    subjects: list[str | None] = [*redone]  # None stands for the vocabulary
    if all("vocabulary" in each.tables for each in (before, after)) and before.vocabulary != after.vocabulary:
        subjects.insert(0, None)
    if not subjects:
        return no_changes(job.writer)
    sets = read_sets(settings.eval_files, settings.rating_column)
    scores = job.engine.map(partial(_compare, before, after, sets, f"{job.folder}/changes"), enumerate(subjects))
    return ChangesArtifact(tables=("changes",), scores=tuple(each for found in scores for each in found))


def _compare(
    before: Snapshot, after: Snapshot, sets: Sequence[Pairs | Analogies], folder: str, numbered: tuple[int, str | None]
) -> list[Comparison]:
    number, model = numbered
    if model is None:
        write_part(folder, number, schemas.CHANGES, *_new_and_dropped(Vocabulary.of(before), Vocabulary.of(after)))
        return []
    old, new = WordVectors.of(before, model), WordVectors.of(after, model)
    new_ids = index_in(old.words, new.words)
    write_part(folder, number, schemas.CHANGES, *_moved(model, old, new, new_ids))
    scores = []
    if before.corpus and before.vectors(model).training and len(pairs := _sample_pairs(before, old, new_ids >= 0)):
        values = context_score(old, pairs), context_score(new, new_ids[pairs])
        scores.append(Comparison(model, CONTEXT_SCORE, *values, noise=3 / len(pairs) ** 0.5))
    if sets:
        earlier, latest = map(quality, compare_on([old, new], sets))
        if earlier is None:  # the new version may have lost the words that were scored
            earlier = quality(score_sets(old, sets))
        if earlier is not None:
            scores.append(Comparison(model, EVALUATION_SCORE, earlier, latest or 0.0, noise=0.0))
    return scores


def _new_and_dropped(before: Vocabulary, after: Vocabulary) -> list[pa.Array | np.ndarray]:
    old, new = before.read(), after.read()
    added, dropped = (np.flatnonzero(index_in(a["words"], b["words"]) < 0) for a, b in ((new, old), (old, new)))
    words = pa.concat_arrays([take(new["words"], added), take(old["words"], dropped)])
    changes = take(pa.array(["new", "dropped"]), np.repeat([0, 1], [len(added), len(dropped)]))
    counts, nothing = np.concatenate([new["counts"][added], old["counts"][dropped]]), pa.nulls(len(words))
    return [words, changes, nothing, counts, nothing, nothing, nothing]


def _moved(model: str, old: WordVectors, new: WordVectors, new_ids: np.ndarray) -> list[object]:
    if old.dim != new.dim:
        return [[]] * len(schemas.CHANGES)
    common = np.flatnonzero(new_ids[:COMMON_WORDS] >= 0)
    cosines = np.einsum("ij,ij->i", old.unit_rows(common), new.unit_rows(new_ids[common]))
    order = np.argsort(cosines, kind="stable")[:MOVED_WORDS]
    moved = common[order]

    def neighbours(vectors: WordVectors, ids: np.ndarray) -> list[list[str]]:
        return [take(vectors.words, row).to_pylist() for row in vectors.nearest(ids, NEIGHBOURS)[0]]

    labels = ["moved"] * len(moved), [model] * len(moved)
    around = neighbours(old, moved), neighbours(new, new_ids[moved])
    return [take(old.words, moved), *labels, new.counts[new_ids[moved]], cosines[order], *around]


def _sample_pairs(snapshot: Snapshot, vectors: WordVectors, is_usable: np.ndarray) -> np.ndarray:
    """Ids of different words that stand next to each other in a version's text, once frequent words are thinned."""
    random, segments = np.random.default_rng(0), tokenized_corpus(snapshot).segments
    keep = np.minimum(1, np.sqrt(THINNED_FROM * vectors.counts.sum() / vectors.counts))
    keep = is_usable * np.minimum(1, keep / np.average(keep, weights=vectors.counts) * 0.5)
    found = [np.empty((0, 2), np.int32)]
    for number in random.permutation(len(segments))[:SAMPLED_SEGMENTS]:
        try:
            ids = read_segment(segments[number].name).ids_in(vectors.words)[:SAMPLED_TOKENS]
        except DamageError:  # the new version may be its repair
            continue
        ids = ids[(ids < 0) | (random.random(len(ids)) < keep[np.maximum(ids, 0)])]
        pairs = np.column_stack([ids[:-1], ids[1:]])
        found.append(pairs[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])])
    pairs = np.concatenate(found)
    return pairs[random.permutation(len(pairs))[:SAMPLED_PAIRS]]


def context_score(vectors: WordVectors, pairs: np.ndarray) -> float:
    """How much more often a word is nearer to its own partner than to another pair's: 0 by chance, at most 1."""
    first, second = (vectors.unit_rows(column) for column in pairs.T)
    other = np.roll(second, 1, axis=0)
    is_fair = np.roll(pairs[:, 1], 1) != pairs[:, 0]
    return float(np.mean(np.sign(np.einsum("ij,ij->i", first, second - other)) * is_fair))
