"""Gives a new row of an SVD's matrix its vector, without solving again."""

from collections.abc import Mapping

import numpy as np

from spark_embed.base.arrow import to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.artifacts import Recipe
from spark_embed.store.cells import Cells
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import matrix_of, open_part
from spark_embed.vectors.space import WordList
from spark_embed.vectors.sparse import vocabulary_of
from spark_embed.vectors.weighting import Weighting, tfidf
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of


def fold_in_word(store: StoreLike, context_counts: Mapping[str, float], method: str = "svd") -> np.ndarray | None:
    """The vector, among those of an SVD model, of a word with this row of `cooccurrence`.

    Contexts outside the vocabulary have no column, as in training. None if no cell of the row is left.
    """
    snapshot = snapshot_of(store)
    recipe = _recipe(snapshot, method)
    if (kind := recipe.settings.svd_matrix) == "tfidf":
        raise SparkEmbedError(f"the SVD in {snapshot.root} has documents for rows; use fold_in_document")
    contexts, counts = list(context_counts), np.array(list(context_counts.values()), float)
    if len(wrong := np.flatnonzero(~(np.isfinite(counts) & (counts >= 0)))):
        raise SparkEmbedError(f"the count of {contexts[wrong[0]]!r} is {counts[wrong[0]]}; give a finite one from 0 up")
    vocabulary = WordList(*vocabulary_of(snapshot))
    ids = vocabulary.ids(contexts)
    for place in np.flatnonzero(ids < 0):
        ids[place] = -1 if (found := vocabulary.find(contexts[place])) is None else found
    row = np.bincount(ids[ids >= 0], counts[ids >= 0], len(vocabulary))
    columns = np.flatnonzero(row).astype(np.int32)
    table = next(name for name in recipe.inputs if name in snapshot.tables)  # a model may have its own co-occurrences
    _, columns, values = Weighting.of(snapshot, table, recipe.settings, kind)(
        Cells(np.zeros_like(columns), columns, row[columns])
    )
    # A word that was never a context has an infinite PMI, and an empty column.
    return _projected(snapshot, method, np.bincount(columns, np.where(np.isfinite(values), values, 0), len(row)))


def fold_in_document(store: StoreLike, text: str, method: str = "svd") -> np.ndarray | None:
    """The vector of a text under latent semantic analysis. None if its tf-idf is all zero."""
    snapshot = snapshot_of(store)
    if _recipe(snapshot, method).settings.svd_matrix != "tfidf":
        raise SparkEmbedError(
            f"the SVD in {snapshot.root} has words for rows; use fold_in_word, or train with --svd-matrix tfidf"
        )
    ids = WordList(*vocabulary_of(snapshot)).ids(snapshot.tokenizer(text))
    idf = to_numpy(snapshot.read("vocabulary", ["idf"])["idf"])
    return _projected(snapshot, method, tfidf(np.bincount(ids[ids >= 0], minlength=len(idf)), idf))


def _recipe(snapshot: Snapshot, method: str) -> Recipe:
    if f"projection/{method}" not in snapshot.tables:
        raise SparkEmbedError(
            f"{snapshot.root} has no SVD named {method}; add one with `spark-embed train STORE --method svd`"
        )
    return snapshot.vectors(method).recipe


def _projected(snapshot: Snapshot, method: str, row: np.ndarray) -> np.ndarray | None:
    if not row.any():
        return None
    dim = snapshot.vectors(method).dim
    tables = (open_part(url).read() for url in snapshot.parts(f"projection/{method}"))
    products = [row[to_numpy(table["id"])] @ matrix_of(table["vector"], dim) for table in tables]
    return np.sum(products, axis=0).astype(np.float32)
