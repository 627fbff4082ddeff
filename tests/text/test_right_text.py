"""The right text is read, or the run stops."""

import csv
import gzip
import io
import json
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc
from pyspark.sql.functions import array, explode, lit

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.engine.dataframes import partition_records, text_and_id, text_column_of
from spark_embed.text.encoder import Encoder
from spark_embed.text.listing import current_state
from spark_embed.text.reading import read_records
from spark_embed.text.records import Records
from spark_embed.text.tokenizer import Tokenizer
from spark_embed.vectors.exchange.exporting import export_vectors
from spark_embed.vectors.word_vectors import WordVectors

AWKWARD = ["tea\\coffee", "ends\\", "a,b\\", "\\\\host\\x", "a, \\\\host", 'say "no", x', '5"', '"q', 'x\\"y', "a\n\\b"]


def saved(kind, rows):
    out = io.BytesIO()
    if kind in ("parquet", "orc"):
        (pq if kind == "parquet" else orc).write_table(pa.Table.from_pylist(rows), out)
        return out.getvalue()
    if kind == "csv":
        csv.writer(lines := io.StringIO()).writerows([rows[0], *(row.values() for row in rows)])
        return lines.getvalue()
    return json.dumps(rows) if kind == "json" else "".join(f"{json.dumps(row)}\n" for row in rows)


def as_spark_writes(text):
    is_quoted = any(mark in text for mark in ',"\n')
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if is_quoted else text


@pytest.mark.parametrize("options", [{}, {"sep": "\t"}, {"escape": '"'}])
def test_csv_from_sparks_own_writer(spark, tmp_path, texts_of, options):
    rows = spark.range(1).select("id", explode(array(*map(lit, AWKWARD))).alias("text"), lit("z").alias("last"))
    rows.coalesce(1).write.csv(str(tmp_path / "out"), header=True, **options)
    [part] = (tmp_path / "out").glob("part-*")
    assert texts_of(part) == AWKWARD


def test_the_first_escaped_quote_may_come_late(texts_of):
    texts = ["tea\\coffee", "plain, and long " * 50] * 500 + AWKWARD[5:] + AWKWARD
    assert texts_of("a.csv", "id,text\n" + "".join(f"1,{as_spark_writes(text)}\n" for text in texts)) == texts


@given(st.lists(st.text('a\\",\n', max_size=6), max_size=5))
def test_any_text_survives_sparks_quoting(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "part-00000-ab-c000.csv"
    path.write_text("id,text,last\n" + "".join(f"1,{as_spark_writes(text)},z\n" for text in texts))
    batches = read_records(current_state(str(path)), Settings())
    assert [text for batch in batches for text in batch.texts.to_pylist()] == texts


NESTED = ["jsonl", "json", "parquet", "orc"]


@pytest.mark.parametrize(
    ("kinds", "row", "column", "expected"),
    [
        (["csv", *NESTED], {"id": 1, "review": "good tea", "words": "2"}, "review", "good tea"),
        (["csv", *NESTED], {"document": "contract", "clause": "good tea"}, "clause", "good tea"),
        (["csv", *NESTED], {"id": 1, "link": "https://example.org/a", "stars": 5}, "link", "https://example.org/a"),
        (NESTED, {"url": "https://example.org/a", "doc": {"text": "good tea"}}, "doc.text", "good tea"),
        (NESTED, {"title": "A title", "doc": {"more": {"story": "good tea"}}}, "DOC.more.story", "good tea"),
        (NESTED, {"customer": "c1", "items": [1001, 1002]}, "items", ["1001", "1002"]),
        (NESTED, {"customer": "Ann Lee", "order": {"items": [1001]}}, "order.items", ["1001"]),
        (NESTED, {"title": "A title", "turns": [{"content": "good tea"}]}, "title", "A title"),
    ],
)
def test_a_doubtful_column_is_not_guessed_but_can_be_named(texts_of, kinds, row, column, expected):
    for kind in kinds:
        with pytest.raises(SparkEmbedError, match=f"no obvious text column.*its columns are .*'{column.lower()}'"):
            texts_of(f"a.{kind}", saved(kind, [row] * 3))
        assert texts_of(f"a.{kind}", text_column=column) == [expected] * 3


@pytest.mark.parametrize("kind", NESTED)
@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        ({"id": 1, "review": "good tea", "words": 2}, "review", "good tea"),
        ({"review": "good tea", "meta": {"lang": "en"}, "vector": [0.5]}, "review", "good tea"),
        ({"content": "good tea", "title": "A title", "tokens": [1, 2]}, "content", "good tea"),
        ({"id": "c1", "items": [1001, 1002]}, "items", ["1001", "1002"]),
    ],
)
def test_an_obvious_column_is_found_and_named(tmp_path, texts_of, kind, row, column, expected):
    assert texts_of(f"a.{kind}", saved(kind, [row])) == [expected]
    assert next(read_records(current_state(f"{tmp_path}/a.{kind}"), Settings())).column == column


