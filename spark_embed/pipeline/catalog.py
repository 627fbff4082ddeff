"""Keeps views of the current version in Spark's catalog."""

from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.dataframes import quoted, spark_path
from spark_embed.store.views import view_queries
from spark_embed.store.writer import Writer

_OWNER = "spark_embed.store"


def has_metastore(spark: Any, database: str) -> bool:
    is_in_own_catalog = "." in database or spark.conf.get("spark.sql.defaultCatalog") != "spark_catalog"
    return is_in_own_catalog or spark.conf.get("spark.sql.catalogImplementation", None) == "hive"


def update_catalog(spark: Any, writer: Writer) -> None:
    from pyspark.errors import PySparkException

    snapshot = writer.current
    database = ".".join(map(quoted, str(snapshot.settings.catalog).split(".")))
    queries = view_queries(snapshot, lambda folder: f"parquet.{quoted(spark_path(folder))}")
    owner = snapshot.root.encode().hex()
    try:
        spark.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
        for name, query in queries.items():
            spark.sql(
                f"CREATE OR REPLACE VIEW {database}.{quoted(name)} TBLPROPERTIES ('{_OWNER}' = '{owner}') AS {query}"
            )
        for view in spark.sql(f"SHOW VIEWS IN {database}").collect():
            name = f"{database}.{quoted(view.viewName)}"
            is_dropped = not view.isTemporary and view.viewName not in queries
            if is_dropped and (_OWNER, owner) in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect()):
                spark.sql(f"DROP VIEW {name}")
    except PySparkException as error:
        cause = str(error).splitlines()[0]
        raise SparkEmbedError(f"the version is current, but the views in {database} are not: {cause}") from error
    writer.commit(in_catalog=writer.manifest.current)
