"""Delta and Iceberg tables as input, written by their Python libraries."""

import json
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import spark_embed
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text import reading
from tests.corpora import rows, zipf_lines

deltalake = pytest.importorskip("deltalake")
iceberg_catalogs = pytest.importorskip("pyiceberg.catalog")


def day(number, size=60):
    return pa.table(
        {
            "id": range(number * 1000, number * 1000 + size),
            "text": [f"row{number}x{row} {line}" for row, line in enumerate(zipf_lines(size, number))],
            "stars": [row % 5 or None for row in range(size)],
            "dt": [f"day {number}:%"] * size,
        }
    )


class Delta:
    def __init__(self, folder, _):
        self.path, self.input = folder, f"delta:{folder}"

    @property
    def table(self):
        return deltalake.DeltaTable(self.path)

    def append(self, more):
        deltalake.write_deltalake(self.path, more, mode="append", partition_by=["dt"], schema_mode="merge")

    def compact(self):
        self.table.optimize.compact()

    def update(self, id, text):
        self.table.update(new_values={"text": text}, predicate=f"id = {id}")

    def read(self):
        return pa.table(self.table.scan().read_all()).to_pylist()


class Iceberg:
    input = "iceberg:lake.docs.reviews"

    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}
        monkeypatch.setattr(iceberg_catalogs._ENV_CONFIG, "config", {"catalog": {"lake": settings}})
        catalog = iceberg_catalogs.load_catalog("lake")
        catalog.create_namespace("docs")
        self.table = catalog.create_table("docs.reviews", day(0).schema)
        with self.table.update_spec() as spec:
            spec.add_identity("dt")

    def append(self, more):
        with self.table.update_schema() as schema:
            schema.union_by_name(more.schema)
        self.table.append(more)

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow())

    def update(self, id, text):
        row = self.table.scan(f"id = {id}").to_arrow()
        self.table.overwrite(row.set_column(1, "text", pa.array([text])), f"id = {id}")

    def read(self):
        return self.table.scan().to_arrow().to_pylist()


@pytest.fixture(params=[Delta, Iceberg])
def lake(request, tmp_path, monkeypatch):
    lake = request.param(tmp_path / "the lake", monkeypatch)
    lake.append(day(1))
    lake.append(day(2))
    return lake


@pytest.fixture
def files_read(monkeypatch):
    """Tells how many data files were read since it was last asked."""
    seen, read = [], reading.read_table_file
    monkeypatch.setattr(reading, "read_table_file", lambda file, settings: seen.append(file) or read(file, settings))
    return lambda: len([seen.pop() for _ in list(seen)])


def assert_holds(store, wanted):
    assert dict(rows(store, "vocabulary", "word", "count")) == Counter(" ".join(row["text"] for row in wanted).split())
    ids = [int(source.rpartition("#")[2]) for (source,) in rows(store, "documents", "source")]
    assert sorted(ids) == sorted(row["id"] for row in wanted)


def test_a_refresh_follows_the_table_and_reads_only_new_files(lake, count, store, files_read):
    for change, expected in [
        (lambda: None, 2),
        (lambda: lake.append(day(3).append_column("extra", pa.array([1.5] * 60))), 1),
        (lambda: lake.table.delete("id = 1007"), 1),
        (lambda: lake.update(2003, "second thoughts"), 1 if isinstance(lake, Delta) else 2),
    ]:
        change()
        assert count(lake.input).outcome == "published"
        assert files_read() == expected
        assert_holds(store, lake.read())
        assert (count(lake.input).outcome, files_read()) == ("unchanged", 0)


def test_the_gate_passes_a_compaction_and_stops_a_large_delete(lake, count, store):
    lake.append(day(1).set_column(0, "id", pa.array(range(60))))
    count(lake.input)
    lake.compact()
    assert count(lake.input).shards["removed"]
    assert_holds(store, lake.read())
    lake.table.delete("id < 1030")
    with pytest.raises(SparkEmbedError, match="would remove"):
        count(lake.input)


@pytest.mark.parametrize(
    ("where", "is_wanted"),
    [
        ("stars > 2", lambda row: (row["stars"] or 0) > 2),
        ("stars IS NULL OR dt = 'day 2:%'", lambda row: row["stars"] is None or row["id"] >= 2000),
        ("stars != 1 AND id < 2000", lambda row: row["stars"] not in (1, None) and row["id"] < 2000),
        ("dt IN ('day 1:%', 'never')", lambda row: row["id"] < 2000),
    ],
)
def test_a_filter_chooses_rows(lake, count, store, where, is_wanted):
    count(lake.input)
    count(f"{lake.input} where {where}", force=True)
    assert_holds(store, list(filter(is_wanted, lake.read())))


def test_a_window_over_partitions_reads_only_the_day_that_enters(lake, count, store, files_read):
    count(f"{lake.input} WHERE dt >= 'day 1'")
    lake.append(day(3))
    assert files_read() == 2
    count(f"{lake.input} WHERE dt >= 'day 2'", max_removed=0.5)
    assert files_read() == 1
    assert_holds(store, [row for row in lake.read() if row["id"] >= 2000])