@pytest.mark.parametrize("kind", NESTED)
def test_nested_fields_may_be_null(tmp_path, texts_of, kind):
    rows = [{"doc": {"key": "k", "text": "a"}}, {"doc": None}, {"doc": {"key": "m", "text": None}}]
    assert texts_of(f"a.{kind}", saved(kind, rows), text_column="doc.text") == ["a", "", ""]
    settings = Settings(text_column="doc.text", id_column="doc.key")
    assert next(read_records(current_state(f"{tmp_path}/a.{kind}"), settings)).ids.to_pylist() == ["k", None, "m"]


def test_columns_of_a_dataframe(spark):
    def read(columns, **options):
        chosen = text_and_id(spark.sql(f"SELECT {columns}"), Settings(**options), "frame")
        [records] = partition_records([pa.RecordBatch.from_pylist([chosen.first().asDict()])], "frame", Settings())
        return text_column_of(chosen), records.texts[0].as_py()

    nested = "'https://example.org' AS url, named_struct('text', 'good tea') AS doc"
    for columns in (nested, "'c1' AS customer, array(1001) AS items", "'good tea' AS review, '2' AS words"):
        with pytest.raises(SparkEmbedError, match="no obvious text column"):
            read(columns)
    assert read(nested, text_column="doc.text") == ("doc.text", "good tea")
    assert read("1 AS id, array(1001) AS `my.items`") == ("my.items", ["1001"])
    if spark.version >= "4":
        assert read("'good tea' COLLATE UTF8_LCASE AS review") == ("review", "good tea")
        assert read("array('tea' COLLATE UNICODE) AS tokens") == ("tokens", ["tea"])


@pytest.mark.parametrize("kind", ["jsonl", "json"])
def test_a_field_that_is_left_out_is_null_unless_the_text_has_another_name(texts_of, kind):
    rows = [{"id": 1}] * 150 + [{"id": 2, "title": "No text"}, {"id": 3, "title": "A title", "text": "good tea"}, {}]
    assert texts_of(f"a.{kind}", saved(kind, rows)) == [""] * 151 + ["good tea", ""]
    assert texts_of(f"a.{kind}", saved(kind, rows[:2])) == ["", ""]
    with pytest.raises(SparkEmbedError, match=r" 154: no field 'text', in 'review'"):
        texts_of(f"a.{kind}", saved(kind, [*rows, {"id": 4, "review": "more tea"}]))
    late = [{"title": "No text"}] * 150 + [{"title": "A title", "text": "good tea"}]
    with pytest.raises(SparkEmbedError, match=r" 151: text beside 'title', in 'text'"):
        texts_of(f"a.{kind}", saved(kind, late))
    assert texts_of(f"a.{kind}", text_column="text") == [""] * 150 + ["good tea"]


def test_an_array_as_python_writes_it(texts_of):
    rows = [{"text": "a", "score": float("nan")}, {"text": float("nan"), "score": float("inf")}]
    assert texts_of("a.json", json.dumps(rows)) == ["a", ""]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "gb18030", "utf-16-le"])
