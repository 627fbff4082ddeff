import json
import uuid
from unittest import mock

import pyarrow.parquet as pq
import pytest

import spark_embed
from spark_embed import SparkEmbedError
from spark_embed.base import files
from spark_embed.embedding import folders, result_folder


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(24):  # so that parts hold several files
        write(tmp_path / "in" / f"{number:02d}.jsonl", number, "cat")
    return tmp_path / "in"


def write(path, key, text):
    path.write_text(json.dumps({"id": key, "text": text}) + "\n" + "{broken\n")


def rows(folder):
    fs, path = files.locate(str(folder))
    return pq.read_table(path, filesystem=fs).sort_by("file").to_pylist()


@pytest.fixture(params=["disk", "remote"])
def out(request, tmp_path):
    yield (folder := str(tmp_path / "out") if request.param == "disk" else f"memory://{uuid.uuid4().hex}/out")
    files.remove(folder)


@pytest.fixture
def update(store, engine, inbox, out, tmp_path):
    """Gives the number of documents that it embedded, once the result is seen to equal a new one."""

    def run(inputs=inbox, is_checked=True, **options):
        options |= {"spark": engine, "skip_bad_records": True}
        done = spark_embed.embed_files(inputs, store, out, update=True, **options)
        if is_checked:
            spark_embed.embed_files(inbox, store, anew := tmp_path / uuid.uuid4().hex, **options)
            assert (rows(out), rows(f"{out}/_skipped")) == (rows(anew), rows(anew / "_skipped"))
            assert files.exists(f"{out}/_SUCCESS")
        return done.documents

    assert run() == 24
    return run


def test_only_new_and_changed_files_are_read(update, inbox):
    assert update() == 0
    write(inbox / "new.jsonl", 30, "red")
    assert update(inbox / "new.jsonl") == 1
    write(inbox / "04.jsonl", 4, "blue dog")
    assert update() == 1
    assert update(exclude="07.jsonl") == 0


def test_other_vectors_options_or_types_make_all_rows_again(update, inbox):
    assert update(inbox / "01.jsonl", method="fasttext") == 24
    assert update(method="fasttext", normalise=True) == 24
    write(inbox / "new.jsonl", "a name", "red")
    assert update(method="fasttext", normalise=True) == 25


def test_a_file_that_is_gone_needs_a_decision(update, inbox, out):
    before = rows(out)
    (inbox / "04.jsonl").unlink()
    with pytest.raises(SparkEmbedError, match=r"04\.jsonl .* keep .* drop"):
        update()
    with pytest.raises(SparkEmbedError, match="made again"):
        update(gone_files="keep", weighting="sif")
    assert update(gone_files="keep", is_checked=False) == 0 and rows(out) == before
    assert update(gone_files="drop") == 0


def test_a_lost_part_is_made_again_and_a_foreign_file_stays(update, out):
    files.remove(f"{out}/part-00001.parquet")
    assert 0 < update() < 24
    files.write(foreign := f"{out}/part-00099.parquet", b"mine")
    assert update(normalise=True, is_checked=False) == 24 and files.exists(foreign)


@pytest.mark.parametrize("step", ["_remove_parts", "_finish"])
def test_an_update_that_stops_midway_is_finished_by_the_next(update, inbox, out, step):
    write(inbox / "04.jsonl", 4, "blue dog")
    with mock.patch.object(result_folder, step, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        update()
    assert not files.exists(f"{out}/_SUCCESS")
    assert update() == 0


def test_two_updates_at_once_do_not_mix(update, inbox):
    write(inbox / "new.jsonl", 30, "red")
    list_shards = folders.list_shards

    def overtaken(*arguments):
        with mock.patch.object(folders, "list_shards", list_shards):
            update()
        return list_shards(*arguments)

    with mock.patch.object(folders, "list_shards", overtaken), pytest.raises(SparkEmbedError, match="another job"):
        update()
    assert update() == 0
