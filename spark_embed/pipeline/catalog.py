"""Keeps views of the current version in Spark's catalog."""

from typing import Any

from spark_embed.counts.corpus import quoted
from spark_embed.errors import SparkEmbedError
from spark_embed.store.store import Snapshot
from spark_embed.store.views import view_queries

_OWNER = "spark_embed.store"


def spark_path(url: str) -> str:
    """A location as Spark's own readers take it: they see globs in it, and know S3 as s3a."""
    escaped = "".join("\\" + letter if letter in "\\[]{}*?" else letter for letter in url)
    return f"file://{escaped}" if "://" not in url else escaped.replace("s3://", "s3a://", 1)


def update_catalog(spark: Any, snapshot: Snapshot) -> None:
    from pyspark.errors import PySparkException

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
