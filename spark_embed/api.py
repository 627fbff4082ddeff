"""`run`, `count` and `train` for Python programs. Options are the command's, with underscores."""

import os
from typing import Any

from spark_embed.pipeline.config import with_config
from spark_embed.pipeline.record import RunRecord
from spark_embed.pipeline.update import update_store

Location = str | os.PathLike[str]


def run(inputs: Any, out: Location, *, spark: Any = None, **options: Any) -> RunRecord:
    """Brings the store `out` up to date with `inputs`: paths, URLs, globs, "table:NAME" or DataFrames.

    The work runs in `spark`, or else in the DataFrame's or the active session, or else in a local Spark.
    """
    return update_store("run", inputs, out, with_config(options), spark)


def count(inputs: Any, out: Location, *, spark: Any = None, **options: Any) -> RunRecord:
    """Like `run`, for the count tables alone."""
    return update_store("count", inputs, out, with_config(options), spark)


def train_store(store: Location, *, spark: Any = None, **options: Any) -> RunRecord:
    """Like `run`, from the corpus that the store holds."""
    return update_store("train", [], store, with_config(options), spark)
