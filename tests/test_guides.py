"""Follows each guide, with the commands that its page shows. Tasks run in this process."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from spark_embed import Store, WordVectors, write_report
from spark_embed.cli.main import main
from spark_embed.embedding import folders
from spark_embed.pipeline import tuning, update
from tests.corpora import topic_lines, write_shards
from tests.events.logs import saved, walks
from tests.test_docs import blocks, commands

ROYAL_LINES = ["the king and the queen"] * 20
PAIRS = [(f"cat{n}", f"{other}{n + 1}", rating) for n in range(10) for other, rating in (("cat", 9), ("ship", 1))]


@pytest.fixture(autouse=True)
def without_spark(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    for module in (update, tuning, folders):
        monkeypatch.setattr(module, "engine_for", lambda *_: engine)


@pytest.fixture
def corpus(tmp_path):
    write_shards(tmp_path / "corpus", topic_lines(300), ROYAL_LINES)
    Path("pairs.txt").write_text("".join(f"{first} {second} {rating}\n" for first, second, rating in PAIRS))


@pytest.fixture
def follow(capsys):
    def follow(steps, replacing=("", "")):
        for arguments in steps:
            assert main([each.replace(*replacing) for each in arguments]) == 0, (arguments, capsys.readouterr().err)
        return capsys.readouterr().out

    return follow


def test_first_vectors(corpus, follow):
    printed = follow(commands("docs/guides/first-vectors.md"))
    assert "320 documents" in printed and "quality" in printed
    assert Store("store", 3).vectors("wide").dim == 300
    assert sorted(Store("store").methods) == ["fasttext-cbow", "sgns"]
    assert "wide" in Path("report.html").read_text()


def test_a_nightly_refresh(tmp_path, follow):
    page, here = "docs/guides/nightly-refresh.md", ("/shared", str(tmp_path))
    Path("embed.toml").write_text(*blocks(page, "toml"))
    first, *later = commands(page)
    write_shards(tmp_path / "reviews/dt=2026-03-01", topic_lines(300))
    follow([first], here)
    write_shards(tmp_path / "reviews/dt=2026-03-02", topic_lines(50, 1))
    printed = follow(later, here)
    assert "Shards added:" in printed and "Version 1 is current" in printed
    store = Store("embed")
    assert (store.number, store.corpus.documents, store.settings.min_count) == (3, 350, 10)
    assert [json.loads(path.read_text())["outcome"] for path in Path("embed/runs").iterdir()] == ["published"] * 3


def test_recommendations(tmp_path, follow):
    saved(tmp_path / "log/day-1.csv", walks(200).to_csv(index=False) + "5,,\n")
    saved(tmp_path / "later/day-2.csv", walks(20, seed=1, first=200))
    printed = follow(commands("docs/guides/recommendations.md"), ("10m", "1s"))
    assert "200 sequences, 1,600 events, 60 items" in printed and "1 with no item" in printed
    assert "220 sequences" in printed and "the commonest items" in printed
    scores = follow([["evaluate", "shop", "--next", "later", "--json", "-k", "3"]])
    assert json.loads(scores)[0]["hit_rate"] > 0.4
    write_report(Store("shop"), "report.html")
    assert "co-occurrence counts, window" in Path("report.html").read_text()


def test_pretrained_vectors(corpus, follow):
    words = ["king", "queen", "emperor", *sorted({word for pair in PAIRS for word in pair[:2]})]
    given = np.random.default_rng(0).normal(size=(len(words), 300)).round(3)
    lines = [" ".join([word, *map(str, vector)]) for word, vector in zip(words, given, strict=True)]
    Path("pretrained.vec").write_text("\n".join([f"{len(words)} 300", *lines, ""]))
    printed = follow(commands("docs/guides/pretrained.md"))
    assert printed.count(f"{len(words) - 1} words began at") == 2
    for store in ("store", "tuned"):
        vectors = WordVectors.of(store, "sgns")
        np.testing.assert_allclose(vectors.vector("emperor"), given[2], atol=1e-6)
        assert vectors.vector("rock1") is not None
    assert pq.read_table("document-vectors").num_rows == 320
    assert "\nemperor " in Path("tuned.vec").read_text()
