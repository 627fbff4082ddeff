"""With Spark's Delta and Iceberg runtimes, on the lowest Spark, which has both. One program makes all the tables."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from spark_embed import Store
from spark_embed.engine.session import LOCAL_CONF, LOCAL_JVM
from tests.cluster.support import ROOT, Process, lowest_spark
from tests.corpora import rows

deltalake = pytest.importorskip("deltalake")
iceberg_tables = pytest.importorskip("pyiceberg.table")

EXTENSIONS = "io.delta.sql.DeltaSparkSessionExtension,org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
CONF = LOCAL_CONF | {
    "spark.sql.extensions": EXTENSIONS,
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    # The tables are tiny.
    "spark.sql.shuffle.partitions": 1,
    "spark.databricks.delta.snapshotPartitions": 1,
    "spark.sql.codegen.wholeStage": "false",
    "spark.driver.extraJavaOptions": LOCAL_JVM,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (python, environment), jars = lowest_spark(), sorted(ROOT.glob(".tools/lakehouse/*.jar"))
    folder = tmp_path_factory.mktemp("runtimes")
    conf = CONF | {
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.driver.extraClassPath": ":".join(map(str, jars)),
    }
    conf["spark.sql.catalog.lake.warehouse"] = folder / "warehouse/lake"
    line = [python.with_name("spark-submit"), "--master", "local[1]"]
    line += [*(f"--conf={name}={value}" for name, value in conf.items()), Path(__file__).with_name("on_spark.py")]
    Process(line, folder / "log", PYTHONPATH=ROOT, **environment).finish()
    return folder


@pytest.fixture
def as_of(folder):
    """Puts the warehouse back as it was after a step."""

    def as_of(state):
        shutil.rmtree(folder / "warehouse")
        return shutil.copytree(folder / "states" / state, folder / "warehouse")

    return as_of


@pytest.mark.parametrize(
    "table", ["delta:{}/docs.db/vectors", "iceberg:{}/lake/docs/positions", "iceberg:{}/lake/docs/vectors"]
)
def test_rows_that_are_only_marked_as_deleted_leave(table, as_of, count, store, tmp_path):
    def words(store=store):
        return {word for (word,) in rows(store, "vocabulary", "word")}

    count(source := table.format(as_of("written")), text_column="doc.body", tables="documents")
    assert words() == {f"word{number}" for number in range(10000)}
    as_of("edited")
    shards = count(source, tables="documents").shards
    assert {kind: len(urls) for kind, urls in shards.items()} == {"added": 1, "changed": 1}  # the odd day stays
    left = set(range(10000)) - {2, 4, 6, 9000}
    assert words() == {"edited", *(f"word{number}" for number in left)}
    assert count(source, tables="documents").outcome == "unchanged"
    as_of("renamed")
    count(f"{source} WHERE stars = 0 AND dt = 'day 0'", tmp_path / "few", text_column="doc.story", tables="documents")
    assert words(tmp_path / "few") == {"edited", *(f"word{number}" for number in left if number % 6 == 0)}
    count(f"{source} WHERE dt = 'day 1'", tmp_path / "odd", text_column="doc.story", tables="documents")
    assert words(tmp_path / "odd") == {f"word{number}" for number in range(1, 10000, 2)}


def test_a_delta_table_by_its_name(folder):
    assert {word for (word,) in rows(folder / "named", "vocabulary", "word")} == {
        "edited",
        *(f"word{number}" for number in (0, 1, 3, 5, 7)),
    }


def published(warehouse, kind, name):
    """A table's rows, its version of the store, and its data files; None if there is no such table."""
    if kind == "delta":
        if not (path := warehouse / "embed.db" / name).exists():
            return None
        table = deltalake.DeltaTable(path)
        found, properties, files = pa.table(table.scan().read_all()), table.metadata().configuration, table.file_uris()
    else:
        if not (path := warehouse / "lake/embed" / name).exists():
            return None
        table = iceberg_tables.StaticTable.from_metadata(str(path))
        found, properties = table.scan().to_arrow(), table.properties
        files = [task.file.file_path for task in table.scan().plan_files()]
    return found.to_pylist(), int(properties["spark_embed.version"]), files


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_published_tables_follow_the_store(kind, folder, as_of):
    for state, number in [("first", 1), ("second", 2), ("same", 3), ("back", 1)]:
        warehouse, version = as_of(f"{kind}-{state}"), Store(folder / kind, number)
        for table in ("vocabulary", "vectors/sgns", "documents", "changes"):
            found = published(warehouse, kind, table.replace("/", "_"))
            wanted = (version.read(table).to_pylist(), number) if table in version.tables else None
            assert (found and found[:2]) == wanted, (state, table)


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_rows_that_stay_the_same_are_not_copied_again(kind, as_of):
    first, second, same = (
        published(as_of(f"{kind}-{state}"), kind, "vocabulary")[2] for state in ("first", "second", "same")
    )
    assert first != second == same


def test_someone_elses_table_is_not_replaced(folder, as_of):
    assert "vocabulary is there already" in (folder / "refusal.txt").read_text()
    table = iceberg_tables.StaticTable.from_metadata(f"{as_of('refused')}/lake/theirs/vocabulary")
    assert table.scan().to_arrow().to_pylist() == [{"word": "precious"}]
