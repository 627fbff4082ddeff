import os
import shlex
import subprocess
import sys

import fsspec
import pytest

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.files import STORE_MARKER
from spark_embed.base.settings import Settings
from spark_embed.text.listing import current_state, is_excluded, list_shards
from spark_embed.text.reading import read_records

DATA = ["_notes.txt", "a [1].txt", "day=1/part-0.txt", "deep [x]/er/b.txt", "empty.txt"]
CLUTTER = [
    "_SUCCESS",
    "_committed_42",
    ".a.txt.crc",
    ".git/config",
    "c.txt._COPYING_",
    "day=1/_temporary/0/part-1.txt",
    f"out/{STORE_MARKER}",
    "out/tables/words.txt",
]


def make(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("" if "empty" in name else "some words\n")


def listed(root, *inputs, **options):
    shards = list_shards([f"{root}/{given}" for given in inputs], Settings(**options))
    return [shard.url.removeprefix(f"{root}/") for shard in shards]


@pytest.fixture
def corpus(tmp_path):
    make(tmp_path, DATA + CLUTTER)
    return tmp_path


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ([""], DATA),
        (["*"], DATA),
        (["**"], DATA),
        (["**/*.txt"], DATA),
        (["", "day=1", "./empty.txt"], DATA),
        (["*.txt"], ["_notes.txt", "a [1].txt", "empty.txt"]),
        (["a [1].txt"], ["a [1].txt"]),
        (["deep [x]/*/?.txt"], ["deep [x]/er/b.txt"]),
        (["day=[0-9]"], ["day=1/part-0.txt"]),
        (["c.txt._COPYING_", ".git/config"], [".git/config", "c.txt._COPYING_"]),
        (["empty.txt", "out", "day=1/_temporary"], ["empty.txt"]),
    ],
)
def test_finds_the_real_shards_once(corpus, inputs, expected):
    assert listed(corpus, *inputs) == expected


def test_urls_are_absolute(corpus, monkeypatch):
    monkeypatch.chdir(corpus)
    shards = list_shards(["day=1", f"file://{corpus}/day=1"], Settings())
    assert [shard.url for shard in shards] == [f"{corpus}/day=1/part-0.txt"]


@pytest.mark.parametrize(
    ("given", "message"),
    [("absent", "does not exist"), ("*.csv", "no file matches"), ("absent/*", "no file matches")],
)
def test_an_input_that_gives_nothing_is_an_error_even_beside_a_good_one(corpus, given, message):
    with pytest.raises(SparkEmbedError, match=message):
        listed(corpus, "day=1", given)


def test_a_store_alone_is_no_input(corpus):
    with pytest.raises(SparkEmbedError, match="no data files"):
        listed(corpus, "out")


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, ["in/a.txt", "elsewhere/b.txt"])
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/c.txt").symlink_to(tmp_path / "elsewhere/b.txt")
    (tmp_path / "in/again").symlink_to(tmp_path / "in")
    assert listed(tmp_path, "in") == ["in/a.txt", "in/c.txt"]


def test_a_file_with_several_names_is_listed_under_its_real_one(tmp_path):
    make(tmp_path, ["monday/a.txt", "z.txt"])
    (tmp_path / "latest").symlink_to("z.txt")
    (tmp_path / "current").symlink_to("monday")
    (tmp_path / "monday/b.txt").hardlink_to(tmp_path / "monday/a.txt")
    assert listed(tmp_path, "") == listed(tmp_path, "latest", "*") == ["monday/a.txt", "z.txt"]
    assert listed(tmp_path, "latest") == ["latest"]
    assert listed(tmp_path, "", exclude=("z.txt",)) == ["monday/a.txt"]
    assert listed(tmp_path, "", exclude=("monday", "latest")) == ["z.txt"]


def test_every_pattern_that_leaves_something_out_is_noted(tmp_path):
    make(tmp_path, ["Smith, John.txt", "Smith", "a.txt"])
    matched = set()
    shards = list_shards([str(tmp_path)], Settings(exclude=("Smith, John.txt", "*John*", "absent")), matched)
    assert (len(shards), matched) == (2, {"Smith, John.txt", "*John*"})


