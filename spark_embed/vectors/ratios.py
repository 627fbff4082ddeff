"""Ratios of co-occurrence probabilities, the observation behind GloVe: solid goes with ice, and gas with steam."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.space import top
from spark_embed.vectors.sparse import ContextRows
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of


class Ratio(NamedTuple):
    word: str
    given_a: float  # P(word | a)
    given_b: float
    ratio: float | None  # infinite for a word never seen with b; None if never seen with either


def ratios(store: StoreLike, a: str, b: str, probes: Sequence[str] = (), k: int = 10) -> list[Ratio]:
    """P(x|a) / P(x|b) for each probe x, with P(j|i) = X_ij / X_i.

    Without probes: the k words that best point to a, then the k that best point to b, the strongest at both ends.
    """
    counts = ContextRows(snapshot_of(store), "cooccurrence")
    given = np.array([counts.require(a), counts.require(b)])
    weights = counts.rows(given).toarray()
    totals = weights.sum(axis=1, keepdims=True)
    if not totals.all():
        raise SparkEmbedError(f"{b if totals[0] else a!r} never stands near another word; choose another")
    shares = weights / totals
    if probes:
        ids = np.array([counts.require(probe) for probe in ([probes] if isinstance(probes, str) else probes)])
    else:
        # A bare ratio favours words seen once. Rank by the lower end of its 95% interval instead.
        smoothed = weights + 0.5
        log_ratio = np.subtract(*np.log(smoothed / totals))
        strength = np.abs(log_ratio) - 1.96 * np.sqrt((1 / smoothed).sum(axis=0))
        strength[given] = -np.inf
        for_a, for_b = (
            top(np.where((sign * log_ratio > 0) & (sign * (shares[0] - shares[1]) > 0), strength, -np.inf), k)
            for sign in (1, -1)
        )
        ids = np.concatenate([for_a, for_b[::-1]])
    return [
        Ratio(word, given_a, given_b, given_a / given_b if given_b else math.inf if given_a else None)
        for word, given_a, given_b in zip(counts.words_at(ids), *shares[:, ids].tolist(), strict=True)
    ]
