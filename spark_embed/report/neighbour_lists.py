"""The neighbours that the report holds: those of the mapped words, and then theirs, so that each can be followed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spark_embed.vectors.space import WordSpace, top
from spark_embed.vectors.word_vectors import WordVectors

CANDIDATES = 100_000  # bounds the time that neighbours take
MOST_LISTED = 20_000  # words with neighbours of their own; bounds the file's size
NEIGHBOURS, BATCH = 10, 256

Near = list[tuple[str, float]]


class NeighbourLists(NamedTuple):
    words: list[str]  # the mapped ones first
    listed: int  # how many of the words have lists
    # By model and word: each neighbour's place in `words`, and its cosine in hundredths. None if the model lacks it.
    lists: dict[str, list[list[int] | None]]


def neighbour_lists(spaces: Mapping[str, WordSpace], mapped: list[str]) -> NeighbourLists:
    found = {model: _among_commonest(space, mapped) for model, space in spaces.items()}
    rows = [near for of_model in found.values() for near in of_model if near]
    by_rank = (near[rank][0] for rank in range(NEIGHBOURS) for near in rows if rank < len(near))
    words = list(dict.fromkeys([*mapped, *by_rank]))
    listed = words[:MOST_LISTED]
    for model, space in spaces.items():
        if isinstance(space, WordVectors):  # a sparse model would read its whole table for every batch
            found[model] += _among_themselves(space, listed, len(mapped))
    places = {word: place for place, word in enumerate(words)}

    def coded(near: Near | None) -> list[int] | None:
        return None if near is None else [part for word, cosine in near for part in (places[word], round(100 * cosine))]

    return NeighbourLists(words, len(listed), {model: list(map(coded, lists)) for model, lists in found.items()})


def _among_commonest(space: WordSpace, words: list[str]) -> list[Near | None]:
    found: list[Near | None] = [None] * len(words)
    ids = space.ids(words)
    known = np.flatnonzero(ids >= 0)
    for start in range(0, len(known), BATCH):
        places = known[start : start + BATCH]
        for place, cosines in zip(places, space.cosines(ids[places], min(CANDIDATES, len(space))), strict=True):
            near = top(cosines, NEIGHBOURS + 1)
            near = near[near != ids[place]][:NEIGHBOURS]
            found[place] = list(zip(space.words_at(near), cosines[near].tolist(), strict=True))
    return found


def _among_themselves(vectors: WordVectors, words: list[str], first: int) -> list[Near | None]:
    """The neighbours of `words[first:]`."""
    ids = vectors.ids(words)
    known = np.flatnonzero(ids >= 0)
    held = [words[place] for place in known]
    found: list[Near | None] = [None] * len(words)
    if len(asked := np.flatnonzero(known >= first)):
        nearest, cosines = WordVectors(held, vectors.rows(ids[known])).nearest(asked, NEIGHBOURS)
        for place, near, values in zip(known[asked], nearest.tolist(), cosines.tolist(), strict=True):
            found[place] = [(held[other], value) for other, value in zip(near, values, strict=True)]
    return found[first:]
