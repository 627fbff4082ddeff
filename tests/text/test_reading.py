import bz2
import csv
import gzip
import io
import json
import lzma
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.decoding import read_text
from spark_embed.text.formats import source
from spark_embed.text.formats.batches import TOKEN_LISTS
from spark_embed.text.formats.columns import choose_columns, records_of_batch
from spark_embed.text.listing import current_state
from spark_embed.text.reading import read_records

TEXTS = ["Grüße, dear world; hello", 'she said "no" \\ twice', "two\nlines & <more>", "中文 😀"]
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def as_objects(texts):
    return [{"ID": number, "url": "u", "Text": text} for number, text in enumerate(texts)]


def as_jsonl(texts):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in as_objects(texts))


def as_delimited(texts, delimiter=","):
    out = io.StringIO()
    rows = [["ID", "url", "Text"], *(record.values() for record in as_objects(texts))]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def as_articles(texts):
    escaped = (text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for text in texts)
    return "".join(f'<doc id="{n}" url="u" title="t">\n{text}\n\n</doc>\n' for n, text in enumerate(escaped))


def parquet_of(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out, **options)
    return out.getvalue()


WRITERS = {
    "a.jsonl": as_jsonl,
    "lines.json": as_jsonl,
    "wiki_00": as_jsonl,
    "wiki_01": as_articles,
    "array.json": lambda texts: json.dumps(as_objects(texts)),
    "indented.json": lambda texts: json.dumps(as_objects(texts), indent=2, ensure_ascii=False),
    "series.json": lambda texts: "\n".join(json.dumps(record, indent=2) for record in as_objects(texts)),
    "a.csv": as_delimited,
    "semicolons.csv": lambda texts: as_delimited(texts, ";"),
    "a.tsv": lambda texts: as_delimited(texts, "\t"),
}
SAMPLES = {name: write(TEXTS).encode() for name, write in WRITERS.items()}
SAMPLES["a.parquet"] = SAMPLES["000000_0"] = parquet_of(pa.Table.from_pylist(as_objects(TEXTS)), row_group_size=3)


