"""Keeps views of the current version in Spark's catalog."""

from collections.abc import Callable
from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.dataframes import quoted, spark_path
from spark_embed.engine.operations import Engine
from spark_embed.store.cleaning import versions_in_views
from spark_embed.store.store import Snapshot
from spark_embed.store.views import view_queries
from spark_embed.store.writer import Writer

_OWNER = "spark_embed.store"


def is_behind(writer: Writer) -> bool:
    manifest, settings = writer.manifest, writer.current.settings
    return bool(
        versions_in_views(manifest, settings) - {manifest.current} or (settings.catalog and not manifest.in_catalog)
    )


def update_catalog(engine: Engine, writer: Writer, say: Callable[[str], None]) -> None:
    """Views in a metastore are kept working, also after --catalog has moved on to another database."""
    from pyspark.errors import PySparkException

    snapshot, manifest = writer.current, writer.manifest
    asked, lasting = snapshot.settings.catalog, dict(manifest.in_metastore)
    for database in sorted({*lasting, asked} if asked else lasting):
        spark, has_metastore = engine.session, _has_metastore(engine.session, database)
        try:
            if database == asked or (has_metastore and spark.catalog.databaseExists(_quoted(database))):
                _write_views(spark, _quoted(database), snapshot)
            elif has_metastore:  # its owner has dropped it
                del lasting[database]
                continue
        except PySparkException as error:
            cause = str(error).splitlines()[0]
            raise SparkEmbedError(f"the version is current, but the views in {database} are not: {cause}") from error
        if has_metastore:
            lasting[database] = manifest.current or 0
        elif database in lasting:
            say(f"Spark has no metastore, so the views in {database} stay on version {lasting[database]}.")
        else:
            say(f"Spark has no metastore, so the views in {database} end with its session.")
    if asked or lasting != manifest.in_metastore:
        writer.commit(in_catalog=manifest.current, in_metastore=lasting)


def _has_metastore(spark: Any, database: str) -> bool:
    is_in_own_catalog = "." in database or spark.conf.get("spark.sql.defaultCatalog") != "spark_catalog"
    return is_in_own_catalog or spark.conf.get("spark.sql.catalogImplementation", None) == "hive"


def _quoted(database: str) -> str:
    return ".".join(map(quoted, database.split(".")))


def _write_views(spark: Any, database: str, snapshot: Snapshot) -> None:
    queries = view_queries(snapshot, lambda folder: f"parquet.{quoted(spark_path(folder))}")
    owner = snapshot.root.encode().hex()
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
    for name, query in queries.items():
        spark.sql(f"CREATE OR REPLACE VIEW {database}.{quoted(name)} TBLPROPERTIES ('{_OWNER}' = '{owner}') AS {query}")
    for view in spark.sql(f"SHOW VIEWS IN {database}").collect():
        name = f"{database}.{quoted(view.viewName)}"
        is_dropped = not view.isTemporary and view.viewName not in queries
        if is_dropped and (_OWNER, owner) in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect()):
            spark.sql(f"DROP VIEW {name}")
