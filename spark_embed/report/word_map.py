"""The report's map of the commonest words, and their neighbours by each method."""

from collections.abc import Mapping

import numpy as np

from spark_embed.report.markup import Markup, chart_text, data, note, shown, tag
from spark_embed.vectors.space import WordSpace, top

CANDIDATES = 100_000  # bounds the time that neighbours take
NEIGHBOURS, BATCH, REGIONS = 10, 256, 10


def word_map(spaces: Mapping[str, WordSpace], size: int) -> list[Markup]:
    if not spaces:
        return [note("This version has no vectors. Train some, or map its counts with --method ppmi.")]
    method, mapped = next(iter(spaces.items()))
    ids = np.arange(min(size, len(mapped)))
    words = mapped.words_at(ids)
    points, regions = _layout(mapped.cosines(ids, len(ids)))
    content = {
        "words": list(map(shown, words)),
        "labels": list(map(chart_text, words)),
        "counts": mapped.counts[ids].tolist(),
        "points": points.astype(float).round(2).tolist(),
        "regions": regions.tolist(),
        "neighbours": {name: _neighbours(space, words) for name, space in spaces.items()},
    }
    is_cut = any(len(space) > CANDIDATES for space in spaces.values())
    return [
        note(
            f"The {len(ids):,} commonest words by {method}, laid out by t-SNE: near words are alike, but long "
            "distances and colours mean nothing. Search or click for a word; drag to zoom, double-click to return."
        ),
        Markup('<input id="search" type="search" placeholder="Find a word" aria-label="Find a word">'),
        tag("span", id="matches", role="status"),
        tag("div", id="map"),
        tag("h3", "Neighbours of ", tag("bdi", id="chosen")),
        note(f"By cosine, among {f'the {CANDIDATES:,} commonest' if is_cut else 'all'} words."),
        tag("div", id="neighbours", class_="columns"),
        data(content, id="words"),
    ]


def _layout(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point for each word, and the region of the map that it lies in."""
    from sklearn.cluster import KMeans
    from sklearn.manifold import TSNE

    size = len(cosines)
    if size == 1:
        return np.zeros((1, 2)), np.zeros(1, int)
    tsne = TSNE(
        metric="precomputed", init="random", perplexity=min(20, (size - 1) / 3), max_iter=500, angle=0.7, random_state=0
    )
    points = tsne.fit_transform(np.maximum(1 - cosines, 0))
    return points, KMeans(min(REGIONS, 1 + size // 20), random_state=0).fit_predict(points)


def _neighbours(space: WordSpace, words: list[str]) -> list[list[tuple[str, float]] | None]:
    """Each word's neighbours; None if this method lacks the word."""
    found: list[list[tuple[str, float]] | None] = [None] * len(words)
    ids = space.ids(words)
    known = np.flatnonzero(ids >= 0)
    for start in range(0, len(known), BATCH):
        places = known[start : start + BATCH]
        for place, cosines in zip(places, space.cosines(ids[places], min(CANDIDATES, len(space))), strict=True):
            near = top(cosines, NEIGHBOURS + 1)
            near = near[near != ids[place]][:NEIGHBOURS]
            values = cosines[near].astype(float).round(2).tolist()
            found[place] = list(zip(map(shown, space.words_at(near)), values, strict=True))
    return found
