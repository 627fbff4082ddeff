import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.pipeline import publisher
from spark_embed.steps import corpus as corpus_step
from spark_embed.steps import tokenizing
from spark_embed.train import trainer
from spark_embed.train.methods import METHODS
from tests.corpora import cells, matrix, rows, topic_lines, topic_of, topic_purity, write_shards, zipf_lines


def count_tables(store):
    return rows(store, "vocabulary"), sorted(rows(store, "documents")), sorted(rows(store, "tfidf")), cells(store)


def median_cosine(before, after):
    words = before.words.to_pylist()
    return np.median(np.sum(before.unit_rows(before.ids(words)) * after.unit_rows(after.ids(words)), axis=1))


def records(store):
    return [json.loads(path.read_text()) for path in sorted((store / "runs").iterdir())]


def test_count_tables_equal_a_rebuild(count, store, tmp_path):
    corpus = write_shards(
        tmp_path / "corpus", *(zipf_lines(60, seed) for seed in range(4)), ["rising falling"] * 2, ["falling"] * 2
    )
    count(corpus, min_count=3)
    ids = dict(rows(store, "documents", "source", "doc_id"))
    (corpus / "part-05.txt").unlink()
    write_shards(corpus, zipf_lines(70, 9), first=1)
    write_shards(corpus, ["rising new"], first=6)
    assert count(corpus, min_count=3).plan["corpus"] == "1 shard(s) added, 1 shard(s) changed, 1 shard(s) removed"
    count(corpus, tmp_path / "rebuilt", min_count=3)
    assert count_tables(store) == count_tables(tmp_path / "rebuilt")
    assert {("rising", "new"), ("falling", "dropped")} <= set(rows(store, "changes", "word", "change"))
    assert all(
        ids[source] == doc_id for source, doc_id in rows(store, "documents", "source", "doc_id") if "-02" in source
    )


def test_only_new_shards_are_read(count, store, topics, monkeypatch):
    count(topics)
    read, read_records = [], tokenizing.read_records
    monkeypatch.setattr(tokenizing, "read_records", lambda one, *rest: read.append(one.url) or read_records(one, *rest))
    count(write_shards(topics, ["one more"], first=2))
    assert (len(rows(store, "documents")), read) == (1601, [str(topics / "part-02.txt")])


def test_settings_redo_only_what_they_affect(run, store, topics):
    run(topics, method="sgns,glove", tables="tfidf")
    assert run(topics, workers=3, threads=2).outcome == "unchanged"
    assert run(topics, x_max=20, dry_run=True).plan == {"vectors/glove": "--x-max changed"}
    assert Store(store).number == 1
    assert run(topics, negatives=3).plan == {"vectors/sgns": "--negatives changed"}
    assert run(topics, window=5).plan.keys() == {"cooccurrence", "vectors/glove"}
    assert run(topics).outcome == "unchanged"
    assert (Store(store).settings.negatives, Store(store).methods) == (3, ["sgns", "glove"])
    os.utime(topics / "part-00.txt", (0, 0))
    assert run(topics).plan.keys() == {"corpus", "documents", "tfidf"}


def test_only_drop_removes_a_table(run, count, store, topics):
    run(topics, method="glove,cbow")
    with pytest.raises(SparkEmbedError, match="which vectors/glove is made from"):
        run(topics, drop="cooccurrence")
    run(topics, drop="glove")
    assert Store(store).methods == ["cbow"]
    assert "cooccurrence" in Store(store).tables
    with pytest.raises(SparkEmbedError, match="would leave vectors/cbow behind"):
        count(write_shards(topics, ["more text"], first=2))


def test_a_flag_beats_the_config_file_which_beats_the_store(run, store, topics, tmp_path):
    run(topics, negatives=2, window=2, seed=2)
    (config := tmp_path / "embed.toml").write_bytes(b"\xef\xbb\xbfwindow = 3\r\nseed = 3\r\nmin-count = 2\r\n")
    run(topics, config=config, seed=4)
    settings = Store(store).settings
    assert (settings.negatives, settings.window, settings.seed, settings.min_count) == (2, 3, 4, 2)


def test_append_keeps_shards_whose_files_are_gone(count, store, tmp_path):
    for day in (1, 2, 3):
        count(folder := write_shards(tmp_path / f"dt={day}", [f"day{day} text"] * 10**day), append=True)
        shutil.rmtree(folder)
    write_shards(latest := tmp_path / "dt=4", ["day4"], ["unwanted"])
    count(latest, append=True, exclude=["dt=1", "part-01.txt"])
    assert dict(rows(store, "vocabulary", "word", "count")) == {"text": 1100, "day2": 100, "day3": 1000, "day4": 1}
    with pytest.raises(SparkEmbedError, match=r"dt=2/part-00.txt to be read again"):
        count(latest, append=True, keep_case=True)


