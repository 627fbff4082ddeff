"""Several models in a store, and the vectors that they start from."""

import json

import numpy as np
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.cli.main import main
from tests.corpora import cells, matrix, rows, topic_lines, topic_purity, write_shards

STILL = {"rate": 1e-9, "force": True}


def dims(store):
    return {name: model.dim for name, model in Store(store).models.items()}


def test_a_named_model_has_its_own_settings(run, store, topics, tmp_path):
    run(topics)
    assert list(run(topics, name="wide", dim=24, tables="neighbours/wide").plan) == ["vectors/wide", "neighbours/wide"]
    assert (dims(store), Store(store).settings.dim) == ({"sgns": 16, "wide": 24}, 16)
    assert list(run(topics, name="sgns", epochs=2).plan) == ["vectors/sgns"]
    assert list(run(topics, dim=8).plan) == ["vectors/sgns"]
    assert list(run(topics, method="wide", from_scratch=True).plan) == ["vectors/wide", "neighbours/wide"]
    run(write_shards(topics, topic_lines(50, 3), first=2))
    assert all(model.training.warm for model in Store(store).models.values())
    assert {model for (model,) in rows(store, "changes", "method")} == {"sgns", "wide"}
    assert topic_purity(store, "wide") > 0.98
    assert spark_embed.export_vectors(store, tmp_path / "wide.txt", method="wide").dim == 24
    run(topics, drop="wide,neighbours/wide")
    assert (dims(store), list(Store(store).version.models)) == ({"sgns": 8}, ["sgns"])


def test_a_model_with_another_window_counts_for_itself(run, count, store, topics, tmp_path):
    run(topics, method="svd")
    assert list(run(topics, name="near", method="svd", window=2).plan) == ["cooccurrence/near", "vectors/near"]
    run(topics, tmp_path / "alone", method="svd", window=2)
    assert cells(store, "cooccurrence/near") == cells(tmp_path / "alone") != cells(store)
    assert np.array_equal(matrix(store, "near"), matrix(tmp_path / "alone"))
    row = {context: weight for (word, context), weight in cells(store, "cooccurrence/near").items() if word == "cat1"}
    assert spark_embed.fold_in_word(store, row, "near") == pytest.approx(
        WordVectors.of(store, "near").vector("cat1"), abs=1e-3
    )
    run(topics, drop="near")
    assert "cooccurrence/near" not in Store(store).tables


def test_models_in_the_config_file(engine, store, topics, tmp_path):
    (config := tmp_path / "embed.toml").write_text(
        'dim = 8\nepochs = 1\n[models.wide]\ndim = 12\n[models.fast]\nmethod = "cbow"\nx-max = 0.5\n'
    )
    spark_embed.run(topics, store, spark=engine, config=config, name="wide", epochs=2)
    own = {name: (model.method, model.own) for name, model in Store(store).version.models.items()}
    assert own == {"wide": ("sgns", {"dim": 12, "epochs": 2}), "fast": ("cbow", {"x_max": 0.5})}
    assert (dims(store), Store(store).settings.epochs) == ({"wide": 12, "fast": 8}, 1)
    assert spark_embed.run(topics, store, spark=engine, config=config).outcome == "unchanged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../up"}, "cannot be named"),
        ({"name": "ppmi"}, "cannot be named"),
        ({"name": "glove", "method": "sgns"}, "is glove, not sgns"),
        ({"name": "both", "method": "sgns,cbow"}, "needs one method"),
        ({"models": {"rare": {"min_count": 1}}}, "holds for the whole store"),
        ({"models": {"typo": {"dimm": 1}}}, "did you mean dim"),
        ({"name": "flat", "dim": 0}, "--dim cannot be 0"),
    ],
)
def test_mistakes_in_a_model(run, store, topics, options, message):
    with pytest.raises(SparkEmbedError, match=message):
        run(topics, **options)
    assert not store.exists()


def test_the_command_reports_as_json(spark, store, topics, capsys):
    assert (
        main(["run", str(topics), "--out", str(store), "--name", "tiny", "--dim", "4", "--epochs", "1", "--json"]) == 0
    )
    record = json.loads(capsys.readouterr().out)
    assert (record["outcome"], record["tokens"], len(record["shards"]["added"])) == ("published", 19_200, 2)
    assert (list(record["losses"]), record["tables"]["vectors/tiny"]) == (["tiny"], Store(store).path("vectors/tiny"))
    assert json.loads(max((store / "runs").iterdir()).read_text()) == record


@pytest.fixture
def pretrained(tmp_path):
    (file := tmp_path / "given.txt").write_text("Cat1 2 0 0 0\nship2 0 2 0 0\nSHIP2 0 0 2 0\n")
    return file


def assert_began_there(store):
    vectors = WordVectors.of(store, "sgns")
    assert [vectors.vector(word) for word in ("cat1", "ship2")] == pytest.approx(2 * np.eye(2, 4), abs=0.3)
    assert Store(store).vectors("sgns").training.pretrained_words == 2


@pytest.mark.parametrize("given_as", ["import", "file", "store"])
def test_the_store_remembers_its_start(engine, store, topics, tmp_path, pretrained, given_as, capsys):
    def run(**options):
        return spark_embed.run(topics, store, spark=engine, **STILL | options)

    if given_as != "file":
        spark_embed.import_vectors(pretrained, store if given_as == "import" else tmp_path / "source")
    start = {
        "import": {},
        "file": {"init_from": pretrained, "dim": 4},
        "store": {"init_from": tmp_path / "source", "dim": 4},
    }
    run(epochs=1, from_scratch=True, **start[given_as])
    assert_began_there(store)
    assert "2 of 100 words begin at" in capsys.readouterr().err
    pretrained.unlink()
    for options in ({"epochs": 2}, {"from_scratch": True}):
        assert "vectors/sgns" in run(**options).plan
        assert_began_there(store)
    with pytest.raises(SparkEmbedError, match="dimension 4, not 8; add --dim 4, or"):
        run(dim=8)
    run(dim=8, init_from="none")
    assert Store(store).vectors("sgns").training.pretrained_words == 0


def test_new_text_in_a_store_of_retrofitted_vectors(run, store, topics, tmp_path):
    run(topics)
    spark_embed.retrofit(store, tuned := tmp_path / "tuned", [["cat1", "ship1"]])
    with pytest.raises(SparkEmbedError, match="--drop retrofitted"):
        run(topics, tuned)
    run(topics, tuned, drop="retrofitted")
    assert Store(tuned).methods == ["sgns"]


def test_new_text_in_a_saved_models_store(run, engine, store, topics, tmp_path):
    from spark_embed.ml import _copy_vectors

    run(topics, phrases=True)
    _copy_vectors(Store(store), "sgns", str(saved := tmp_path / "saved"), engine)
    assert np.array_equal(matrix(saved), matrix(store))
    run(write_shards(tmp_path / "other", topic_lines(800, 7)), saved)
    assert topic_purity(saved) > 0.98


def test_from_scratch_reaches_the_models_that_a_config_file_does_not_name(run, store, topics, tmp_path):
    (config := tmp_path / "nightly.toml").write_text('method = ["sgns"]\n[models.wide]\ndim = 12\n')
    run(topics, config=config)
    assert {"vectors/sgns", "vectors/wide"} <= run(topics, config=config, from_scratch=True).plan.keys()
    with pytest.raises(SparkEmbedError, match="store's own vectors"):
        run(topics, init_from=str(store), from_scratch=True)