@pytest.mark.parametrize(
    ("create", "message"), [(lambda path: path.symlink_to("gone"), "broken link"), (os.mkfifo, "pipe")]
)
def test_what_cannot_be_read_is_not_passed_over(corpus, create, message):
    create(corpus / "odd")
    with pytest.raises(SparkEmbedError, match=message):
        listed(corpus, "")
    assert listed(corpus, "", exclude=("odd",)) == DATA


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "t", "t/data", "t/data/day=1", "t/data/*/*.parquet", "*/*/*/*.parquet"])
def test_table_formats_are_refused(tmp_path, log, given):
    make(tmp_path, [f"t/{log}", "t/data/day=1/0.parquet"])
    with pytest.raises(SparkEmbedError, match="table:NAME"):
        listed(tmp_path, given)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        *[(p, True) for p in ["*.gz", "a[1].gz", "2023", "2023/", "./2023/may/*", "/data/2023", "2023/**/*.gz"]],
        *[(p, False) for p in ["*.txt", "202", "/2023", "2023/*.gz", "1].gz", "", "."]],
    ],
)
def test_exclusion_patterns(pattern, expected):
    assert is_excluded("/data/2023/may/a[1].gz", [pattern]) is expected


def test_exclusion_while_listing(corpus):
    assert listed(corpus, "", exclude=("deep*", "_*", "day=1/*.txt")) == ["a [1].txt", "empty.txt"]
    assert listed(corpus, "*.txt", exclude=("*.txt",)) == []


def test_the_state_changes_with_the_file(corpus):
    [shard] = list_shards([str(corpus / "day=1")], Settings())
    assert current_state(shard.url) == shard
    os.utime(shard.url, ns=(1, 1))
    assert current_state(shard.url) != shard
    touched = current_state(shard.url)
    while os.stat(shard.url).st_ctime_ns == int(touched.stamp.split("-")[1]):  # until the clock has ticked
        (corpus / "day=1/part-0.txt").write_text("some xxxxx\n")
        os.utime(shard.url, ns=(1, 1))
    assert current_state(shard.url).size == touched.size
    assert current_state(shard.url) != touched
    os.remove(shard.url)
    with pytest.raises(SparkEmbedError, match="part-0"):
        current_state(shard.url)


def test_another_file_system(tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/{name}": b"some words" for name in DATA + CLUTTER})
    assert listed(root, "") == listed(root, "**/*.txt") == DATA
    shard = list_shards([root], Settings())[0]
    assert current_state(shard.url) == shard
    assert next(read_records(shard, Settings())).texts.to_pylist() == ["some words"]


def test_reading_imports_nothing_heavy(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"id": [1, 2], "text": ["a", None]}), tmp_path / "a.parquet")
    for name, content in {"a.txt": "a", "a.csv": "id,text\n1,a", "a.json": '[{"id": 1, "text": ["a"]}]'}.items():
        (tmp_path / name).write_text(content)
    script = """
import sys
from spark_embed.base.settings import Settings
from spark_embed.text import listing, reading, tokenizer
for shard in listing.list_shards(sys.argv[1:], Settings()):
    assert list(reading.read_records(shard, Settings()))
tokenizer.Tokenizer(Settings())("Grüße — हिन्दी")
print(*{"pandas", "numba", "pyspark", "icu4py"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == ""


def test_pictures_and_the_like_are_named_all_at_once(tmp_path):
    for name in ("a.txt", "b.PNG", "c.pdf.gz"):
        (tmp_path / name).write_text("x")
    with pytest.raises(SparkEmbedError, match=r"b.PNG is a binary file.* --exclude '(.*)'") as refusal:
        list_shards([str(tmp_path)], Settings())
    advised = tuple(shlex.split(str(refusal.value).partition("out with ")[2])[1::2])
    assert [shard.url for shard in list_shards([str(tmp_path)], Settings(exclude=advised))] == [f"{tmp_path}/a.txt"]
