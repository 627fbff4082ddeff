"""Keeps the current version in Spark's catalog, as views or as Delta or Iceberg tables."""

import contextlib
from collections.abc import Callable, Container, Iterator
from typing import Any

lazy from py4j.protocol import Py4JJavaError
lazy from pyspark.errors import PySparkException

from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.dataframes import quoted, spark_path
from spark_embed.engine.operations import Engine
from spark_embed.store.cleaning import versions_in_views
from spark_embed.store.manifest import fingerprint
from spark_embed.store.store import Snapshot
from spark_embed.store.views import view_queries
from spark_embed.store.writer import Writer

_OWNER = "spark_embed.store"
_VERSION = "spark_embed.version"
_SOURCE = "spark_embed.source"
_RUNTIME = "; check that Spark has the runtime and a catalog for {} (docs/lakehouse.md), and run again"


class _NameTaken(Exception):
    pass


def is_behind(writer: Writer) -> bool:
    manifest, settings = writer.manifest, writer.current.settings
    return bool(
        versions_in_views(manifest, settings) - {manifest.current} or (settings.catalog and not manifest.in_catalog)
    )


def update_catalog(engine: Engine, writer: Writer, say: Callable[[str], None]) -> None:
    """Views in a metastore are kept working, also after --catalog has moved on to another database."""
    snapshot, manifest = writer.current, writer.manifest
    asked, kind, lasting = snapshot.settings.catalog, snapshot.settings.catalog_format, dict(manifest.in_metastore)
    for database in sorted({*lasting, asked} if asked else lasting):
        spark, has_metastore = engine.session, _has_metastore(engine.session, database)
        if database == asked and kind != "views":
            with _explaining(f"{kind.title()} tables in {database}", _RUNTIME.format(kind.title())):
                if has_metastore and database in lasting:
                    _drop_views(spark, _quoted(database), snapshot)
                    del lasting[database]
                _write_tables(spark, _quoted(database), snapshot, manifest.current or 0)
            if not has_metastore:
                say(f"Spark has no metastore, so the names of the tables in {database} end with its session.")
            continue
        with _explaining(f"views in {database}"):
            if database == asked or (has_metastore and spark.catalog.databaseExists(_quoted(database))):
                _write_views(spark, _quoted(database), snapshot)
            elif has_metastore:  # its owner has dropped it
                del lasting[database]
                continue
        if has_metastore:
            lasting[database] = manifest.current or 0
        elif database in lasting:
            say(f"Spark has no metastore, so the views in {database} stay on version {lasting[database]}.")
        else:
            say(f"Spark has no metastore, so the views in {database} end with its session.")
    if asked or lasting != manifest.in_metastore:
        writer.commit(in_catalog=manifest.current, in_metastore=lasting)


@contextlib.contextmanager
def _explaining(what: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError, _NameTaken) as error:
        cause = str(getattr(error, "java_exception", error)).splitlines()[0]
        remedy = "" if isinstance(error, _NameTaken) else remedy
        raise SparkEmbedError(f"the version is current, but the {what} are not: {cause}{remedy}") from error


def _has_metastore(spark: Any, database: str) -> bool:
    is_in_own_catalog = "." in database or spark.conf.get("spark.sql.defaultCatalog") != "spark_catalog"
    return is_in_own_catalog or spark.conf.get("spark.sql.catalogImplementation", None) == "hive"


def _quoted(database: str) -> str:
    return ".".join(map(quoted, database.split(".")))


def _queries(snapshot: Snapshot) -> dict[str, str]:
    return view_queries(snapshot, lambda folder: f"parquet.{quoted(spark_path(folder))}")


def _owner(snapshot: Snapshot) -> str:
    return snapshot.root.encode().hex()


def _properties(spark: Any, name: str) -> dict[str, str]:
    return dict(map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect()))  # type: ignore[arg-type]


def _write_views(spark: Any, database: str, snapshot: Snapshot) -> None:
    queries, owner = _queries(snapshot), _owner(snapshot)
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
    _check_names(_views_in(spark, database), queries, _OWNER)
    for name, query in queries.items():
        spark.sql(f"CREATE OR REPLACE VIEW {database}.{quoted(name)} TBLPROPERTIES ('{_OWNER}' = '{owner}') AS {query}")
    _drop_views(spark, database, snapshot, kept=queries)


def _drop_views(spark: Any, database: str, snapshot: Snapshot, kept: Container[str] = ()) -> None:
    for name, properties in _views_in(spark, database).items():
        if name not in kept and properties.get(_OWNER) == _owner(snapshot):
            spark.sql(f"DROP VIEW {database}.{quoted(name)}")


def _views_in(spark: Any, database: str) -> dict[str, dict[str, str]]:
    """The properties of each."""
    names = [view.viewName for view in spark.sql(f"SHOW VIEWS IN {database}").collect() if not view.isTemporary]
    return {name: _properties(spark, f"{database}.{quoted(name)}") for name in names}


def _check_names(found: dict[str, dict[str, str]], wanted: Container[str], mark: str) -> None:
    """Only what has our mark among its properties may be replaced."""
    for name, properties in sorted(found.items()):
        if name in wanted and mark not in properties:
            raise _NameTaken(f"{name} is there already, and is none of ours; drop it, or change --catalog")


def _write_tables(spark: Any, database: str, snapshot: Snapshot, version: int) -> None:
    """One commit for each table. Its rows are copied only if they come from other files than last time."""
    queries = _queries(snapshot)
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
    names = [table.tableName for table in spark.sql(f"SHOW TABLES IN {database}").collect() if not table.isTemporary]
    found = {name: _properties(spark, f"{database}.{quoted(name)}") for name in names}
    _check_names(found, queries, _SOURCE)
    kind, owner = snapshot.settings.catalog_format, _owner(snapshot)
    for name, query in queries.items():
        table, held = f"{database}.{quoted(name)}", found.get(name, {})
        wanted = {_OWNER: owner, _VERSION: str(version), _SOURCE: fingerprint([kind, query])}
        properties = ", ".join(f"'{key}' = '{value}'" for key, value in wanted.items())
        if held.get(_SOURCE) != wanted[_SOURCE]:
            spark.sql(f"CREATE OR REPLACE TABLE {table} USING {kind} TBLPROPERTIES ({properties}) AS {query}")
        elif held.get(_VERSION) != wanted[_VERSION]:
            spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({properties})")
    for name in found.keys() - queries.keys():
        if found[name].get(_OWNER) == owner and _SOURCE in found[name]:
            spark.sql(f"DROP TABLE {database}.{quoted(name)}")
