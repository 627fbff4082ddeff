"""Prints results: a table for people, or JSON for scripts."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

lazy from rich.cells import cell_len


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def show(rows: Sequence[Mapping[str, Any]], as_json: bool = False) -> None:
    """Prints rows that all have the same keys. A table is never cut or wrapped, and its cells are never markup."""
    if as_json:
        print(json.dumps(list(map(dict, rows)), allow_nan=False))
        return
    if not rows:
        print("(none)")
        return
    columns = []
    for name in rows[0]:
        cells = [_cell(name), *(_cell(row[name]) for row in rows)]
        numeric = all(isinstance(row[name], int | float | None) for row in rows)
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([gap + cell if numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 0.01 else f"{value:.3f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    text = f"{value:,}" if type(value) is int else str(value)
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    # A corpus may hold a terminal's control codes.
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
