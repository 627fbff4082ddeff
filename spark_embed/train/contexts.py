"""The table contexts/MODEL: the two sides of a model's own score, for any index of inner products.

Negative sampling learns `input(a) . output(b) = log P(b | a) - log noise(b)` plus a constant, so its bias is log noise.
GloVe learns the log of a count, with a bias of its own. Other methods have no such score, and give their cosine.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.sparse import csr_array

from spark_embed.base.arrow import index_in, take
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.attributes import Attributes
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.artifacts import ContextsArtifact
from spark_embed.store.context_table import write_context_part
from spark_embed.store.matrix import Matrix
from spark_embed.store.store import Snapshot
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.train.glove import Glove
from spark_embed.train.trainer import Trainer
from spark_embed.train.word2vec.layout import Layout
from spark_embed.train.word2vec.trained import TrainedModel
from spark_embed.train.word2vec.training import Word2Vec
from spark_embed.train.word2vec.working_set import keep_probabilities
from spark_embed.vectors.word_vectors import WordVectors

Sides = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, candidates and biases
SidesOf = Callable[[Snapshot, str, int, int], Sides]  # of a model's words from start to stop


def contexts_step(trainer: type[Trainer], model: str, settings: Settings) -> Step:
    sides = _of_word2vec if issubclass(trainer, Word2Vec) else _of_glove if issubclass(trainer, Glove) else _of_cosines
    return Step(partial(_make, sides, model), settings, [f"vectors/{model}"])


def _make(sides: SidesOf, model: str, job: Job) -> ContextsArtifact:
    # A word that only --init-from has was not trained, and so has no score.
    words, dim = job.made.vocabulary.words, job.made.vectors(model).dim
    ranges = even_ranges(words, -(-2 * words * dim // PART_VALUES))
    job.engine.map(partial(_write_known, sides, job.made, model, job.folder), enumerate(ranges))
    ends = tuple(stop for _, stop in ranges)
    if sides is _of_word2vec and Attributes.of(job.made):
        ends += tuple(job.engine.once(_write_new_items, job.made, model, job.folder, len(ends), PART_VALUES // dim))
    return ContextsArtifact(tables=(job.name,), dim=dim, ends=ends, candidates=words)


def _write_known(
    sides: SidesOf, made: Snapshot, model: str, folder: str, numbered: tuple[int, tuple[int, int]]
) -> None:
    number, (start, stop) = numbered
    words = Vocabulary.of(made).words(start, stop)
    write_context_part(folder, model, number, start, words, *sides(made, model, start, stop))


def _matrix(made: Snapshot, model: str) -> Matrix:
    training = made.vectors(model).training
    assert training
    return training.matrix.under(made.root)


def _trained(made: Snapshot, model: str) -> TrainedModel:
    folder, ngrams = made.folder(f"vectors/{model}"), made.vectors(model).ngrams
    return TrainedModel(_matrix(made, model), Layout(Vocabulary.of(made), ngrams, folder, Attributes.of(made)))


def _of_word2vec(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    trained, settings, counts = _trained(made, model), made.vectors(model).recipe.settings, Vocabulary.of(made).counts()
    exponent = Word2Vec.when_unset["noise_exponent"] if settings.noise_exponent is None else settings.noise_exponent
    # A word that subsampling thins out follows more often than the model has seen.
    biases = exponent * np.log(counts) - np.log(keep_probabilities(counts, settings.sample, counts.sum(), len(counts)))
    biases -= np.log(np.sum(counts**exponent, dtype=float))
    return trained.inputs(start, stop), trained.matrix.read(start, stop), biases[start:stop]


def _write_new_items(made: Snapshot, model: str, folder: str, first_number: int, size: int) -> list[int]:
    """Items that have attributes but were not trained. Their query is the mean of the rows that they share with others.

    Returns the id after each part's last.
    """
    trained = _trained(made, model)
    layout, matrix, ends = trained.layout, trained.matrix, [trained.layout.words]
    assert layout.attributes
    items, known = layout.attributes.items(), layout.bucket_table()["buckets"]
    items = take(items, np.flatnonzero(index_in(items, layout.vocabulary.words()) < 0))
    for start in range(0, len(items), size):
        starts, buckets = layout.buckets_of(some := items[start : start + size])
        used, columns = np.unique(buckets, return_inverse=True)
        rows, has_row = np.zeros((len(used), matrix.width), np.float32), np.isin(used, known)
        matrix.copy_rows(np.where(has_row, 2 * layout.words + np.searchsorted(known, used), -1), rows)
        lists = csr_array((has_row[columns].astype(np.float32), columns, starts), (len(some), len(used)))
        if len(kept := np.flatnonzero(sizes := lists.sum(axis=1))):
            queries = (lists @ rows)[kept] / sizes[kept, None]
            write_context_part(folder, model, first_number + len(ends) - 1, ends[-1], take(some, kept), queries)
            ends.append(ends[-1] + len(kept))
    return ends[1:]


def _of_glove(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    rows, dim = _matrix(made, model).read(2 * start, 2 * stop), made.vectors(model).dim
    return rows[::2, :dim], rows[1::2, :dim], rows[1::2, dim]


def _of_cosines(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    rows = WordVectors.of(made, model).unit_rows(np.arange(start, stop))
    return rows, rows, np.zeros(len(rows))