class Read:
    def __init__(self, batches):
        self.batches = batches
        self.texts, self.places, self.ids, self.skipped = [], [], [], []
        for batch in batches:
            batch.texts.validate(full=True)
            assert batch.texts.type in (pa.large_string(), TOKEN_LISTS)
            assert not batch.texts.null_count
            self.texts += batch.texts.to_pylist()
            self.places += batch.places.tolist()
            self.ids += [None] * len(batch.texts) if batch.ids is None else batch.ids.to_pylist()
            self.skipped += [place for place, _ in batch.skipped]
            assert len(self.texts) == len(self.places) == len(self.ids)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")

    def read(name, content, block_bytes=source.BLOCK_BYTES, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(source, "BLOCK_BYTES", block_bytes)
            return Read(list(read_records(current_state(str(folder / name)), Settings(**options))))

    return read


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_and_compression_gives_the_same_records(read, name, suffix):
    result = read((name + suffix).upper(), COMPRESSORS[suffix](SAMPLES[name]))
    assert (result.texts, result.ids) == (TEXTS, ["0", "1", "2", "3"])


@pytest.mark.parametrize("name", WRITERS)
def test_marks_and_line_ends_change_nothing(read, name):
    clean = read(name, SAMPLES[name])
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"):
        for line_end in ("\r\n", "\r"):
            saved = ("\ufeff" + WRITERS[name](TEXTS).replace("\n", line_end)).encode(encoding)
            result = read(name, saved, block_bytes=201)
            assert (result.texts, result.places) == (clean.texts, clean.places)


@pytest.mark.parametrize("name", [*SAMPLES, "a.txt", "a.txt.gz"])
def test_an_empty_file_has_no_records(read, name):
    assert read(name, b"").batches == read(name, gzip.compress(b"")).batches == []


def test_compression_is_told_by_content(read):
    assert read("a.parquet.gz", SAMPLES["a.parquet"]).texts == TEXTS
    assert read("a.txt", gzip.compress(b"a\n") + gzip.compress(b"b\n")).texts == ["a", "b"]
    skippable_frame = b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0"
    assert read("a.zst", skippable_frame + COMPRESSORS[".zst"](b"a\n")).texts == ["a"]


def test_only_lf_cr_and_crlf_end_a_line(read):
    result = read("a.txt", "a\u2028b\x85c\x0bd\r\ne\r\rf\n\ng")
    assert result.texts == ["a\u2028b\x85c\x0bd", "e", "", "f", "", "g"]
    assert result.places == [1, 2, 3, 4, 5, 6]
    assert all(batch.are_lines for batch in result.batches)


def test_a_named_format_and_encoding(read):
    assert read("a.txt", SAMPLES["a.csv"], input_format="CSV").texts == TEXTS
    assert read("a.txt", "café €".encode("cp1252"), encoding="cp1252").texts == ["café €"]
    assert read("a.txt", "café".encode("utf-16-le"), encoding="utf-16").texts == ["café"]
    with pytest.raises(SparkEmbedError, match=r"line 2: .*not valid cp1252"):
        read("a.txt", b"fine\n\x81", encoding="cp1252")
    for options in ({"input_format": "xml"}, {"encoding": "klingon"}, {"encoding": "hex"}):
        with pytest.raises(SparkEmbedError, match="cannot be"):
            read("a.txt", "a", **options)


def jsonl_around(line):
    return b'{"text": "a"}\n\n' + line + b'\n{"text": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"a\n\n\xff\nb", "line 3: .*--encoding"),
        ("a.txt", b"a\n\nx\0y\nb", "line 3: .*NUL"),
        ("a.jsonl", jsonl_around(b'{"text": "\xff"}'), "line 3: .*--encoding"),
        ("a.jsonl", jsonl_around(b'{"text": "cut'), "line 3: not valid JSON"),
        ("a.jsonl", jsonl_around(b'{"text": "x"} {"text": "y"}'), "line 3: not valid JSON"),
        ("a.jsonl", jsonl_around(b'{"body": "x"}'), "line 3: no field 'text'"),
        ("a.jsonl", jsonl_around(b'{"text": 7}'), "line 3: the text is neither"),
        ("a.jsonl", jsonl_around(b'{"text": "\\ud83d"}'), "line 3: .*surrogate"),
        ("a.jsonl", jsonl_around(b'{"x": ' + b"[" * 50_000), "line 3: not valid JSON"),
        ("a.json", b'["a", null, 7, "b"]', "record 3: the text is neither"),
        ("a.json", b'["a", null, "\xff", "b"]', "record 3: .*--encoding"),
        ("a.csv", b"id,text\n1,a\n2,x,y\n3,b", "line 3: expected 2 fields, found 3"),
        ("a.csv", b"id,text\n1,a\n2\n3,b", "line 3: expected 2 fields, found 1"),
        ("a.csv", b'id,text\n1,a\n2,"x"y\n3,b', "line 3: quotes"),
        ("a.csv", b"id,text\n1,a\n2,\xff\n3,b", "line 3: .*--encoding"),
        ("wiki", b'<doc id="1">\nx\n\xff\n</doc>\n' + as_articles("ab").encode(), "line 3: .*--encoding"),
        ("wiki", b'\n\n<doc id="1">\nx\n' + as_articles("ab").encode(), "line 3: .*without its </doc>"),
        ("a.parquet", parquet_of({"text": [b"a", None, b"\xff", b"b"]}), "row 3: .*UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_record_stops_with_its_place_or_is_listed(read, name, content, message):
    with pytest.raises(SparkEmbedError, match=f"{name}, {message}.*--skip-bad-records"):
        read(name, content)
    result = read(name, content, skip_bad_records=True)
    assert (list(filter(None, result.texts)), result.skipped) == (["a", "b"], [3])


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_cut_archive_always_stops(read, suffix):
    packed = COMPRESSORS[suffix](SAMPLES["a.jsonl"] * 50)
    for length in range(6, len(packed), 7):
        with pytest.raises(SparkEmbedError, match="cut short"):
            read("a.jsonl" + suffix, packed[:length], skip_bad_records=True)


@pytest.mark.parametrize("name", ["array.json", "series.json", "a.parquet"])
def test_a_cut_file_always_stops(read, name):
    with pytest.raises(SparkEmbedError, match="cut short"):
        read(name, SAMPLES[name][:-1], skip_bad_records=True)


@pytest.mark.parametrize("rest", ['"b"]', '"b", ' * 50 + '"b"]'])
def test_an_array_that_is_not_json_always_stops(read, rest):
    with pytest.raises(SparkEmbedError, match=r"record 3: .*not valid"):
        read("a.json", '["a", null, {"text": oops}, ' + rest, skip_bad_records=True)


@pytest.mark.parametrize("name", ["blob", "a.txt", "a.jsonl", "a.csv"])
def test_a_binary_file_is_never_text(read, name):
    for content in (
        random.Random(1).randbytes(4000),
        b"%PDF-1.4\nwords",
        SAMPLES["a.csv"].decode().encode("utf-16-le"),
    ):
        with pytest.raises(SparkEmbedError, match="binary"):
            read(name, content, skip_bad_records=True)


@pytest.mark.parametrize("name", [*WRITERS, "a.txt", "a.parquet"])
def test_the_record_limit(read, monkeypatch, name):
    monkeypatch.setattr(source, "MAX_RECORD_BYTES", 10_000)
    write = {"a.txt": "\n".join, "a.parquet": lambda texts: parquet_of({"text": texts}), **WRITERS}[name]
    fitting = ["short", "word " * 1900, "word " * 1900]
    assert read(name, write(fitting), block_bytes=512).texts == fitting
    with pytest.raises(SparkEmbedError, match="over the limit"):
        read(name, write(["short", "word " * 2100]), block_bytes=512, skip_bad_records=True)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_a_line_of_100_megabytes(tmp_path, name):
    text = b"word " * 20_000_000
    (tmp_path / name).write_bytes(text if name == "a.txt" else b'{"text": "%b"}' % text)
    [records] = read_records(current_state(str(tmp_path / name)), Settings())
    assert records.texts.buffers()[2].equals(pa.py_buffer(text))
    (tmp_path / name).unlink()


def test_batches_are_bounded(read):
    for name, write in WRITERS.items():
        result = read(name, write(TEXTS * 200), block_bytes=1000)
        assert result.texts == TEXTS * 200
        assert max(batch.texts.nbytes for batch in result.batches) < 2000


def test_json_as_it_is_really_written(read):
    lines = [
        '{"title": "only", "text": null}',
        '{"title": "t", "text": "a", "score": NaN, "id": 1.5}',
        '\ufeff{"TEXT": "b\tc"}',
        '{"text": ["New York", "x"], "id": "k"}',
        '"bare"',
    ]
    result = read("a.jsonl", "\n".join(lines))
    assert result.texts == ["", "a", "b\tc", ["New York", "x"], "bare"]
    assert (result.places, result.ids) == ([1, 2, 3, 4, 5], [None, "1.5", None, "k", None])


def test_a_first_record_without_text_does_not_choose_the_column(read):
    result = read("a.jsonl", '{"title": "t"}\n{"title": "t", "text": "a"}')
    assert (result.texts, result.skipped) == (["", "a"], [])


def test_ready_made_tokens(read):
    lists = [["new york", "new_york"], [], ["é"]]
    assert read("a.json", "\n".join(map(json.dumps, lists))).texts == lists
    assert read("a.json", json.dumps(lists)).texts == lists
    assert read("a.parquet", parquet_of({"tokens": [*lists, None]})).texts == [*lists, []]
    result = read("a.parquet", parquet_of({"tokens": [["a"], ["b", None]]}), skip_bad_records=True)
    assert (result.texts, result.skipped) == ([["a"]], [2])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Export, May 2024\n\nid;lang;text\n\n1;en;a b\n;;\n2;en;c, d\n", {}),
        ('sep=,\nExport,,\n id , TEXT ,\n1,a b,\n2,"c, d",\n', {}),
        ('id,text\n1,a b\nid,text\n2,"c, d"', {}),
        ('Reviews\nstars,Review text\n5,a b\n1,"c, d"', {}),
        ('id,stars,review\n1,5e0,a b\n2,n/a,"c, d"', {}),
        ('review\na b\n"c, d"', {}),
        ("kind\tnote\ntext\ta b\nother\tc, d", {"text_column": "NOTE"}),
        ("1\ta b\n2\tc, d", {"text_column": "2"}),
    ],
)
def test_csv_as_it_is_really_saved(read, content, options):
    assert read("a.csv", content, **options).texts == ["a b", "c, d"]