def test_utf8_is_not_garbled_by_the_encoding_of_other_files(texts_of, encoding):
    assert texts_of("other.txt", "café au lait".encode(encoding), encoding=encoding) == ["café au lait"]
    assert texts_of("marked.txt", "café au lait".encode("utf-8-sig"), encoding=encoding) == ["café au lait"]
    with pytest.raises(SparkEmbedError, match=r"a\.txt is UTF-8.*iconv"):
        texts_of("a.txt", "café au lait ", encoding=encoding, skip_bad_records=True)


def test_ascii_suits_an_encoding_that_extends_it(texts_of):
    assert texts_of("a.txt", "tea", encoding="latin-1") == ["tea"]
    with pytest.raises(SparkEmbedError, match="is UTF-8"):
        texts_of("a.txt", "teas", encoding="utf-16")


CONLL = "1\tTea\ttea\tNOUN\tNN\t_\t0\troot\t_\t_\n2\t.\t.\tPUNCT\t.\t_\t1\tpunct\t_\t_\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pages-articles.xml-p1p4", '<mediawiki xmlns="x">\n<page>&lt;ref&gt;', "MediaWiki dump.*WikiExtractor"),
        ("a.xml", '<?xml version="1.0"?>\n<mediawiki>', "MediaWiki dump"),
        ("feed.txt", '\ufeff<?xml version="1.0"?>\n<rss>', "XML"),
        ("page", "<!-- saved -->\n<!DOCTYPE html>\n<p>tea", "HTML.*pandoc"),
        ("a.HTML", "<p>tea</p>", "HTML"),
        ("train.txt", "# text = Tea.\n" + CONLL, "CoNLL-U.*sed"),
        ("train", CONLL, "CoNLL-U"),
    ],
)
def test_markup_is_not_read_as_text_unless_insisted_on(texts_of, name, content, message):
    for suffix, pack in (("", bytes), (".gz", gzip.compress)):
        with pytest.raises(SparkEmbedError, match=f"{message}.*--input-format text"):
            texts_of(name + suffix, pack(content.encode()))
    assert texts_of(name, input_format="text") == content.lstrip("\ufeff").splitlines()


@pytest.mark.parametrize("text", ["<s> tea </s>", "<unk> tea", "ORC is a format", "# tea\n1\tcup", "PK is short"])
def test_text_that_only_resembles_another_format(texts_of, text):
    assert texts_of("a.txt", text) == text.splitlines()


def test_json_lines_saved_as_txt(texts_of):
    assert texts_of("a.txt", '{"id": 1, "text": "good tea"}') == ["good tea"]


def crawled(kind, body):
    fields = f"WARC-Type: {kind}\r\nWARC-Target-URI: http://example.org/\r\nContent-Length: {len(body.encode())}"
    return f"WARC/1.0\r\n{fields}\r\n\r\n{body}\r\n\r\n".encode()


def test_common_crawl(tmp_path, texts_of):
    pages = ["Café\nWARC/1.0\nmore\n", "tea " * 600_000, "last"]
    records = [crawled("warcinfo", "software: x"), *(crawled("conversion", page) for page in pages)]
    assert texts_of("a.warc.wet.gz", b"".join(map(gzip.compress, records))) == pages
    assert texts_of("unnamed", b"".join(records)) == pages
    assert next(read_records(current_state(f"{tmp_path}/unnamed"), Settings())).ids[0].as_py() == "http://example.org/"
    for cut in (6, 30):
        with pytest.raises(SparkEmbedError, match=r"record 4: .*cut short"):
            texts_of("a.wet", b"".join(records)[:-cut], skip_bad_records=True)
    with pytest.raises(SparkEmbedError, match="use the crawl's WET files"):
        texts_of("a.warc", crawled("response", "HTTP/1.1 200 OK\r\n\r\n<html>"))


