import tomllib

import numpy as np
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, evaluate_next
from spark_embed.pipeline import tuning
from tests.events.logs import saved, walks


@pytest.fixture(autouse=True)
def short_ladders(monkeypatch):
    monkeypatch.setattr(tuning, "LADDERS", {"rate": (1e-5, 0.05, 1e4)})


def test_tuning_mends_a_bad_setting(run, engine, store, tmp_path):
    run(saved(tmp_path / "log.csv", walks(300)), rate=1e-5, epochs=5)
    trials = spark_embed.tune(store, tmp_path / "best.toml", spark=engine)
    assert [trial.options for trial in trials] == [{}, {"rate": 0.05}, {"rate": 1e4}]
    assert trials[0].score + 0.2 < trials[1].score and trials[2].score is None
    assert Store(store).number == 1
    run([], append=True, config=tmp_path / "best.toml")
    assert evaluate_next(store, saved(tmp_path / "later.csv", walks(50, seed=1)))[0].hit_rate > 0.9


def test_a_trial_is_not_scored_on_what_it_trained_on(run, engine, store, tmp_path):
    """The latest tenth takes steps of 20, which no earlier sequence does."""
    log = walks(300)
    log.loc[log.user >= 270, "item"] = (log.user + 20 * np.arange(len(log))) % 60
    run(saved(tmp_path / "log.csv", log), window=1)
    assert evaluate_next(store, saved(tmp_path / "latest.csv", log[log.user >= 270]))[0].hit_rate > 0.9
    first, *others = spark_embed.tune(store, tmp_path / "best.toml", spark=engine, budget="0s")
    assert first.score < 0.4 and len(others) < engine.width


def test_text_is_tuned_on_evaluation_files(engine, store, tmp_path):
    random = np.random.default_rng(0)
    lines = (
        " ".join(f"W{topic}x{word}" for word in random.integers(8, size=8)) for topic in random.integers(3, size=300)
    )
    spark_embed.run(saved(tmp_path / "text.txt", "\n".join(lines)), store, spark=engine, dim=8, rate=1e-5, sample=0)
    with pytest.raises(SparkEmbedError, match="--eval-files"):
        spark_embed.tune(store, tmp_path / "best.toml", spark=engine)
    pairs = (f"W{a}x{w}\tW{b}x{w + 1}\t{9 if a == b else 1}\n" for a in range(3) for b in range(3) for w in range(7))
    spark_embed.tune(
        store, tmp_path / "best.toml", spark=engine, eval_files=[saved(tmp_path / "pairs.tsv", "".join(pairs))]
    )
    spark_embed.train_store(store, method="svd", svd_matrix="tfidf", spark=engine)
    with pytest.raises(SparkEmbedError, match="needs whole documents"):
        spark_embed.tune(
            store, tmp_path / "other.toml", method="svd", spark=engine, eval_files=[tmp_path / "pairs.tsv"]
        )
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == {"models": {"sgns": {"method": "sgns", "rate": 0.05}}}


def test_a_file_of_the_users_is_not_replaced(engine, store, tmp_path):
    with pytest.raises(SparkEmbedError, match="tune did not write it"):
        spark_embed.tune(store, saved(tmp_path / "mine.toml", "dim = 300\n"), spark=engine)
