"""Event logs: hit rates against the baselines, and speed against the usual ways."""

import shutil

import numpy as np
import pandas as pd

import spark_embed
from benchmarks.measure import ours, peer, times
from spark_embed.engine.session import local_session
from spark_embed.vectors.next_item import read_sequences, score_of

RETAIL = {"item_column": "StockCode", "sequence_column": "InvoiceNo", "time_column": "InvoiceDate"}
GENERATED = {"item_column": "item", "sequence_column": "session", "time_column": "time"}
EVENTS_PER_FILE = 2_000_000
SHAPE = {"epochs": 3, "window": 5}


def retail(bench, shuffled=False):
    """The earliest nine tenths of the invoices, and the file of the last tenth."""
    days = sorted((bench.shared / "events/retail").glob("*.csv.gz"))
    log = pd.concat([pd.read_csv(day, dtype=str) for day in days], ignore_index=True)
    starts = log.groupby("InvoiceNo", sort=False).InvoiceDate.min().sort_values(kind="stable")
    if shuffled:
        log = log.assign(InvoiceDate=log.InvoiceNo.map(starts)).sample(frac=1, random_state=0)
    is_late = log.InvoiceNo.isin(starts.index[len(starts) * 9 // 10 :])
    return log[~is_late], saved(bench, "later", log[is_late])


def saved(bench, name, log):
    log.to_parquet(path := bench.work / f"events-{name}.parquet", index=False)
    return path


def hit_rate(store, later):
    return spark_embed.evaluate_next(store, later)[0].hit_rate


def event_quality(bench, budget="5m", spark=None):
    spark = spark or local_session()
    for name, shuffled in ("Retail", False), ("Retail, each invoice shuffled", True):
        log, later = retail(bench, shuffled)
        spark_embed.run(saved(bench, "log", log), bench.new_store(), spark=spark, quiet=True, **RETAIL)
        model, counts, commonest = spark_embed.evaluate_next(bench.store, later)
        spark_embed.tune(bench.store, config := bench.work / "best.toml", budget=budget, spark=spark)
        spark_embed.train_store(bench.store, config=config, spark=spark, quiet=True)
        yield {
            "Log": name,
            "Defaults": model.hit_rate,
            f"After `tune`, {budget}": hit_rate(bench.store, later),
            "Co-occurrence counts": counts.hit_rate,
            "Commonest items": commonest.hit_rate,
        }


def event_upkeep(bench, workers=32, appends=30, spark=None):
    spark, (log, later) = spark or local_session(), retail(bench)

    def run(inputs, store, **options):
        spark_embed.run(inputs, store, spark=spark, quiet=True, **RETAIL, **options)

    for count in 1, workers:
        run(saved(bench, "log", log), bench.new_store(), workers=count)
        yield {"Job": f"{count} worker(s)", "Hit rate": hit_rate(bench.store, later)}
    day = log.InvoiceDate.str[:10]
    last_days = sorted(set(day))[-appends:]
    run(saved(bench, "0", log[day < last_days[0]]), bench.new_store(), workers=1)
    for each in last_days:
        run(saved(bench, each, log[day == each]), bench.store, append=True, workers=1)
    yield {"Job": f"1 worker, {appends} daily appends", "Hit rate": hit_rate(bench.store, later)}


def event_attributes(bench, spark=None):
    """A tenth of the items are taken out of the log, and keep only their descriptions."""
    spark, (log, later) = spark or local_session(), retail(bench)
    items = saved(bench, "items", log[["StockCode", "Description"]].drop_duplicates())
    removed = log.StockCode.drop_duplicates().sample(frac=0.1, random_state=0)
    log = saved(bench, "log", log[~log.StockCode.isin(removed)])
    spark_embed.run(log, bench.new_store(), attributes=items, spark=spark, quiet=True, **RETAIL)
    store = spark_embed.Store(bench.store)
    recommender = spark_embed.Recommender.of(store)
    pairs = read_sequences(store, later).pairs(recommender.words, 10**9)
    pairs = pairs[pairs[:, 1] < recommender.candidates]
    is_removed = np.isin(pairs[:, 0], recommender.ids(removed))
    for name, own in ("Removed", pairs[is_removed]), ("Trained", pairs[pairs[:, 0] < recommender.candidates]):
        score = score_of(name, recommender.offers(np.unique(own[:, 0]), 10), own, recommender.candidates)
        yield {"Items asked about": name, "Pairs": score.pairs, "Hit rate": score.hit_rate}


def generated(bench, events, items=100_000):
    """Sessions of ten events on average, which drift through the catalogue. Each file is in order of time."""
    folder = bench.work / "generated-events"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for first in range(0, events, EVENTS_PER_FILE):
        random, size = np.random.default_rng(first), min(EVENTS_PER_FILE, events - first)
        sessions = np.cumsum(random.random(size) < 0.1)
        starts = np.searchsorted(sessions, sessions)
        drift = np.cumsum(random.geometric(0.2, size))
        item = ((items ** random.random(size)).astype(int)[starts] + drift - drift[starts]) % items
        time = 1_700_000_000 + (first + starts) // 100 + 20 * (np.arange(size) - starts)
        log = pd.DataFrame({"session": first + sessions, "item": item, "time": time})
        log.sort_values("time").to_parquet(folder / f"part-{first // EVENTS_PER_FILE:05d}.parquet", index=False)
    return folder


def _our_run(bench, log):
    return ours("run", [log], bench.store, direction="both", negatives=5, **SHAPE, **GENERATED)


def event_speed(bench):
    """All train skip-gram with the same window on both sides. Where they have them: 5 negatives, no subsampling."""
    log = generated(bench, bench.events)
    own = _our_run(bench, log)
    for label, way in ("pandas and gensim", "gensim_on_pandas"), ("`collect_list` and MLlib", "collect_list_mllib"):
        other = peer(way, log=log, **SHAPE)
        yield {
            "Events": bench.events,
            "Whole s": own.seconds,
            "Peer": label,
            "Peer s": other.seconds,
            "Ratio": times(other.seconds, own.seconds),
        }


def event_growth(bench):
    for events in bench.events, 10 * bench.events:
        run = _our_run(bench, generated(bench, events))
        yield {
            "Events": events,
            "Whole s": run.seconds,
            "Training s": run.step("vectors/sgns"),
            "Largest Python process MB": run.largest_python,
            "All processes MB": run.megabytes,
        }
