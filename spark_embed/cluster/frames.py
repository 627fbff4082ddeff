"""Names, paths and schemas as Spark SQL takes them."""

from typing import Any

import pyarrow as pa


def arrow_schema(frame: Any) -> pa.Schema:
    """A DataFrame's columns, as far as choosing its text needs them."""
    kinds = {"string": pa.string(), "binary": pa.binary(), "array<string>": pa.list_(pa.string())}
    return pa.schema(
        [(name, kinds.get(kind, pa.struct([]) if "<" in kind else pa.int64())) for name, kind in frame.dtypes]
    )


def quoted(column: str) -> str:
    return "`" + column.replace("`", "``") + "`"


def spark_path(url: str) -> str:
    """A location as Spark's own readers take it: they see globs in it, and know S3 as s3a."""
    escaped = "".join("\\" + letter if letter in "\\[]{}*?" else letter for letter in url)
    return f"file://{escaped}" if "://" not in url else escaped.replace("s3://", "s3a://", 1)