def test_a_shard_that_changes_after_listing_is_caught(count, topics, monkeypatch):
    make_corpus = corpus_step.make_corpus

    def grow_then_read(job, diff):
        write_shards(topics, ["late text"])
        return make_corpus(job, diff)

    monkeypatch.setattr(corpus_step, "make_corpus", grow_then_read)
    with pytest.raises(SparkEmbedError, match=r"part-00.txt changed while it was being read"):
        count(topics)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("largest_backlog", [0, 1], ids=["on all text", "on the changes"])
def test_a_refresh_learns_new_words_and_keeps_old_ones(run, store, topics, monkeypatch, method, largest_backlog):
    monkeypatch.setattr(trainer, "LARGEST_BACKLOG", largest_backlog)
    run(topics, method=method, epochs=15, dim=8)
    before = WordVectors.of(store)
    renamed = {f"cat{number}": f"cat{number + 25}" for number in range(20)}
    lines = (line.split() for line in topic_lines(600, 2))
    write_shards(topics, [" ".join([*w[:5], *(renamed.get(word, word) for word in w[5:])]) for w in lines], first=2)
    run(topics, workers=2)
    assert Store(store).vectors(method).training.warm
    assert topic_purity(store, words=[f"cat{number}" for number in range(25, 45)]) > 0.95
    assert topic_purity(store) > 0.98
    assert median_cosine(before, WordVectors.of(store)) > 0.9
    moved = [row for row in rows(store, "changes") if row[1] == "moved"]
    assert [row[4] for row in moved] == sorted(row[4] for row in moved)
    assert moved[0][5] == [near.word for near in before.similar(moved[0][0], 5)]
    write_shards(topics, topic_lines(50, 3), first=3)
    assert run(topics).outcome == "published"  # no new words


@pytest.mark.parametrize("method", ["sgns", "fasttext"])
def test_fasttext_alone_is_trained_anew_after_much_change(run, store, tmp_path, method):
    added = [topic_lines(size, seed + 1) for seed, size in enumerate([400, 20, 200, 200])]
    shards = sorted(write_shards(tmp_path / "corpus", topic_lines(1500), *added).iterdir())
    warm = []
    for count in range(1, 6):
        run(shards[:count], method=method)
        warm.append(Store(store).vectors(method).training.warm)
    assert warm == [False, True, True, method == "sgns", True]


@pytest.mark.parametrize("change", ["added", "removed"])
def test_small_changes_add_up_until_a_refresh_trains_on_all_text(run, store, tmp_path, change):
    def input_of_a_ship():
        model = Store(store).vectors()
        row = model.words + WordVectors.of(store).ids(["ship1"])[0]
        return model.training.matrix.under(str(store)).read(row, row + 1)

    cats = [topic_lines(36, seed, ["cat"]) for seed in range(4)]
    shards = sorted(write_shards(tmp_path / "corpus", topic_lines(1500), *cats).iterdir())
    moved = []
    for count in range(1, 6) if change == "added" else range(5, 0, -1):
        before = input_of_a_ship() if store.exists() else None
        run(shards[:count])
        moved.append(not np.array_equal(before, input_of_a_ship()))
    assert moved == [True, False, False, True, False]  # each change is a little over 2% of the text


def test_a_refresh_follows_a_word_whose_count_stays(run, store, tmp_path):
    def shard(seed, topic):
        return [*topic_lines(300, seed), *(f"{topic}{n % 25} jaguar {topic}{n * 7 % 25}" for n in range(60))]

    corpus = write_shards(tmp_path / "corpus", shard(0, "cat"), *(topic_lines(300, seed) for seed in (1, 2, 3, 4)))
    for seed, topic in enumerate(("cat", "ship")):
        run(write_shards(corpus, shard(seed * 9, topic)), force=True)
        assert {topic_of(near.word) for near in WordVectors.of(store).similar("jaguar", 5)} == {topic}


def test_a_tiny_first_corpus_does_not_hold_training_back(run, store, tmp_path):
    corpus = write_shards(tmp_path / "corpus", [f"cat{n} ship{n} star{n} rock{n}" for n in range(25)] * 5)
    run(corpus)
    run(write_shards(corpus, topic_lines(3000), first=1), force=True)
    run(corpus, tmp_path / "rebuilt")
    refreshed, rebuilt = (rows(each, "loss/sgns", "loss")[-1][0] for each in (store, tmp_path / "rebuilt"))
    assert refreshed == pytest.approx(rebuilt, rel=0.03)


