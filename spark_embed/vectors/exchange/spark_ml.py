"""The folder that `pyspark.ml.feature.Word2VecModel.load` reads, written without Spark."""

import json
import re
import time

import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store import schemas
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.store.writer import is_temporary_name
from spark_embed.vectors.word_vectors import WordVectors

SCHEMA = pa.schema({"word": pa.string(), "vector": schemas.VECTOR})
UID = "Word2Vec_spark_embed"
METADATA = "metadata/part-00000"
OWN_FILE = re.compile(rf"{METADATA}|data/part-\d+\.parquet")
MAX_VALUES = 2**31 - 9  # MLlib holds the model in one Java array


def write_model(folder: str, vectors: WordVectors) -> None:
    if len(vectors) * vectors.dim > MAX_VALUES:
        raise SparkEmbedError(f"MLlib holds at most {MAX_VALUES:,} numbers; use --max-words or --dim")
    earlier = _earlier_export(folder)
    files.write(f"{folder}/{files.RESULT_MARKER}", b"")
    # The metadata goes first and comes back last, so that a half-written model does not load.
    for name in sorted(earlier, key=lambda name: name != METADATA):
        files.remove(f"{folder}/{name}")
    for number, (span, rows) in enumerate(vectors.blocks(PART_VALUES // vectors.dim)):
        write_part(f"{folder}/data", number, SCHEMA, vectors.take_words(np.arange(span.start, span.stop)), rows)
    about = {
        "class": "org.apache.spark.ml.feature.Word2VecModel",
        "timestamp": int(time.time() * 1000),
        "sparkVersion": "3.5.0",
        "uid": UID,
        "paramMap": {"vectorSize": vectors.dim, "inputCol": "words", "outputCol": "vector"},
        "defaultParamMap": {},
    }
    files.write(f"{folder}/{METADATA}", json.dumps(about).encode())  # Spark needs it on one line


def _earlier_export(folder: str) -> list[str]:
    """The files to replace. A folder that holds anything else is refused."""
    held = files.names(folder)
    if held and files.RESULT_MARKER not in held:
        raise SparkEmbedError(f"{folder} exists and is not an earlier export; remove it, or give --to a new folder")
    found = [name for name in held if name not in (files.RESULT_MARKER, "data", "metadata")]
    found += [f"{area}/{name}" for area in ("data", "metadata") for name in files.names(f"{folder}/{area}")]
    for name in found:
        if not OWN_FILE.fullmatch(name) and not is_temporary_name(name.rpartition("/")[2]):
            raise SparkEmbedError(f"{folder} holds {name}, which no export wrote; move it, or give --to a new folder")
    return found
