"""The table contexts/MODEL: the two sides of a model's own score, for any index of inner products.

Negative sampling learns `input(a) . output(b) = log P(b | a) - log noise(b)` plus a constant, so its bias is log noise.
GloVe learns the log of a count, with a bias of its own. Other methods have no such score, and give their cosine.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.arrays import read_part
from spark_embed.store.artifacts import ContextsArtifact
from spark_embed.store.context_table import write_context_part
from spark_embed.store.matrix import Matrix
from spark_embed.store.store import Snapshot
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.text.subwords import ngram_buckets
from spark_embed.train.glove import Glove
from spark_embed.train.trainer import Trainer
from spark_embed.train.word2vec.training import Word2Vec
from spark_embed.train.word2vec.working_set import keep_probabilities
from spark_embed.vectors.word_vectors import WordVectors

Sides = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, candidates and biases
SidesOf = Callable[[Snapshot, str, int, int], Sides]  # of a model's words from start to stop


def contexts_step(trainer: type[Trainer], model: str, settings: Settings) -> Step:
    sides = _of_word2vec if issubclass(trainer, Word2Vec) else _of_glove if issubclass(trainer, Glove) else _of_cosines
    return Step(partial(_make, sides, model), settings, [f"vectors/{model}"])


def _make(sides: SidesOf, model: str, job: Job) -> ContextsArtifact:
    vectors = job.made.vectors(model)
    ranges = even_ranges(vectors.words, -(-2 * vectors.words * vectors.dim // PART_VALUES))
    job.engine.map(partial(_write_known, sides, job.made, model, job.folder), enumerate(ranges))
    ends = tuple(stop for _, stop in ranges)
    return ContextsArtifact(tables=(job.name,), dim=vectors.dim, ends=ends, candidates=vectors.words)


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


def _of_word2vec(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    artifact, matrix, vocabulary = made.vectors(model), _matrix(made, model), Vocabulary.of(made)
    settings, counts = artifact.recipe.settings, vocabulary.counts()
    inputs = matrix.read(artifact.words + start, artifact.words + stop)
    if shape := artifact.ngrams:
        starts, buckets = ngram_buckets(vocabulary.words(start, stop), shape.shortest, shape.longest, shape.buckets)
        sums, sizes = _extra_sums(made, model, starts, buckets)
        inputs = (inputs + sums) / (1 + sizes[:, None])
    exponent = Word2Vec.when_unset["noise_exponent"] if settings.noise_exponent is None else settings.noise_exponent
    # A word that subsampling thins out follows more often than the model has seen.
    biases = exponent * np.log(counts) - np.log(keep_probabilities(counts, settings.sample, counts.sum()))
    return inputs, matrix.read(start, stop), (biases - np.log(np.sum(counts**exponent, dtype=float)))[start:stop]


def _extra_sums(made: Snapshot, model: str, starts: np.ndarray, buckets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each list of buckets, the sum of the rows that the model has for them, and their number."""
    from scipy.sparse import csr_array

    artifact, matrix = made.vectors(model), _matrix(made, model)
    trained = read_part(f"{made.root}/{artifact.folder}/buckets.arrow")["buckets"]
    used, columns = np.unique(buckets, return_inverse=True)
    rows, is_trained = np.zeros((len(used), matrix.width), np.float32), np.isin(used, trained)
    matrix.copy_rows(np.where(is_trained, 2 * artifact.words + np.searchsorted(trained, used), -1), rows)
    lists = csr_array((is_trained[columns].astype(np.float32), columns, starts), (len(starts) - 1, len(used)))
    return lists @ rows, lists.sum(axis=1)


def _of_glove(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    rows, dim = _matrix(made, model).read(2 * start, 2 * stop), made.vectors(model).dim
    return rows[::2, :dim], rows[1::2, :dim], rows[1::2, dim]


def _of_cosines(made: Snapshot, model: str, start: int, stop: int) -> Sides:
    rows = WordVectors.of(made, model).unit_rows(np.arange(start, stop))
    return rows, rows, np.zeros(len(rows))