@pytest.mark.parametrize("method", ["sgns", "fasttext", "glove"])
def test_a_rebuild_is_aligned(run, store, topics, tmp_path, method):
    run(topics, method=method)
    before = WordVectors.of(store)
    run(topics, from_scratch=True, seed=5)
    run(topics, tmp_path / "apart", method=method, seed=5)
    assert (
        median_cosine(before, WordVectors.of(store)) > 0.9 > median_cosine(before, WordVectors.of(tmp_path / "apart"))
    )
    if method == "fasttext":
        assert topic_purity(store, words=["ship99"]) == 1


@pytest.mark.parametrize("method", ["sgns", "fasttext", "glove"])
def test_imported_vectors_are_a_starting_point(run, store, topics, tmp_path, method):
    words, vectors = ["cat1", "ship2", "other"], 2 * np.eye(3, 16)
    (file := tmp_path / "given.txt").write_text(
        "".join(f"{w} {' '.join(map(str, v))}\n" for w, v in zip(words, vectors, strict=True))
    )
    spark_embed.import_vectors(file, store)
    run(topics, tmp_path / "second", method=method, rate=1e-9, epochs=1, init_from=store)
    run(topics, method=method, dim=16, rate=1e-9, epochs=1)
    for trained in (store, tmp_path / "second"):
        assert WordVectors.of(trained, method).vector("ship2") == pytest.approx(vectors[1], abs=0.1)
    assert set(Store(store).methods) == {method, "imported"}


def test_removing_rebuilding_and_pruning_erases_a_shard(run, store, topics):
    def holders():
        found = []
        for path in filter(os.path.isfile, store.rglob("*")):
            content = str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
            found += [path] * (b"canary" in content)
        return found

    run(write_shards(topics, ["canary cat1 cat2"] * 20, first=2), method="fasttext,svd", tables="tfidf", phrases=True)
    assert holders()
    (topics / "part-02.txt").unlink()
    run(topics, from_scratch=True)
    assert spark_embed.prune(store, keep_versions=1) == [1]
    assert holders() == []
    assert topic_purity(store) > 0.98


def test_versions_rollback_and_views(run, store, topics):
    def viewed():
        connection = duckdb.connect().execute((store / "views.sql").read_text())
        return connection.sql(
            "SELECT count(*) FROM cooccurrence WHERE word = 'moon1' AND context = 'moon2'"
        ).fetchall()[0][0]

    run(topics, tables="cooccurrence,tfidf")
    first = Store(store)
    before = matrix(store).copy()
    run(write_shards(topics, topic_lines(100, topics=["moon"]), first=2))
    assert np.array_equal(matrix(first), before)
    assert viewed() == 1
    cosine = "SELECT array_cosine_similarity(vector, vector), list_cosine_similarity(vector, vector) FROM vectors_sgns"
    assert duckdb.connect().execute((store / "views.sql").read_text()).sql(cosine).fetchall()[0] == pytest.approx(
        (1, 1)
    )
    assert spark_embed.rollback(store).number == 1
    assert viewed() == 0
    with pytest.raises(SparkEmbedError, match="rolled back to version 1; run with --force"):
        run(topics)
    assert np.array_equal(matrix(store), before)
    assert run(topics, force=True).version == 3
    assert run(topics).outcome == "unchanged"
    assert "moon1" in WordVectors.of(Store(store, 2))


def test_three_versions_and_seven_days_are_kept(count, store, topics, monkeypatch):
    for min_count in range(1, 6):
        count(topics, tables="vocabulary", min_count=min_count)
    assert spark_embed.prune(store) == []

    class NextWeek(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) + timedelta(days=7, minutes=1)

    monkeypatch.setattr("spark_embed.store.cleaning.datetime", NextWeek)
    gone = Store(store, 1).path("vocabulary")
    assert spark_embed.prune(store) == [1, 2]
    assert not os.path.exists(gone)
    assert all(len(Store(store, 3).read(table)) in (0, 100) for table in Store(store, 3).tables)


def test_views_in_the_catalog(run, spark, topics, tmp_path):
    run = partial(run, spark=spark)
    spark.sql(f"CREATE DATABASE embeddings LOCATION '{tmp_path}/warehouse'")
    run(topics, store := tmp_path / "it's a [store]", tables="tfidf", catalog="embeddings")
    run(write_shards(topics, ["moon rock1"] * 9, first=2), store)
    assert spark.sql("SELECT * FROM embeddings.tfidf WHERE word = 'moon'").count() == 9
    assert spark.table("embeddings.vectors_sgns").count() == 101
    assert duckdb.connect().execute((store / "views.sql").read_text()).sql("FROM vectors_sgns").shape == (101, 4)
    run(topics, store, drop="tfidf")
    assert not spark.catalog.tableExists("embeddings.tfidf")


