import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spark_embed
from spark_embed import Recommender, SparkEmbedError, Store, evaluate_next
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.kernels.best_companions import best_companions
from spark_embed.kernels.event_order import by_group
from spark_embed.store.tables import matrix_of
from spark_embed.train import contexts
from spark_embed.vectors.next_item import HIT_RATE, score_of
from tests.corpora import command, topic_lines, write_shards
from tests.events.logs import COLUMNS, ITEMS, START, baskets, saved, walks

METHODS = ("sgns", "cbow", "fasttext", "glove", "svd")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    options = {"method": METHODS, "tables": "recommendations/sgns", "dim": 16, "threads": 1, "quiet": True, **COLUMNS}
    spark_embed.run(saved(folder / "log.csv", walks()), folder / "store", spark=InProcessEngine(), **options)
    saved(folder / "later.csv", walks(100, seed=1))
    return folder / "store"


def test_the_window_comes_from_the_data(shop, count, store, tmp_path):
    ordered = Store(shop).version.artifacts["sequences"]
    assert ordered.is_ordered and ordered.window <= 3
    count(saved(tmp_path / "baskets.csv", baskets()))
    unordered = Store(store).version.artifacts["sequences"]
    assert not unordered.is_ordered and unordered.window >= 5


def test_recommendations_are_the_best_scores_of_the_contexts(shop):
    sides, table = Store(shop).read("contexts/sgns"), Store(shop).read("recommendations/sgns").to_pandas()
    words = sides["word"].to_pylist()
    scores = matrix_of(sides["query"], 16) @ matrix_of(sides["candidate"], 16).T + sides["bias"].to_numpy()
    np.fill_diagonal(scores, -np.inf)
    assert len(table) == 10 * ITEMS
    for word, row in zip(words, scores, strict=True):
        own, best = table[table.word == word].sort_values("rank"), np.argsort(-row)[:10]
        assert list(own["rank"]) == list(range(1, 11))
        assert list(own.recommended) == [words[id_] for id_ in best]
        np.testing.assert_allclose(own.score, row[best], atol=1e-4)


def test_every_method_and_both_baselines_are_scored(shop):
    *models, counts, commonest = evaluate_next(shop, shop.parent / "later.csv")
    assert [score.method for score in models] == list(METHODS)
    assert min(score.hit_rate for score in models) > 2 * commonest.hit_rate
    assert models[0].hit_rate > 0.98 and counts.hit_rate == 1
    assert commonest.catalogue == 11 / ITEMS and commonest.pairs == 700


@pytest.mark.parametrize("options", [{}, {"sample": 0.01}, {"method": "fasttext"}], ids=str)
def test_the_score_is_the_log_of_a_chance(run, store, tmp_path, options):
    """Items are drawn independently, so any item is followed by the others as often as they occur."""
    log, chances = walks(1500), 1 / np.arange(1, 9)
    log["item"] = np.random.default_rng(0).choice(8, len(log), p=chances / chances.sum())
    run(saved(tmp_path / "log.csv", log), epochs=5, rate=0.01, **options)
    found = dict(Recommender.of(store).recommend(7))
    assert found["0"] - found["5"] == pytest.approx(np.log(6), abs=0.45)


def test_a_session_is_continued_from_its_end(shop):
    done = command("recommend", shop, "30", "sold-out", "10.0", "11", "-k", "3", "--json")
    assert {row["recommended"] for row in json.loads(done.stdout)} == {"12", "13", "14"}
    assert "passed over the unknown 'sold-out'" in done.stderr
    with pytest.raises(SparkEmbedError, match="'sold-out' is not among"):
        Recommender.of(shop).recommend("sold-out")


@pytest.mark.parametrize("method", ["sgns", "glove"])
def test_a_start_may_have_items_that_the_log_lacks(run, shop, store, tmp_path, method):
    log = walks().query("item < 50")
    run(saved(tmp_path / "log.csv", log), init_from=shop, method=method, tables=f"recommendations/{method}")
    assert len(Store(store).read(f"vectors/{method}")) == ITEMS
    offered = Store(store).read(f"recommendations/{method}")["recommended"].to_pylist()
    assert set(offered) == set(map(str, range(50)))
    assert evaluate_next(store, tmp_path / "log.csv")[0].hit_rate > 0.9


