"""Scores models, and two baselines, by whether they offer the item that comes next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spark_embed.base.arrow import index_in, strings
from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.base.settings import overridden
from spark_embed.kernels.best_companions import best_companions
from spark_embed.kernels.event_order import by_group
from spark_embed.store.artifacts import Comparison, SequencesArtifact
from spark_embed.store.store import Snapshot
from spark_embed.text.events.event_encoder import EventEncoder
from spark_embed.text.events.grouping import Grouping, input_order
from spark_embed.text.listing import as_list, list_shards
from spark_embed.text.reading import read_records
from spark_embed.vectors.recommender import Recommender
from spark_embed.vectors.sequence_sample import SequenceSample
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of

HIT_RATE = "hit rate on the latest events"
OFFERED = 10
MOST_PAIRS, GATE_PAIRS, FEWEST_PAIRS = 100_000, 20_000, 2_000
MOST_SCORES = 1 << 30  # of all pairs against all items, so that a large catalogue gets fewer pairs
COUNTED_EVENTS, LATEST_AMONG = 50_000_000, 2_000_000
COUNT_WINDOWS = (1, 3, 10)


class NoPairs(SparkEmbedError):
    """There is nothing to score on."""


class NextScore(NamedTuple):
    method: str
    hit_rate: float
    ndcg: float
    catalogue: float  # the fraction of the items that were offered at least once
    pairs: int


def evaluate_next(store: StoreLike, events: Any, methods: Sequence[str] = (), k: int = OFFERED) -> list[NextScore]:
    """Scores a store's models, and then the baselines, on files of events that are laid out like its input."""
    snapshot = snapshot_of(store)
    return scores_on(snapshot, read_sequences(snapshot, events), methods, k)


def event_log(snapshot: Snapshot) -> SequencesArtifact:
    if not isinstance(log := snapshot.version.artifacts.get("sequences"), SequencesArtifact):
        raise SparkEmbedError(f"{snapshot.root} holds no events; make a store with --item-column")
    return log


def read_sequences(snapshot: Snapshot, inputs: Any) -> SequenceSample:
    event_log(snapshot)
    settings = overridden(snapshot.settings, {"exclude": ()})
    shards = {shard.url: shard for shard in list_shards(as_list(inputs), settings)}
    ranks = {url: rank for rank, url in enumerate(input_order(list(shards)))}
    encoder, grouping = EventEncoder(), Grouping.of(settings, 1)
    segments = [
        each for url in ranks for rows in read_records(shards[url], settings) for each in encoder.add(url, rows)
    ]
    blocks = [block for segment in (*segments, *encoder.flush()) for _, block in grouping.deal(segment, ranks)]
    return SequenceSample.joined(filter(None, grouping.join(blocks, strings(ranks))[:1]))


def latest_sequences(snapshot: Snapshot) -> SequenceSample:
    return SequenceSample.of(snapshot, LATEST_AMONG).earlier_and_latest()[1]


def scores_on(
    snapshot: Snapshot,
    sequences: SequenceSample,
    methods: Sequence[str] = (),
    k: int = OFFERED,
    with_baselines: bool = True,
) -> list[NextScore]:
    """All are asked the same pairs: those of the items that the store has trained on."""
    if k < 1:
        raise SparkEmbedError(f"cannot offer {k} items; ask for at least 1")
    words = strings(snapshot.read("vocabulary", ["word"])["word"])
    pairs = sequences.pairs(words, _pairs_for(len(words), MOST_PAIRS))
    if not len(pairs):
        raise NoPairs("the events have no two different, known items in a row; give more of them")
    asked, k = np.unique(pairs[:, 0]), min(k, len(words))
    models = methods or [model for model in snapshot.methods if f"contexts/{model}" in snapshot.tables]
    offers = {model: Recommender.of(snapshot, model).offers(asked, k) for model in models}
    scores = [score_of(model, offered, pairs, len(words)) for model, offered in offers.items()]
    if not with_baselines:
        return scores
    ids = SequenceSample.of(snapshot, COUNTED_EVENTS).ids_in(words)
    places, starts = by_group(np.where(ids < 0, len(words), ids), len(words) + 1)

    def counted(name: str, window: int) -> NextScore:
        return score_of(name, best_companions(ids, places, starts, asked, len(words), window, k), pairs, len(words))

    counts = (counted(f"co-occurrence counts, window {window}", window) for window in COUNT_WINDOWS)
    return [*scores, max(counts, key=lambda score: score.hit_rate), counted("the commonest items", 0)]


def score_of(method: str, offers: np.ndarray, pairs: np.ndarray, items: int) -> NextScore:
    """`offers` has a row for each distinct first item of the pairs, in ascending order."""
    hits = offers[np.unique(pairs[:, 0], return_inverse=True)[1]] == pairs[:, 1:]
    gains = hits.mean(axis=0) @ (1 / np.log2(2 + np.arange(offers.shape[1])))
    catalogue = len(np.unique(offers[offers >= 0])) / items
    return NextScore(method, float(hits.sum() / len(pairs)), float(gains), catalogue, len(pairs))


def compare_next(before: Snapshot, after: Snapshot, model: str) -> list[Comparison]:
    """On the latest events of the earlier version, which both have learnt from. Bad new ones get no say."""
    if not all(
        f"contexts/{model}" in each.tables and "sequences" in each.version.artifacts for each in (before, after)
    ):
        return []
    try:
        old, new, latest = Recommender.of(before, model), Recommender.of(after, model), latest_sequences(before)
    except DamageError:  # the new version may be its repair
        return []
    words = old.words[: old.candidates]
    pairs, new_ids = latest.pairs(words, _pairs_for(len(words), GATE_PAIRS)), index_in(words, new.words)
    pairs = pairs[((new_ids[pairs] >= 0) & (new_ids[pairs] < new.candidates)).all(axis=1)]
    if not len(pairs):
        return []
    earlier, later = (
        score_of(model, each.offers(np.unique(own[:, 0]), OFFERED), own, len(words)).hit_rate
        for each, own in ((old, pairs), (new, new_ids[pairs]))
    )
    return [Comparison(model, HIT_RATE, earlier, later, noise=3 * (2 * earlier * (1 - earlier) / len(pairs)) ** 0.5)]


def _pairs_for(items: int, most: int) -> int:
    return most if items * items <= MOST_SCORES else min(max(MOST_SCORES // items, FEWEST_PAIRS), most)
