"""Rows that a writer has deleted, repeated or not yet committed are not read."""

import json
import shutil

import fsspec
import pytest

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.listing import list_shards


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path):
    """Saves files, and gives a function that lists the inputs among them."""
    root = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"
    fs = fsspec.filesystem("file", auto_mkdir=True) if request.param == "local" else fsspec.filesystem("memory")

    def save(contents):
        contents = contents if isinstance(contents, dict) else dict.fromkeys(contents, "words")
        fs.pipe({f"{root}/{name}": content.encode() for name, content in contents.items()})
        return lambda *inputs: [
            shard.url.removeprefix(f"{root}/")
            for shard in list_shards([f"{root}/{each}" for each in inputs], Settings())
        ]

    return save


def test_a_streaming_sink_gives_sparks_rows(spark, tmp_path, texts_of):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("good tea\n" * 100)
    stream = spark.readStream.text(str(tmp_path / "in")).writeStream.option("checkpointLocation", f"{tmp_path}/state")
    stream.trigger(availableNow=True).start(str(tmp_path / "sink")).awaitTermination()
    [part] = (tmp_path / "sink").glob("part-*")
    shutil.copy(part, part.with_name("part-00000-first-attempt-c000.snappy.parquet"))
    for inputs in ([tmp_path / "sink"], (tmp_path / "sink").glob("[!.]*")):
        rows = [text for shard in list_shards(list(map(str, inputs)), Settings()) for text in texts_of(shard.url)]
        assert len(rows) == spark.read.parquet(str(tmp_path / "sink")).count() == 100


def log(*names):
    return "\n".join(["v1", *(json.dumps({"path": f"file:///moved/{name}", "action": "add"}) for name in names)])


def test_a_sinks_log_is_read_from_its_last_compaction(folder):
    folder([f"t/day=1/part-{letter}.txt" for letter in "abcd"])
    logs = {"8": log("part-a.txt"), "9.compact": log("part-b.txt"), "10": log("part-c.txt"), ".11.tmp": "?"}
    listed = folder({f"t/_spark_metadata/{name}": content for name, content in logs.items()})
    assert listed("t") == listed("t/day=1") == listed("t/*/*.txt") == ["t/day=1/part-b.txt", "t/day=1/part-c.txt"]
    with pytest.raises(SparkEmbedError, match=r"stray\.parquet is not among"):
        folder(["t/stray.parquet"])("t")
    with pytest.raises(SparkEmbedError, match="a batch is missing"):
        folder({"t/_spark_metadata/12": log()})("t/day=1")


@pytest.mark.parametrize(
    ("sign", "data", "given"),
    [
        ("_delta_log/0.json", "a.parquet", "a.parquet"),
        ("_delta_log/0.json", "Xy/a.parquet", "Xy"),
        ("_delta_log/0.json", "a.parquet", "_delta_log"),
        (".hoodie/hoodie.properties", "2024/05/01/a.parquet", "2024/05"),
        ("asia/.hoodie_partition_metadata", "asia/a.parquet", "asia/a.parquet"),
        ("metadata/v1.metadata.json", "data/0101/day=1/a.parquet", "data/0101/day=1/a.parquet"),
        ("delete_delta_0000002_0000002_0000/bucket_00000", "base_0000001/bucket_00000", "base_0000001"),
    ],
)
def test_no_part_of_a_table_with_a_log_is_read(folder, sign, data, given):
    listed = folder([f"t/{sign}", f"t/{data}", "t/notes/a.txt"])
    with pytest.raises(SparkEmbedError, match="table:NAME"):
        listed(f"t/{given}")
    assert listed("t/notes") == ["t/notes/a.txt"]


def test_only_committed_transactions_are_read(folder):
    old, replaced, kept, retried, running = (f"part-0-tid-{n}-{end}.csv" for n, end in ("1a", "2a", "3a", "3b", "4a"))
    folder([old, replaced, kept, retried, running, "_started_3", "_started_4", "_committed_vacuum9"])
    commits = {"_committed_2": {"added": [replaced]}, "_committed_3": {"added": [kept], "removed": [replaced]}}
    listed = folder({name: json.dumps(commit) for name, commit in commits.items()})
    assert listed("") == listed(old, replaced, kept, retried, running, *commits) == [old, kept]
    with pytest.raises(SparkEmbedError, match=r"part-9\.csv is not among"):
        folder(["part-9.csv"])("")
    with pytest.raises(SparkEmbedError, match="damaged"):
        folder({"_committed_4": '{"added": ['})("")


def test_scratch_folders_are_passed_over_however_they_are_reached(folder):
    scratch = ["_tmp.-ext-10000/000000_0", "_task_tmp.-ext-10002/_tmp.000000_0", "_temporary/0/part-0", "_tmp.1_0"]
    listed = folder(["000000_0", "_tmp_notes", *scratch])
    assert listed("") == listed("000000_0", "_tmp_notes", "_tmp.-ext-10000", *scratch) == ["000000_0", "_tmp_notes"]
