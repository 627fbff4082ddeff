"""Lengths of time, as people type them."""

import re

from spark_embed.base.errors import SparkEmbedError

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def seconds_in(duration: str, option: str) -> float:
    """Of `90s`, `30m`, `30 min`, `1.5h` or `2 days`. A bare number is ambiguous."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", duration.strip().lower())
    for unit, seconds in _UNITS.items():
        if found and unit.startswith(found[2]):
            return float(found[1]) * seconds
    raise SparkEmbedError(f"{option} cannot be {duration!r}; give a number and a unit, such as 90s, 30m, 12h or 7d")