def test_an_archive_gets_a_remedy_that_keeps_its_text(tmp_path, texts_of):
    (tmp_path / "a.txt").write_text("good tea")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped, tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar:
        zipped.write(tmp_path / "a.txt")
        tar.add(tmp_path / "a.txt")
    (tmp_path / "frame.lz4").write_bytes(pa.compress(b"good tea", "lz4", asbytes=True))
    (tmp_path / "a.txt.deflate").write_bytes(zlib.compress(b"good tea"))
    (tmp_path / "a.json.snappy").write_bytes(b"\0\0\0\x08\0\0\0\x0a" + pa.compress(b"good tea", "snappy", asbytes=True))
    remedies = {"a.zip": "unzip", "a.tar.gz": "tar xf", "frame.lz4": "lz4 -d"}
    for name, remedy in (remedies | dict.fromkeys(["a.txt.deflate", "a.json.snappy"], "with Spark")).items():
        with pytest.raises(SparkEmbedError, match=remedy) as refusal:
            texts_of(name, input_format="text")
        assert "--exclude" not in str(refusal.value)


@pytest.mark.parametrize(("name", "kind"), [("000000_0", "orc"), ("a.orc.snappy", "orc"), ("a.snappy", "parquet")])
def test_a_columnar_file_is_told_by_content(texts_of, name, kind):
    content = saved(kind, [{"text": "good tea"}])
    assert texts_of(name, content) == ["good tea"]
    with pytest.raises(SparkEmbedError, match="cut short"):
        texts_of(name, content[:-9])


@pytest.mark.parametrize(
    ("format", "precision"),
    [("word2vec-bin", "float32"), ("fasttext", "float32")]
    + [(format, precision) for format in ("word2vec", "glove") for precision in ("float32", "float16", "int8")],
)
def test_our_own_exports_are_passed_over(tmp_path, texts_of, format, precision):
    vectors = WordVectors([f"w{number}" for number in range(30)], np.random.default_rng(0).normal(size=(30, 8)) / 1e3)
    for name in ("vectors.txt", "vectors.gz"):
        export_vectors(vectors, tmp_path / name, format, precision=precision)
        assert texts_of(name) == texts_of(name, input_format="csv") == []


@pytest.mark.parametrize(
    "text",
    [
        "u1 1001 1002\nu2 1003 1001\n",
        "p1 250.0 401.9\np2 272.4 530.8\n",
        "2 2\n1 5 7\n2 7 9\n",
        "tea 1.5 2.5\nand some words\n",
        "2 1\nab cdef\n",
    ],
)
def test_numbers_in_text_are_no_export(texts_of, text):
    assert texts_of("a.txt", text) == text.splitlines()


def test_a_compound_stop_word_drops_only_the_compound():
    split = Tokenizer(Settings(stop_words=("new_york", "won't", "bank-of-america", "of")))
    assert split("New York won't; the new Bank of America won") == ["the", "new", "won"]
    assert split("duke of york, new\nyork") == ["duke", "york", "new", "york"]
    by_spaces = Tokenizer(Settings(stop_words=("new_york",), tokenizer="whitespace", phrases=True))
    assert by_spaces("new york new_york new") == ["new"]


@given(st.lists(st.lists(st.sampled_from(["a ", "b-", "c ", "é…", "\n"]), max_size=9).map("".join), max_size=5))
def test_compound_stop_words_in_bulk(texts):
    split = Tokenizer(Settings(stop_words=("a_b", "b-c-b", "é a", "c", "x y")))
    encoder = Encoder(split)
    list(encoder.add("shard", Records(pa.array(texts, pa.large_string()), np.arange(len(texts)))))
    segments = list(encoder.flush())
    words = [segment.words[each].as_py() for segment in segments for each in segment.ids if each >= 0]
    assert words == [word for text in texts for word in split(text)]
    places = [place for segment in segments for place in segment.doc_places]
    assert places == [place for place, text in enumerate(texts) if split(text)]
