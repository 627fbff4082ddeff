"""Translates Spark's fs.s3a.* settings for our own S3 client."""

from collections.abc import Mapping
from typing import Any


def s3_options(conf: Mapping[str, str]) -> dict[str, Any]:
    return {}