def test_a_hyphen_in_a_models_name_is_an_underscore_in_sql(run, spark, store, topics, tmp_path):
    spark.sql(f"CREATE DATABASE hyphens LOCATION '{tmp_path}/warehouse'")
    run(topics, spark=spark, name="my-model", catalog="hyphens")
    assert spark.table("hyphens.vectors_my_model").count() == 100
    assert len(duckdb.connect().execute((store / "views.sql").read_text()).sql("FROM vectors_my_model")) == 100
    for name, other in ("my_model", "my-model"), ("fasttext_cbow", "fasttext-cbow"):
        with pytest.raises(SparkEmbedError, match=f"{name} and {other} would have one name"):
            run(topics, name=name)


def test_a_users_view_is_not_replaced(count, spark, topics, tmp_path):
    spark.sql(f"CREATE DATABASE taken LOCATION '{tmp_path}/warehouse'")
    spark.sql("CREATE VIEW taken.Vocabulary AS SELECT 7 AS mine")
    with pytest.raises(SparkEmbedError, match="vocabulary is there already"):
        count(topics, spark=spark, tables="vocabulary", catalog="taken")
    assert spark.table("taken.vocabulary").first().mine == 7
    spark.sql("DROP VIEW taken.vocabulary")
    count(topics, spark=spark)
    assert spark.table("taken.vocabulary").count() == 100


def test_the_gate_stops_a_large_removal_before_training(run, store, topics):
    run(topics)
    (topics / "part-00.txt").rename(topics / "moved.txt")
    assert run(topics).plan.keys() == {"corpus"}
    (topics / "part-01.txt").unlink()
    write_shards(topics, topic_lines(3000, 5), first=2)
    with pytest.raises(SparkEmbedError, match=r"remove 9,600 of the store's 19,200 tokens; .*--append"):
        run(topics)
    assert (records(store)[-1]["outcome"], list(records(store)[-1]["step_seconds"])) == ("held back", ["corpus"])
    assert Store(store).number == 2
    assert run(topics, force=True).version == 3


def test_a_dry_run_names_the_shards_and_foresees_the_gate(count, topics):
    count(topics, tables="vocabulary")
    (gone := topics / "part-01.txt").rename(moved := topics / "moved.txt")
    planned = count(topics, dry_run=True)
    assert (planned.shards, planned.objection) == ({"added": [str(moved)], "removed": [str(gone)]}, None)
    moved.unlink()
    with pytest.raises(SparkEmbedError) as held_back:
        count(topics)
    assert count(topics, dry_run=True).objection == str(held_back.value)
    assert count(topics, dry_run=True, force=True).objection is None


def test_pruning_keeps_the_version_that_the_catalog_shows(spark, store, topics, tmp_path, capsys):
    spark.sql(f"CREATE DATABASE lagging LOCATION '{tmp_path}/warehouse'")
    spark_embed.count(topics, store, spark=spark, tables="vocabulary", catalog="lagging")
    assert "no metastore" in capsys.readouterr().err
    (tmp_path / "vectors.txt").write_text("cat1 1 2\n")
    for _ in range(2):  # which starts no Spark for the views
        spark_embed.import_vectors(tmp_path / "vectors.txt", store)
    assert spark_embed.prune(store, keep_versions=1) == [2]


def test_training_leaves_a_data_frames_corpus_alone(count, spark, store):
    count(spark.createDataFrame([[line] for line in topic_lines(100, 0)], "text string"), tables="vocabulary")
    assert list(spark_embed.train_store(store, spark=spark, dim=8, quiet=True).plan) == ["vectors/sgns"]


def test_the_gate_holds_back_worse_vectors_until_forced(run, store, topics):
    run(topics)
    with pytest.raises(SparkEmbedError, match=r"context score of sgns fell .* --force"):
        run(topics, rate=1e-9)
    assert Store(store).number == 1
    forced = run(topics, rate=1e-9, force=True)
    assert (forced.version, forced.plan) == (2, {})


def test_the_gate_scores_evaluation_files(run, store, topics, tmp_path):
    pairs = [f"cat{n} cat{n + 1} 9\ncat{n} ship{n} 1\n" for n in range(20)]
    (ratings := tmp_path / "pairs.txt").write_text("".join(pairs))
    run(topics, eval_files=ratings)
    random = np.random.default_rng(0)
    muddle = [f"cat{n} ship{n} star{n} " * 4 for n in random.integers(0, 25, 6000)]
    with pytest.raises(SparkEmbedError, match="score on the evaluation files of sgns fell"):
        run(write_shards(topics, muddle, first=2), max_quality_drop=0.99)


