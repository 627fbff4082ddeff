import csv
import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import spark_embed
from spark_embed import SparkEmbedError
from tests.embedding.support import embedded

ROWS = [
    {"id": 7, "title": "Cat", "body": "new", "stars": 4.5, "tags": ["cat"]},
    {"id": 8, "title": None, "body": "York red", "stars": None, "tags": []},
    {"id": None, "title": "New", "body": "York", "stars": 1.0, "tags": ["red", "dog"]},
]


def write_csv(rows, path):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


WRITERS = {
    "parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=2),
    "orc": lambda rows, path: orc.write_table(pa.Table.from_pylist(rows), path),
    "jsonl": lambda rows, path: path.write_text("\n\n".join(map(json.dumps, rows))),
    "json": lambda rows, path: path.write_text(json.dumps(rows, indent=1)),
    "csv": write_csv,
}


@pytest.fixture
def result(store, engine, tmp_path):
    """Embeds files, given by name with their rows."""

    def run(inputs, **options):
        for name, rows in inputs.items():
            WRITERS[name.partition(".")[2]](rows, tmp_path / name)
        spark_embed.embed_files([tmp_path / name for name in inputs], store, tmp_path / "out", spark=engine, **options)
        assert len({pq.read_schema(part) for part in tmp_path.glob("out/part-*")}) == 1
        return pq.read_table(tmp_path / "out")

    return run


@pytest.mark.parametrize("kind", WRITERS)
def test_columns_keep_their_types_and_texts_are_joined(result, store, kind):
    table = result({f"a.{kind}": ROWS}, text_column=["title", "Body"], keep_columns=["stars", "tags", "id"])
    assert table.column_names == ["id", "file", "place", "stars", "tags", "vector"]
    for name in ("id", "stars", "tags"):
        values = [row[name] for row in ROWS]
        assert table[name].to_pylist() == [str(v) if kind == "csv" and v is not None else v for v in values]
    assert table["vector"].to_pylist() == embedded(store, ["cat\nnew", "york red", "new\nyork"])


def test_lists_of_tokens_are_joined(result, store):
    rows = [{"a": ["cat", "dog"], "b": ["red"]}, {"a": None, "b": ["blue"]}, {"a": ["goat"], "b": None}]
    table = result({"a.parquet": rows}, text_column=["a", "b"])
    assert table["vector"].to_pylist() == embedded(store, [["cat", "dog", "red"], ["blue"], ["goat"]])


def test_files_of_different_types_get_one_that_holds_all(result):
    inputs = {
        "a.jsonl": [{"id": 1, "text": "cat", "n": 1, "day": None, "doc": {"lang": "en"}}],
        "b.parquet": [{"id": "007", "text": "dog", "n": 2.5, "day": date(2020, 1, 2), "doc": {"lang": "de"}}],
        "c.jsonl": [{"id": 3, "text": "red"}],
    }
    table = result(inputs, keep_columns=["n", "day", "doc.lang"])
    expected = [["1", "007", "3"], [1, 2.5, None], [None, date(2020, 1, 2), None], ["en", "de", None]]
    assert [table[name].to_pylist() for name in ("id", "n", "day", "doc.lang")] == expected


def test_a_skipped_record_shifts_no_column(result):
    rows = [{"text": text, "n": number} for number, text in enumerate([b"cat", b"\xff", b"dog"])]
    assert result({"a.parquet": rows}, keep_columns="n", skip_bad_records=True)["n"].to_pylist() == [0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_columns": "star"}, "no column 'star'"),
        ({"text_column": ["body", "titel"]}, "no column 'titel'"),
        ({"text_column": ["body", "tags"]}, "some tokens"),
        ({"keep_columns": "Place"}, "name of a column of the result"),
        ({"keep_columns": "stars", "document": "line"}, "--document record"),
    ],
)
def test_mistakes_write_nothing(result, tmp_path, options, message):
    with pytest.raises(SparkEmbedError, match=message):
        result({"a.jsonl": ROWS}, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]
