"""A program for a Spark with the runtimes: it writes tables as only Spark can, and publishes stores to catalogs.

After each step it keeps a copy of the warehouse, for the tests to read.
"""

import shutil
from pathlib import Path

from pyspark.sql import SparkSession

import spark_embed
from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.in_process import InProcessEngine

ROWS = """SELECT id, named_struct('body', concat('word', id)) AS doc, int(id % 3) AS stars, concat('day ', id % 2) AS dt
FROM range(0, 10000, 1, 1)"""
MERGE_ON_READ = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"
INPUTS = {
    "docs.vectors": ("delta", "'delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name'"),
    "lake.docs.positions": ("iceberg", f"'format-version' = '2', {MERGE_ON_READ}"),
    "lake.docs.vectors": ("iceberg", f"'format-version' = '3', {MERGE_ON_READ}"),
}


class SparkForSql(InProcessEngine):
    session = property(lambda _: SparkSession.builder.getOrCreate())


def keep_state(name):
    shutil.copytree("warehouse", f"states/{name}")


def count(source, store, **options):
    return spark_embed.count(source, store, spark=SparkForSql(), min_count=1, quiet=True, **options)


def write_inputs(spark):
    spark.sql("CREATE DATABASE docs")
    for name, (kind, properties) in INPUTS.items():
        spark.sql(f"CREATE TABLE {name} USING {kind} PARTITIONED BY (dt) TBLPROPERTIES ({properties}) AS {ROWS}")
    keep_state("written")
    for name in INPUTS:
        spark.sql(f"DELETE FROM {name} WHERE id IN (2, 4, 9000)")
        spark.sql(f"UPDATE {name} SET doc = named_struct('body', 'edited') WHERE id = 6")
    keep_state("edited")
    for name in INPUTS:
        spark.sql(f"ALTER TABLE {name} RENAME COLUMN doc.body TO story")
    keep_state("renamed")
    count("delta:docs.vectors WHERE id < 8", "named", text_column="doc.story", tables="documents")


def publish(kind, database):
    text, options = Path("text.txt"), {"catalog": database, "catalog_format": kind}
    text.write_text("a b c\nb c d\nc a\n")
    spark_embed.run(text, kind, spark=SparkForSql(), min_count=1, dim=2, epochs=1, quiet=True, **options)
    keep_state(f"{kind}-first")
    text.write_text("a b c\nb c d\nc a e\n")
    count(text, kind, drop="sgns", tables="documents")
    keep_state(f"{kind}-second")
    count(text, kind, tables="documents", keep_days=1)
    keep_state(f"{kind}-same")
    spark_embed.rollback(kind, 1, spark=SparkForSql())
    keep_state(f"{kind}-back")


def publish_over_a_table(spark):
    spark.sql("CREATE TABLE lake.theirs.vocabulary USING iceberg AS SELECT 'precious' AS word")
    try:
        count("text.txt", "refused", catalog="lake.theirs", catalog_format="iceberg")
    except SparkEmbedError as error:
        Path("refusal.txt").write_text(str(error))
    keep_state("refused")


if __name__ == "__main__":
    session = SparkSession.builder.getOrCreate()
    write_inputs(session)
    publish("delta", "embed")
    publish("iceberg", "lake.embed")
    publish_over_a_table(session)