def test_every_run_leaves_a_record(run, store, topics, tmp_path):
    run(topics)
    run(topics)
    for options in ({"inputs": tmp_path / "absent"}, {"inputs": topics, "dim": 0}):
        with pytest.raises(SparkEmbedError):
            run(**options)
    assert [record["outcome"] for record in records(store)] == ["published", "unchanged", "failed", "failed"]
    assert "absent" in records(store)[2]["error"]


def test_a_store_can_move_and_lie_inside_its_input(run, store, topics):
    run(topics)
    store.rename(moved := topics / "store")
    write_shards(topics, topic_lines(50, 7), first=2)
    assert run(topics, moved).plan["corpus"] == "1 shard(s) added"
    assert topic_purity(moved) > 0.98


def test_skipping_a_bad_record_reads_and_trains_nothing_again(run, store, topics, tmp_path):
    run(topics)
    shutil.rmtree(topics)
    (crawl := tmp_path / "crawl.jsonl").write_text('{"text": "cat1 cat2"}\n{"text": "cut\n')
    run(crawl, append=True, skip_bad_records=True)
    assert Store(store).vectors("sgns").training.warm
    assert len(rows(store, "skipped")) == 1
    with pytest.raises(SparkEmbedError, match=r"crawl.jsonl, line 2"):
        run(crawl, append=True, skip_bad_records=False)


def test_a_dataframe_is_known_by_its_texts_and_ids(count, spark, store):
    def frame(*ids):
        return spark.createDataFrame([(own, "x y") for own in ids], "id string, text string")

    def ids():
        return sorted(source.rpartition("#")[2] for (source,) in rows(store, "documents", "source"))

    count(frame("a", "b"))
    count(frame("c", "d"))
    assert ids() == ["c", "d"]
    with pytest.raises(SparkEmbedError, match="--rewritten keep"):  # the ids may only have been made anew
        count(frame("e", "f"), append=True)
    count(frame("e", "f"), append=True, rewritten="keep")
    assert count(frame("f", "e").repartition(3), append=True).outcome == "unchanged"
    assert ids() == ["c", "d", "e", "f"]


def test_from_scratch_spares_the_methods_that_it_does_not_name(run, store, topics):
    run(topics, method="sgns,cbow")
    run(write_shards(topics, topic_lines(50, 3), first=2), method="cbow", from_scratch=True)
    assert [Store(store).vectors(name).training.warm for name in ("sgns", "cbow")] == [True, False]


def test_a_tiny_corpus_can_lose_a_shard(run, tmp_path):
    corpus = write_shards(tmp_path / "corpus", topic_lines(5), topic_lines(1, 1))
    run(corpus, min_count=1)
    (corpus / "part-01.txt").unlink()
    assert run(corpus, force=True).outcome == "published"


def test_a_version_that_was_rolled_back_to_is_recent(count, store, topics, monkeypatch):
    class LastMonth(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) - timedelta(days=30)

    with monkeypatch.context() as patch:
        patch.setattr("spark_embed.store.writer.datetime", LastMonth)
        for min_count in (1, 2, 3):
            count(topics, tables="vocabulary", min_count=min_count)
    spark_embed.rollback(store, 1)
    assert count(topics, tables="vocabulary", min_count=4, force=True).version == 4
    assert spark_embed.rollback(store).number == 1


def test_a_retry_brings_the_catalog_up_to_date(count, spark, store, topics, tmp_path, monkeypatch):
    def fail(*_):
        raise SparkEmbedError("no metastore")

    spark.sql(f"CREATE DATABASE retried LOCATION '{tmp_path}/warehouse'")
    with monkeypatch.context() as patch, pytest.raises(SparkEmbedError, match="no metastore"):
        patch.setattr(publisher, "update_catalog", fail)
        count(topics, tables="vocabulary", catalog="retried")
    assert count(topics, tables="vocabulary").outcome == "unchanged"
    assert spark.table("retried.vocabulary").count() == 100


def test_a_config_files_paths_are_relative_to_it(count, store, topics, tmp_path):
    (tmp_path / "stop.txt").write_text("cat1\n")
    (tmp_path / "embed.toml").write_text('stop-words = "@stop.txt"\ndocument = "Line"\n')
    count(topics, config=tmp_path / "embed.toml", tables="vocabulary")
    assert (Store(store).settings.stop_words, Store(store).settings.document) == (("cat1",), "line")
