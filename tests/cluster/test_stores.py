"""Every kind of storage, on its real server."""

import contextlib
import os
import sys
import time

import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store
from spark_embed.base import files
from spark_embed.embedding.folders import embed_files
from spark_embed.store.tables import read_table
from tests.cluster.support import SMALL, Process, assert_finds_topics, creators_that_win, race, text, writers_that_win


@pytest.fixture
def folder(request, open_server):
    return f"{open_server(request.param)}/{time.monotonic_ns()}/folder [1]"


def on(*servers):
    return pytest.mark.parametrize("folder", servers, indirect=True)


@on("disk", "s3", "azure", "hdfs")
def test_create_if_absent_has_one_winner(folder):
    files.check_can_hold_store(folder)
    assert creators_that_win(f"{folder}/0", 6) == [bytes(files.read(f"{folder}/0"))]
    # Side by side, as SeaweedFS makes each rival wait a second. Empty, as it fails under many refused uploads.
    winners = race(lambda number: len(creators_that_win(f"{folder}/{number + 1}", 6, empty=True)), 9)
    assert winners == [1] * 9
    assert files.names(folder) == sorted(map(str, range(10)))


@on("disk", "s3", "azure", "hdfs")
def test_one_of_several_runs_gets_the_lease(folder):
    assert writers_that_win(folder, 6) == 1


@on("disk", "s3", "azure", "hdfs")
def test_files_are_written_listed_read_and_removed(folder):
    assert (files.names(folder), files.sizes(folder)) == ([], {})
    for name, content in [("a", b"old"), ("a", b"0123456789"), ("b/empty", b""), ("b/c/d", b"x\ny"), ("bb", b"kept")]:
        files.write(f"{folder}/{name}", content)
    with contextlib.suppress(ZeroDivisionError), files.writing(f"{folder}/a") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert files.sizes(folder) == {"a": 10, "b/empty": 0, "b/c/d": 3, "bb": 4}
    ranges = [(0, None), (0, 3), (4, None), (4, 6)]
    assert [files.read(f"{folder}/a", *each) for each in ranges] == [b"0123456789", b"012", b"456789", b"45"]
    assert files.read(f"{folder}/b/empty") == b""
    with files.reading(f"{folder}/b/c/d") as file:
        assert list(file) == [b"x\n", b"y"]
    with pytest.raises(FileNotFoundError):
        files.read(f"{folder}/absent")
    files.move(f"{folder}/b", f"{folder}/moved")
    assert files.sizes(folder) == {"a": 10, "moved/empty": 0, "moved/c/d": 3, "bb": 4}
    files.remove_all(f"{folder}/{name}" for name in ("a", "b", "moved", "absent"))
    assert files.sizes(folder) == {"bb": 4}


@on("azure", "hdfs")
def test_run_refresh_and_embed(folder, engine):
    corpus, store = f"{folder}/corpus", f"{folder}/store"
    files.write(f"{corpus}/0.txt", text(0).encode())
    spark_embed.run(corpus, store, spark=engine, **SMALL | {"epochs": 5})
    assert_finds_topics(store, "sgns")
    assert spark_embed.run(corpus, store, spark=engine).outcome == "unchanged"
    files.write(f"{corpus}/0.txt", text(0).replace("aw1 ", "anw ").encode())
    spark_embed.run(corpus, store, spark=engine)
    assert "anw" in Store(store).read("vocabulary")["word"].to_pylist()
    embed_files(corpus, store, f"{folder}/embedded", spark=engine)
    assert read_table(f"{folder}/embedded").num_rows == 1500


@on("azure", "hdfs")
def test_a_process_that_has_used_the_client_can_start_spark(folder, tmp_path):
    """PySpark starts Java with a `preexec_fn`, so Python's handlers run in the forked child."""
    files.write(f"{folder}/file", b"")
    script = f"files.names({folder!r}); subprocess.run(['true'], preexec_fn=int)"
    imports = "import subprocess; from spark_embed.base import files"
    with Process([sys.executable, "-c", f"{imports}; {script}"], tmp_path / "log") as process:
        assert process.wait(60) == 0, process.output


@on("azure")
@pytest.mark.parametrize(("right", "wrong"), [("AccountKey=", "AccountKey=AAAA"), ("//container", "//absent")])
def test_azures_refusal_is_one_line(folder, monkeypatch, engine, corpus, right, wrong):
    variable = "AZURE_STORAGE_CONNECTION_STRING"
    monkeypatch.setenv(variable, os.environ[variable].replace(right, wrong))
    monkeypatch.setattr("adlfs.AzureBlobFileSystem.cachable", False)  # a client keeps its first keys
    with pytest.raises((SparkEmbedError, OSError), match=r"\Acannot use abfs://.*docs/storage.md\Z"):
        spark_embed.count(corpus, folder.replace(right, wrong), spark=engine)


@on("fuse")
def test_a_mount_without_hard_links_holds_input_but_no_store(folder, engine, tmp_path):
    files.write(f"{folder}/corpus.txt", b"tea and milk\n" * 10)
    with pytest.raises(SparkEmbedError, match=r"cannot hold a store.*no hard links.*s3://"):
        spark_embed.count(f"{folder}/corpus.txt", f"{folder}/store", spark=engine)
    assert list(files.sizes(folder)) == ["corpus.txt"]
    spark_embed.count(f"{folder}/corpus.txt", tmp_path / "store", spark=engine)
    assert Store(tmp_path / "store").read("vocabulary").num_rows == 3
