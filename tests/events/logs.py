"""Small event logs, and what a store has made of them."""

import numpy as np
import pandas as pd

from spark_embed import Store
from spark_embed.store.held import load_corpus
from spark_embed.store.segments import read_segment

COLUMNS = {"item_column": "item", "sequence_column": "user", "time_column": "time"}
START = 1_700_000_000
ITEMS = 60


def walks(sequences=600, seed=0, first=0):
    """Each item is followed by one of the next three, round a circle."""
    random = np.random.default_rng(seed)
    items = (random.integers(ITEMS, size=(sequences, 1)) + random.integers(1, 4, (sequences, 8)).cumsum(axis=1)) % ITEMS
    return _log(items, first)


def baskets(sequences=600, seed=0):
    """Each is drawn from one of six groups of items, in no order."""
    random = np.random.default_rng(seed)
    within = random.random((sequences, 10)).argsort(axis=1)[:, :6]
    return _log(10 * random.integers(ITEMS // 10, size=(sequences, 1)) + within, 0)


def _log(items, first):
    users = first + np.repeat(np.arange(len(items)), items.shape[1])
    times = START + 100 * users + np.tile(np.arange(items.shape[1]), len(items))
    return pd.DataFrame({"user": users, "item": items.ravel(), "time": times})


def saved(path, log):
    path.parent.mkdir(exist_ok=True)
    if isinstance(log, str):
        path.write_text(log)
    else:
        log.to_parquet(path) if path.suffix == ".parquet" else log.to_csv(path, index=False)
    return path


def sequences_in(store):
    """(name, items) of each sequence, sorted."""
    store, found = Store(store), []
    for held in load_corpus(store.root, store.version.artifacts["sequences"]).segments:
        segment = read_segment(f"{store.root}/{held.name}")
        words, lines = segment.words.to_pylist(), np.split(segment.ids, 1 + np.flatnonzero(segment.ids < 0))[:-1]
        found += zip(segment.doc_names.to_pylist(), ([words[id_] for id_ in line[:-1]] for line in lines), strict=True)
    return sorted(found, key=lambda each: (each[0] or "", each[1]))
