"""Compares a new version with the last: the table `changes`, and the scores that the gate judges."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings, take
from spark_embed.base.errors import DamageError
from spark_embed.kernels.streams import renumber
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.steps.word_join import NumbersByWord, WordSource, ids_in
from spark_embed.store import schemas
from spark_embed.store.artifacts import CONTEXT_SCORE, EVALUATION_SCORE, ChangesArtifact, Comparison
from spark_embed.store.cleaning import no_changes
from spark_embed.store.segments import read_segment
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.evaluation import compare_on, quality, score_sets
from spark_embed.vectors.evaluation_sets import Analogies, Pairs, read_sets
from spark_embed.vectors.next_item import compare_next
from spark_embed.vectors.word_vectors import KEPT_IN_TASKS, StoredVectors, WordVectors

COMMON_WORDS = 30_000  # rarer words move by chance
MOVED_WORDS, NEIGHBOURS = 100, 5
SAMPLED_SEGMENTS, SAMPLED_TOKENS, SAMPLED_PAIRS = 3, 200_000, 20_000
THINNED_FROM = 1e-4  # of all tokens: commoner words stand next to everything

WritePart = Callable[[str, int], list[Comparison]]  # given the table's folder and the part's number


def compare_versions(job: Job) -> ChangesArtifact:
    before, after, settings = job.previous, job.made, job.settings
    redone = [name for name, new in after.models.items() if before.models.get(name, new).folder != new.folder]
    has_other_words = (
        all("vocabulary" in each.tables for each in (before, after)) and before.vocabulary != after.vocabulary
    )
    if not (redone or has_other_words):
        return no_changes(job.writer)
    sets, folder = read_sets(settings.eval_files, settings.rating_column), f"{job.folder}/changes"
    parts: list[WritePart] = list(_new_and_dropped(job)) if has_other_words else []
    parts += (partial(_compare, before, after, sets, model) for model in redone)
    scores = job.engine.map(lambda numbered: numbered[1](folder, numbered[0]), enumerate(parts))
    return ChangesArtifact(tables=("changes",), scores=tuple(each for found in scores for each in found))


def _compare(
    before: Snapshot, after: Snapshot, sets: Sequence[Pairs | Analogies], model: str, folder: str, number: int
) -> list[Comparison]:
    old, new = (WordVectors.of(each, model, KEPT_IN_TASKS) for each in (before, after))
    write_part(folder, number, schemas.CHANGES, *_moved(model, old, new))
    scores: list[Comparison] = []
    if after.settings.item_column:
        scores += compare_next(before, after, model)
    elif before.corpus and before.vectors(model).training and len(pairs := _sample_pairs(before, old, new)):
        new_pairs = new.ids(old.take_words(pairs.ravel())).reshape(pairs.shape)
        values = context_score(old, pairs), context_score(new, new_pairs)
        scores.append(Comparison(model, CONTEXT_SCORE, *values, noise=3 / len(pairs) ** 0.5))
    if sets:
        earlier, latest = map(quality, compare_on([old, new], sets))
        if earlier is None:  # the new version may have lost the words that were scored
            earlier = quality(score_sets(old, sets))
        if earlier is not None:
            scores.append(Comparison(model, EVALUATION_SCORE, earlier, latest or 0.0, noise=0.0))
    return scores


def _new_and_dropped(job: Job) -> Iterator[WritePart]:
    old, new = Vocabulary.of(job.previous), Vocabulary.of(job.made)
    for change, own, other in (("new", new, old), ("dropped", old, new)):
        ids = ids_in(job, WordSource(own.size, own.words), WordSource(other.size, other.words))
        yield from (partial(_write_unmatched, change, own, ids, span) for span in ids.ranges)


def _write_unmatched(
    change: str, vocabulary: Vocabulary, ids: NumbersByWord, span: tuple[int, int], folder: str, number: int
) -> list[Comparison]:
    known, places = vocabulary.read(*span), np.flatnonzero(ids.read(*span) < 0)
    changes, nothing = take(strings([change]), np.zeros(len(places))), pa.nulls(len(places))
    columns = take(known["words"], places), changes, nothing, known["counts"][places], nothing, nothing, nothing
    write_part(folder, number, schemas.CHANGES, *columns)
    return []


def _moved(model: str, old: WordVectors, new: WordVectors) -> list[object]:
    if old.dim != new.dim:
        return [[]] * len(schemas.CHANGES)
    new_ids = new.ids(old.first_words(COMMON_WORDS))
    common = np.flatnonzero(new_ids >= 0)
    cosines = np.einsum("ij,ij->i", old.unit_rows(common), new.unit_rows(new_ids[common]))
    order = np.argsort(cosines, kind="stable")[:MOVED_WORDS]
    moved = common[order]

    def neighbours(vectors: WordVectors, ids: np.ndarray) -> list[list[str]]:
        nearest = vectors.nearest(ids, NEIGHBOURS)[0]
        return np.array(vectors.words_at(nearest.ravel()), object).reshape(nearest.shape).tolist()

    labels = ["moved"] * len(moved), [model] * len(moved)
    around = neighbours(old, moved), neighbours(new, new_ids[moved])
    return [old.take_words(moved), *labels, new.counts_at(new_ids[moved]), cosines[order], *around]


def _sample_pairs(snapshot: Snapshot, old: StoredVectors, new: WordVectors) -> np.ndarray:
    """Ids of different words that stand next to each other in the old text, once frequent words are thinned."""
    random, segments, kept_fractions = np.random.default_rng(0), tokenized_corpus(snapshot).segments, _thinning(old)
    found = [np.empty((0, 2), np.int32)]
    for number in random.permutation(len(segments))[:SAMPLED_SEGMENTS]:
        try:
            segment = read_segment(segments[number].name)
        except DamageError:  # the new version may be its repair
            continue
        stream = segment.ids[: 4 * SAMPLED_TOKENS]  # with room for unknown words, which take no place
        used, old_ids = np.unique(stream[stream >= 0]), np.full(len(segment.words), -1, np.int32)
        old_ids[used] = old.ids(take(segment.words, used))
        ids = renumber(stream, old_ids, False)[:SAMPLED_TOKENS]
        distinct, which = np.unique(np.maximum(ids, 0), return_inverse=True)
        keep = kept_fractions(old.counts_at(distinct)) * (new.ids(old.take_words(distinct)) >= 0)
        ids = ids[(ids < 0) | (random.random(len(ids)) < keep[which])]
        pairs = np.column_stack([ids[:-1], ids[1:]])
        found.append(pairs[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])])
    pairs = np.concatenate(found)
    return pairs[random.permutation(len(pairs))[:SAMPLED_PAIRS]]


def _thinning(vectors: StoredVectors) -> Callable[[np.ndarray], np.ndarray]:
    """From words' counts, the fractions of their tokens to keep. Up to half of all tokens stay."""

    def all_counts() -> Iterator[np.ndarray]:
        return (part.head()["counts"] for part in vectors.table.parts())

    def thinned(counts: np.ndarray) -> np.ndarray:
        return np.minimum(1, np.sqrt(THINNED_FROM * tokens / np.maximum(counts, 1)))  # a pretrained word has 0

    tokens = sum(counts.sum() for counts in all_counts())
    mean = sum(thinned(counts) @ counts for counts in all_counts()) / tokens
    return lambda counts: np.minimum(1, thinned(counts) / mean * 0.5)


def context_score(vectors: WordVectors, pairs: np.ndarray) -> float:
    """How much more often a word is nearer to its own partner than to another pair's: 0 by chance, at most 1."""
    first, second = (vectors.unit_rows(column) for column in pairs.T)
    other = np.roll(second, 1, axis=0)
    is_fair = np.roll(pairs[:, 1], 1) != pairs[:, 0]
    return float(np.mean(np.sign(np.einsum("ij,ij->i", first, second - other)) * is_fair))