def test_text_can_have_recommendations_too(engine, store, tmp_path):
    corpus = write_shards(tmp_path / "text", topic_lines(200))
    spark_embed.run(corpus, store, tables="recommendations/cbow", dim=8, epochs=1, spark=engine, quiet=True)
    assert Store(store).methods == ["cbow"] and len(Store(store).read("recommendations/cbow"))
    with pytest.raises(SparkEmbedError, match="holds no events"):
        evaluate_next(store, corpus)


def test_measures():
    offers, pairs = np.array([[1, 2], [0, -1]]), np.array([[0, 1], [0, 2], [0, 3], [3, 2]])
    assert score_of("m", offers, pairs, 6)[1:] == pytest.approx((2 / 4, (1 + 1 / np.log2(3)) / 4, 3 / 6, 4))


@given(st.lists(st.lists(st.integers(0, 7), max_size=8), min_size=1, max_size=6), st.integers(0, 2), st.integers(1, 8))
def test_the_counts_baseline_equals_a_slow_count(lines, window, k):
    weights = Counter()
    for line in lines:
        for (at, first), (to, second) in ((a, b) for a in enumerate(line) for b in enumerate(line)):
            weights[first, second] += 1 / abs(at - to) if 0 < abs(at - to) <= window else 0
    ids = np.array([id_ for line in lines for id_ in (*line, -1)], np.int32)
    found = best_companions(ids, *by_group(np.where(ids < 0, 8, ids), 9), np.arange(8), 8, window, k)
    for item in range(8):
        others = sorted(set(range(8)) - {item}, key=lambda other: (-weights[item, other], other))
        assert found[item].tolist() == [*others, -1][:k]


def test_a_table_of_several_parts(run, store, tmp_path, monkeypatch):
    log = saved(tmp_path / "log.csv", walks(100))
    run(log, tmp_path / "whole", tables="recommendations/sgns")
    monkeypatch.setattr(contexts, "PART_VALUES", 400)
    run(log, tables="recommendations/sgns")
    assert len(Store(store).parts("contexts/sgns")) == 5
    for table in ("contexts/sgns", "recommendations/sgns"):
        assert Store(store).read(table) == Store(tmp_path / "whole").read(table)


def test_the_gate_holds_back_a_day_that_spoils_the_hit_rate(run, store, tmp_path):
    run(saved(tmp_path / "day-1.csv", walks(300)))
    (score,) = run(saved(tmp_path / "day-2.csv", walks(30, seed=1, first=300)), append=True).scores
    assert score.measure == HIT_RATE and min(score.before, score.after) > 0.9
    robots = walks(6000, seed=2, first=400).assign(
        item=lambda log: (log.item * 7 + log.user % 2 * log.item * 12) % ITEMS
    )
    with pytest.raises(SparkEmbedError, match="held back: the hit rate on the latest events of sgns fell"):
        run(saved(tmp_path / "day-3.csv", robots), append=True)
    assert Store(store).number == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, {"a": [1, 2, 3], "b": []}), ({"session_gap": "1h"}, {"a/1": [1, 2], "a/2": [3], "b/1": []})],
)
def test_embed_gives_the_mean_of_each_sequence(shop, engine, tmp_path, options, expected):
    saved(tmp_path / "log/1.csv", f"user,item,time\na,1,{START}\nb,unknown,{START}\na,3,{START + 9000}\n")
    saved(tmp_path / "log/2.csv", f"user,item,time\na,2,{START + 1}\na,4,never\n")
    done = spark_embed.embed_files(
        tmp_path / "log", shop, tmp_path / "out", spark=engine, skip_bad_records=True, **options
    )
    assert done == (len(expected), 1, 1)
    vectors, found = spark_embed.WordVectors.of(shop), pq.read_table(tmp_path / "out").to_pylist()
    assert {row["id"] for row in found} == set(expected)
    for row in found:
        rows = [vectors.vector(str(item)) for item in expected[row["id"]]]
        assert row["vector"] == (pytest.approx(np.mean(rows, axis=0), abs=1e-5) if rows else None)