def test_training_and_exclusion_work_on_a_table(lake, count, store, engine):
    count(lake.input, exclude="dt=day*1%3A*")
    assert spark_embed.train_store(store, spark=engine, dim=8, epochs=1, from_scratch=True, quiet=True).version == 2
    assert_holds(store, [row for row in lake.read() if row["id"] >= 2000])


def test_a_table_of_events(lake, count, store):
    count(f"{lake.input} WHERE stars > 2", item_column="stars", sequence_column="dt", time_column="id", time_format="s")
    assert dict(rows(store, "vocabulary", "word", "count")) == {"3": 24, "4": 24}
    assert spark_embed.Store(store).read("documents").num_rows == 2


def test_mistakes_are_explained(lake, count, tmp_path):
    kind = lake.input.partition(":")[0]
    for given, options, message in [
        (f"{lake.input} WHERE absent = 1", {}, "cannot read .*absent"),
        (f"{lake.input} WHERE stars >", {}, "check the table and its filter"),
        (f"{lake.input} WHERE id > 0 AND now() > '2020-01-01'", {}, "cannot read|changes by itself"),
        (f"{lake.input} WHERE", {}, "add a condition"),
        (f"{lake.input} WHERE id < 0", {}, "the corpus is empty"),
        (lake.input, {"text_column": "body"}, "has no column 'body'"),
        (lake.input, {"append": True}, "leave out --append"),
        ([lake.input, f"{lake.input} WHERE stars = 1"], {}, "an input twice"),
        (f"{kind}:{tmp_path}", {}, "no _delta_log|no metadata/version-hint.text"),
    ]:
        with pytest.raises(SparkEmbedError, match=message):
            count(given, **options)


def test_a_lost_data_file_stops_the_run(lake, count, tmp_path):
    next((tmp_path / "the lake").rglob("*.parquet")).unlink()
    with pytest.raises(SparkEmbedError, match=r"cannot read .*\.parquet"):
        count(lake.input)


def test_spark_reads_the_files(lake, count, store, spark):
    count(f"{lake.input} WHERE stars = 1", spark=spark)
    assert_holds(store, [row for row in lake.read() if row["stars"] == 1])


def test_iceberg_by_its_metadata_file(tmp_path, monkeypatch, count, store, files_read):
    (lake := Iceberg(tmp_path / "lake", monkeypatch)).append(day(1))
    count(f"iceberg:{lake.table.metadata_location}")
    assert_holds(store, lake.read())
    assert (files_read(), count(lake.input).outcome) == (1, "unchanged")


@pytest.mark.parametrize("where", ["dt LIKE '% 1:%'", "substr(dt, 5, 1) = '1' AND current_date > '2020-01-01'"])
def test_a_filter_on_partitions_by_which_the_library_cannot_choose_files(where, tmp_path, count, store):
    (lake := Delta(tmp_path / "lake", None)).append(pa.concat_tables([day(1), day(2)]))
    count(f"{lake.input} WHERE {where}")
    assert_holds(store, day(1).to_pylist())


@pytest.mark.parametrize("partitions", [None, ["at"], ["on", "stars"]])
def test_a_delta_filter_on_times_and_nulls(partitions, tmp_path, count, store):
    times = [datetime(2026, 3, 1 + row % 3, 23, 30, tzinfo=UTC) for row in range(60)]
    table = day(1).append_column("at", pa.array(times)).append_column("on", pa.array([each.date() for each in times]))
    deltalake.write_deltalake(tmp_path / "lake", table, partition_by=partitions)
    for where, is_wanted in [
        ("\"at\" < '2026-03-02 00:00:00'", lambda row: row["at"].day == 1),
        ("\"on\" >= '2026-03-02' AND stars NOT IN (1)", lambda row: row["on"].day > 1 and row["stars"] in (2, 3, 4)),
    ]:
        count(f"delta:{tmp_path}/lake WHERE {where}", force=True)
        assert_holds(store, list(filter(is_wanted, table.to_pylist())))


def test_a_delta_feature_that_we_do_not_know_is_refused(tmp_path, count):
    (lake := Delta(tmp_path / "lake", None)).append(day(1))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["new"], "writerFeatures": ["new"]}
    (lake.path / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(SparkEmbedError, match=r"new.*table:NAME"):
        count(lake.input)


def test_a_filter_on_a_table_that_spark_reads(spark, count, store):
    spark.createDataFrame(day(1).to_pylist()).createOrReplaceTempView("reviews")
    count("table:reviews WHERE stars = 1")
    assert_holds(store, [row for row in day(1).to_pylist() if row["stars"] == 1])
    with pytest.raises(SparkEmbedError, match=r"absent.*check its filter"):
        count("table:reviews WHERE absent = 1")