def test_a_header_alone_has_no_records(read):
    assert read("a.csv", "stars,review\n").texts == []


def test_a_first_row_of_data_is_not_taken_for_a_header(read):
    for content in ("1\ta b\n2\tc d", "a b\nc d", "ham\ta b\nspam\tc d"):
        with pytest.raises(SparkEmbedError, match="--text-column"):
            read("a.tsv", content)


def test_other_ways_of_quoting(read):
    assert read("a.csv", 'id,text\n1,"say \\"no\\", twice"').texts == ['say "no", twice']
    texts = ["plain"] * 40 + ['"No" she said', '"open', "plain", 'a 5" nail']
    unquoted = "id\ttext\n" + "".join(f"1\t{text}\n" for text in texts)
    assert read("a.tsv", unquoted).texts == read("a.tsv", unquoted, block_bytes=100).texts == texts


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["Id", "body", "TEXT"], {}, ("TEXT", "Id")),
        (["url", "content"], {}, ("content", None)),
        (["id", "review"], {}, ("review", "id")),
        (["key", "note", "text"], {"text_column": "Note", "id_column": "KEY"}, ("note", "key")),
        (["title", "review"], {}, "--text-column; its columns are 'stars', 'title', 'review'"),
        (["body", "content"], {}, "no obvious text column"),
        (["text"], {"text_column": "txt"}, "no column 'txt'"),
        (["text"], {"id_column": "key"}, "no column 'key'"),
        (["text"], {"text_column": "stars"}, "holds int64"),
    ],
)
def test_choosing_columns(names, options, expected):
    schema = pa.schema([("stars", pa.int64()), *((name, pa.string()) for name in names)])
    if isinstance(expected, tuple):
        assert choose_columns(schema, Settings(**options), "here") == expected
    else:
        with pytest.raises(SparkEmbedError, match=expected):
            choose_columns(schema, Settings(**options), "here")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(["x", "a", None]), ["a", ""]),
        (pa.array(["x", "a", None], pa.string_view()), ["a", ""]),
        (pa.array(["x", "a", None]).dictionary_encode(), ["a", ""]),
        (pa.nulls(3), ["", ""]),
        (pa.array([["x"], ["a", "b"], []]), [["a", "b"], []]),
        (pa.array([["x"], ["a"], None], pa.list_(pa.string(), 1)), [["a"], []]),
    ],
)
def test_a_sliced_batch_of_any_string_type(column, expected):
    batch = pa.record_batch({"text": column, "id": [b"x", b"\xff\x01", None]}).slice(1)
    result = Read([records_of_batch(batch, "text", "id", 11, "here", Settings())])
    assert (result.texts, result.places, result.ids) == (expected, [11, 12], ["ff01", None])


