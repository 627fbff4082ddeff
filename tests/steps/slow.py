"""Slow, obvious counts to compare with."""

from collections import Counter

import numpy as np
import pyarrow as pa

from spark_embed.text.phrase_book import PhraseBook
from tests.corpora import rows


def wide_lines(count, seed):
    """Lines with a few common words and thousands of rare ones."""
    numbers = 30_000 ** np.random.default_rng(seed).random((count, 40))
    return [" ".join(f"{'wé'[number % 2]}{number}" for number in line) for line in numbers.astype(int)]


def phrase_book(learnt, terms=()):
    words = pa.array([phrase.split() for phrase in (*learnt, *terms)], pa.list_(pa.string()))
    return PhraseBook.of(pa.table({"words": words, "score": [1.0] * len(learnt) + [None] * len(terms)}))


def slow_vocabulary(documents, min_count=1):
    counts = Counter(word for document in documents for word in document)
    doc_freqs = Counter(word for document in documents for word in set(document))
    ranked = sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w.encode()))
    return [(number, word, counts[word], doc_freqs[word]) for number, word in enumerate(ranked)]


def slow_cooccurrence(lines, known, window, by_distance=True, sides="both"):
    weights = Counter()
    for line in lines:
        words = [word for word in line if word in known]
        for at, word in enumerate(words):
            for other in range(max(0, at - window), min(len(words), at + window + 1)):
                if other != at and sides in ("both", "left" if other < at else "right"):
                    weights[word, words[other]] += 1 / abs(other - at) if by_distance else 1
    return dict(weights)


def vocabulary(store):
    return rows(store, "vocabulary", "id", "word", "count", "doc_freq")
