"""Lines of ids in planted groups, whose spelling says nothing about their group."""

import numpy as np

from spark_embed import WordVectors


def basket_lines(lines, groups, pattern="sku{:08d}", is_shuffled=True):
    """Each line has 8 of a group's 10 ids. Also returns each id's group."""
    random = np.random.default_rng(0)
    names = np.array([pattern.format(n) for n in (random.permutation if is_shuffled else range)(10 * groups)])
    chosen = 10 * random.integers(groups, size=(lines, 1)) + np.argsort(random.random((lines, 10)))[:, :8]
    return list(map(" ".join, names[chosen])), {name: number // 10 for number, name in enumerate(names)}


def group_purity(store, groups):
    """The fraction of five nearest neighbours that have the word's group, among the words that have one."""
    vectors = WordVectors.of(store)
    own = np.array([groups.get(word, -1) for word in vectors.words.to_pylist()])
    units, own = vectors.unit_rows(np.flatnonzero(own >= 0)), own[own >= 0]
    nearest = np.argsort(-units[:300] @ units.T)[:, 1:6]
    return np.mean(own[nearest] == own[:300, None])
