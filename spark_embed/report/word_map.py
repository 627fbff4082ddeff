"""The report's map of the commonest words, and their neighbours by each model."""

import shlex
from collections.abc import Mapping

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from sklearn.manifold import TSNE

from spark_embed.report.markup import Markup, data, note, shown, tag
from spark_embed.report.neighbour_lists import CANDIDATES, neighbour_lists
from spark_embed.store.store import Store
from spark_embed.vectors.space import WordSpace

REGIONS = 10


def word_map(store: Store, spaces: Mapping[str, WordSpace], size: int) -> list[Markup]:
    if not spaces:
        return [note("This version has no vectors. Train some, or map its counts with --method ppmi.")]
    model, mapped = next(iter(spaces.items()))
    ids = np.arange(min(size, len(mapped)))
    points, regions = _layout(mapped.cosines(ids, len(ids)))
    near = neighbour_lists(spaces, mapped.words_at(ids))
    version = [] if store.number == store.manifest.current else ["--version", str(store.number)]
    content = {
        "words": list(map(shown, near.words)),
        "listed": near.listed,
        "neighbours": near.lists,
        "counts": mapped.counts[ids].tolist(),
        "points": points.astype(float).round(2).tolist(),
        "regions": regions.tolist(),
        "command": shlex.join(["spark-embed", "similar", store.root, "--method", model, *version]),
        "scope": f"the {CANDIDATES:,} commonest" if max(map(len, spaces.values())) > CANDIDATES else "all",
    }
    zoom = tag("button", "+", id="zoom-in", title="Zoom in"), tag("button", "−", id="zoom-out", title="Zoom out")
    panel = tag("h3", tag("bdi", id="chosen")), tag("p", id="about", class_="note", role="status")
    return [
        note(
            f"The {len(ids):,} commonest words by {model}, laid out by t-SNE: near words are alike, but long "
            "distances and colours mean nothing. Click a word to see its neighbours. To zoom, use + or drag the "
            "mouse; double-click to return."
        ),
        Markup('<input id="search" type="search" placeholder="Find a word" aria-label="Find a word">'),
        tag("span", id="matches"),
        tag(
            "div",
            tag("div", tag("span", id="tip", hidden=""), id="map"),
            tag("div", *zoom, id="zoom"),
            tag("div", *panel, tag("div", id="neighbours"), id="panel"),
            id="explorer",
        ),
        data(content, id="words"),
    ]


def _layout(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point for each word, and the region of the map that it lies in."""
    size = len(cosines)
    if size == 1:
        return np.zeros((1, 2)), np.zeros(1, int)
    tsne = TSNE(
        metric="precomputed", init="random", perplexity=min(20, (size - 1) / 3), max_iter=500, angle=0.7, random_state=0
    )
    points = tsne.fit_transform(np.maximum(1 - cosines, 0))
    return points, KMeans(min(REGIONS, 1 + size // 20), random_state=0).fit_predict(points)
