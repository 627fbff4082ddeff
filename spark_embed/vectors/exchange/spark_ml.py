"""The folder that `pyspark.ml.feature.Word2VecModel.load` reads, written without Spark."""

import json
import time

import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store import schemas
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.vectors.word_vectors import WordVectors

SCHEMA = pa.schema({"word": pa.string(), "vector": schemas.VECTOR})
UID = "Word2Vec_spark_embed"
MAX_VALUES = 2**31 - 9  # MLlib holds the model in one Java array


def write_model(folder: str, vectors: WordVectors) -> None:
    if len(vectors) * vectors.dim > MAX_VALUES:
        raise SparkEmbedError(f"MLlib holds at most {MAX_VALUES:,} numbers; use --max-words or --dim")
    held = set(files.names(folder))
    if held and (files.RESULT_MARKER not in held or held - {files.RESULT_MARKER, "data", "metadata"}):
        raise SparkEmbedError(f"{folder} exists and is not an earlier export; remove it, or give --to a new folder")
    files.write(f"{folder}/{files.RESULT_MARKER}", b"")
    # The metadata goes first and comes back last, so that a half-written model does not load.
    files.remove(f"{folder}/metadata")
    files.remove(f"{folder}/data")
    for number, (span, rows) in enumerate(vectors.blocks(PART_VALUES // vectors.dim)):
        write_part(f"{folder}/data", number, SCHEMA, vectors.words[span], rows)
    about = {
        "class": "org.apache.spark.ml.feature.Word2VecModel",
        "timestamp": int(time.time() * 1000),
        "sparkVersion": "3.5.0",
        "uid": UID,
        "paramMap": {"vectorSize": vectors.dim, "inputCol": "words", "outputCol": "vector"},
        "defaultParamMap": {},
    }
    files.write(f"{folder}/metadata/part-00000", json.dumps(about).encode())  # Spark needs it on one line