def test_small_user_files(tmp_path):
    path = tmp_path / "words.txt"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        path.write_bytes("é\r\nb\rc".encode(encoding))
        assert read_text(str(path)) == "é\nb\nc"
    path.write_bytes(b"a\n\xe9")
    assert read_text(str(path), "latin-1") == "a\né"
    with pytest.raises(SparkEmbedError, match=r"words\.txt, line 2"):
        read_text(str(path))
    with pytest.raises(SparkEmbedError, match="cannot read"):
        read_text(str(tmp_path / "absent"))


@given(st.text("ab é😀\r\n\u2028"), st.sampled_from(["utf-8", "utf-16-le"]), st.integers(4, 9))
def test_fuzzed_lines_are_the_same_wherever_blocks_end(read, text, encoding, block_bytes):
    expected = re.split("\r\n|\r|\n", text)
    result = read("a.txt", ("\ufeff" + text).encode(encoding), block_bytes=block_bytes)
    assert result.texts == (expected if expected[-1] else expected[:-1])


@given(st.lists(st.text('a é"\\,;\t\n[]{}:', max_size=30), max_size=12), st.integers(24, 60))
def test_fuzzed_texts_survive_each_format(read, texts, block_bytes):
    for name, write in WRITERS.items():
        expected = [text.strip("\n") for text in texts] if write is as_articles else texts
        assert read(name, write(texts), block_bytes=block_bytes).texts == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_give_records_or_one_clear_line(read, name):
    rng = random.Random(name)
    for _ in range(150):
        content = bytearray(SAMPLES[name])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.choice([0, 1, 1, 1, 9])] = [rng.choice(b'"\\,;\t\n\r[]{}<\0\xff\xc3 1a')]
        try:
            result = read(name, bytes(content), skip_bad_records=rng.random() < 0.5)
        except SparkEmbedError as error:
            assert name in str(error)
            assert str(error).isprintable()
        else:
            assert result.places == sorted(set(result.places))
