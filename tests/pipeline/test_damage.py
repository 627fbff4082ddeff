"""A run deletes only what it wrote. Damage is noticed, and repaired where the source still exists."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.cli.main import main
from spark_embed.pipeline import catalog
from spark_embed.store.inventory import all_files
from tests.corpora import cells, matrix, rows, topic_lines, topic_purity, write_shards
from tests.stores import assert_whole, leftovers


def delete(path):
    path.unlink()


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zero(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 2 // 3)
        file.write(bytes(min(4096, path.stat().st_size // 4)))


def all_bytes(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "runs" not in path.parts}


def test_a_users_files_within_the_store_stay(run, store, topics):
    run(topics)
    names = "data/new.txt", "data/sub/more.txt", "segments/a.tokens", "runs/0.json", "heartbeats/mine", ".writing-desk"
    for name in names:
        (store / name).parent.mkdir(exist_ok=True)
        (store / name).write_text("cat1 cat2\n" * (1 + names.index(name)))
    spark_embed.export_vectors(store, store / "data/vectors.bin", "word2vec-bin")
    assert run(store / "data", append=True, exclude="*.bin").shards["added"] == [str(store / n) for n in names[:2]]
    spark_embed.prune(store, keep_versions=1)
    assert all((store / name).exists() for name in (*names, "data/vectors.bin"))


@pytest.mark.parametrize("lost", ["all", "newest"])
def test_a_copy_without_its_manifests_is_left_alone(count, store, topics, lost):
    count(topics)
    first = set((store / "manifests").iterdir())
    count(topics, min_count=2)
    for path in set((store / "manifests").iterdir()) - (first if lost == "newest" else set()):
        path.unlink()
    before = all_bytes(store)
    with pytest.raises(SparkEmbedError, match="incomplete copy"):
        count(topics)
    assert all_bytes(store) == before


def test_views_in_a_metastore_outlive_a_run_without_it(count, spark, store, topics, tmp_path, monkeypatch):
    def refresh(has_metastore, **options):
        with monkeypatch.context() as patch:
            patch.setattr(catalog, "_has_metastore", lambda *_: has_metastore)
            if not has_metastore:  # such a session's views are its own
                patch.setattr(catalog, "_write_views", lambda *_: None)
            return count(topics, tables="vocabulary", spark=spark, **options)

    spark.sql(f"CREATE DATABASE lasting LOCATION '{tmp_path}/warehouse'")
    refresh(True, catalog="lasting")
    write_shards(topics, ["moon"], first=2)
    refresh(False)
    assert spark_embed.prune(store, keep_versions=1) == []
    assert spark.table("lasting.vocabulary").count() == 100
    assert refresh(True, keep_versions=1, keep_days=0).version == 3
    assert spark.table("lasting.vocabulary").count() == 101
    assert [version.number for version in Store(store).manifest.versions] == [3]


def test_prune_frees_a_full_disk(count, topics, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        for window in (2, 3):
            count(topics, disk / "store", window=window)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(3 << 20))
        assert spark_embed.prune(disk / "store", keep_versions=1) == [1]
        assert leftovers(disk / "store") == set()
        assert shutil.disk_usage(disk).free > 0
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("harm", [delete, cut, zero])
def test_a_harmed_table_is_not_built_upon(count, store, topics, tmp_path, harm):
    count(topics, tables="cooccurrence")
    harm(Path(Store(store).parts("cooccurrence")[-1]))
    count(topics, tables="ppmi")
    count(topics, tmp_path / "sound", tables="ppmi")
    assert cells(store, "ppmi") == cells(tmp_path / "sound", "ppmi")


@pytest.mark.parametrize("harm", [delete, cut, zero])
@pytest.mark.parametrize("ending", ["tokens", "counts"])
def test_a_harmed_segment_is_read_again_from_its_source(run, store, topics, tmp_path, harm, ending):
    run(topics, tables="tfidf")
    harm(next((store / "segments").glob(f"*.{ending}")))
    later = write_shards(tmp_path / "later", topic_lines(50, 5))
    run(later, append=True)
    run([topics, later], tmp_path / "sound", tables="tfidf")
    assert sorted(rows(store, "tfidf")) == sorted(rows(tmp_path / "sound", "tfidf"))
    assert Store(store).vectors().training.warm
    assert run(later, append=True, verify=True).outcome == "unchanged"


def test_a_harmed_segment_without_its_source_stops_the_run(count, store, topics, tmp_path):
    count(topics)
    cut(next((store / "segments").glob("*.tokens")))
    shutil.rmtree(topics)
    with pytest.raises(SparkEmbedError, match=r"damage .* needs .*part-00.txt to be read again, and it is gone"):
        count(write_shards(tmp_path / "later", ["more"]), append=True)
    assert Store(store).number == 1


@pytest.mark.parametrize("harm", [delete, zero])
def test_every_file_can_be_repaired(run, store, tmp_path, harm):
    corpus = write_shards(tmp_path / "corpus", topic_lines(200))
    run(corpus, method="fasttext", tables="tfidf,ppmi", phrases=True, buckets=100, epochs=2)
    vocabulary, pristine = rows(store, "vocabulary"), shutil.copytree(store, tmp_path / "pristine")
    by_kind = {(Path(url).parent, Path(url).suffix): Path(url) for url in all_files(Store(store))}
    assert len(by_kind) > 12
    for path in by_kind.values():
        shutil.rmtree(store)
        shutil.copytree(pristine, store)
        harm(path)
        run(corpus, verify=harm is zero)
        assert str(path) not in all_files(Store(store)), path
        assert_whole(store)
        assert rows(store, "vocabulary") == vocabulary


def test_a_harmed_model_is_trained_anew(run, store, topics):
    run(topics)
    zero(store / Store(store).vectors().training.matrix.blocks[0])
    run(write_shards(topics, topic_lines(50, 5), first=2))
    assert not Store(store).vectors().training.warm
    assert topic_purity(store) > 0.98


@pytest.mark.parametrize("harm", [delete, cut, zero])
def test_a_query_of_a_harmed_file_is_one_line(run, store, topics, tmp_path, capsys, harm):
    run(topics, tables="tfidf")
    harm(next(Path(Store(store).folder("vectors/sgns"), "lookup").iterdir()))
    harm(Path(Store(store).parts("tfidf")[0]))
    for verb, *arguments in (["similar", "cat1"], ["documents", "cat1"], ["report", "--to", str(tmp_path / "r.html")]):
        capsys.readouterr()
        assert main([verb, str(store), *arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "is missing or damaged" in line


def test_a_harmed_import_is_named(run, store, topics, tmp_path):
    (tmp_path / "given.txt").write_text("cat1 1 2\n")
    run(topics)
    spark_embed.import_vectors(tmp_path / "given.txt", store)
    delete(Path(Store(store).parts("vectors/imported")[0]))
    with pytest.raises(SparkEmbedError, match="import it again, or --drop it"):
        run(topics)
    spark_embed.import_vectors(tmp_path / "given.txt", store)
    assert matrix(store, "imported").tolist() == [[1, 2]]
    assert len(WordVectors.of(store)) == 100
