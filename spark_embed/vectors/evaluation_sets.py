"""Reads files of rated word pairs and of analogies, as people save them."""

import csv
import math
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from spark_embed import files
from spark_embed.errors import SparkEmbedError
from spark_embed.text.decoding import read_text

SEPARATORS = ("\t", ";", ",", "|", " ")
RATING = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
RATING_HEADER = re.compile(r"sim|score|rating|mean|human|gold|related", re.IGNORECASE)
NO_SECTION = "all"

Locations = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Row = tuple[int, list[str]]  # a line's number and its fields


class Pairs(NamedTuple):
    name: str
    words: list[list[str]]  # two each
    ratings: list[float]


class Analogies(NamedTuple):
    name: str
    words: list[list[str]]  # a is to b as c is to d
    sections: list[str]


def read_sets(locations: Locations) -> list[Pairs | Analogies]:
    """The set in each file. A folder stands for its files, apart from hidden ones, a README and a licence."""
    urls = []
    for url in map(files.absolute, [locations] if isinstance(locations, str | os.PathLike) else locations):
        fs, path = files.locate(url)
        if not fs.exists(path):
            raise SparkEmbedError(f"{url} does not exist; name a word-pair file, an analogy file or a folder of them")
        if not fs.isdir(path):
            urls.append(url)
            continue
        names = [name for name in files.names(url) if not name.lower().startswith((".", "_", "readme", "licen"))]
        if not names:
            raise SparkEmbedError(f"{url} holds no evaluation files")
        urls += [f"{url}/{name}" for name in names]
    names = [url.rpartition("/")[2] for url in urls]
    return [_read_set(url, name if names.count(name) == 1 else url) for url, name in zip(urls, names, strict=True)]


def _read_set(url: str, name: str) -> Pairs | Analogies:
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(url).split("\n"), 1)
        if line.strip(' \t\r,;|"') and not line.lstrip(' "').startswith(("# ", "sep="))
    ]
    sample = [line for _, line in lines[:200]]
    try:
        # The right separator makes the most lines look like pairs or, failing that, like questions.
        separator = max(SEPARATORS, key=lambda mark: sum(_likeness(_fields(line, mark)) for line in sample))
        rows = [(number, _fields(line, separator)) for number, line in lines]
    except csv.Error as error:
        raise SparkEmbedError(f"{url} is not a word-pair or analogy file: {error}") from None
    pairs = sum(_is_pair(fields) for _, fields in rows)
    questions = sum(len(fields) == 4 and not _is_pair(fields) for _, fields in rows)
    if not pairs and not questions:
        raise SparkEmbedError(f"{url} has no lines of two words and a rating, nor of four words; is it the right file?")
    has_sections = any(fields[0].startswith(":") for _, fields in rows)
    return _analogies(url, name, rows) if has_sections or questions > pairs else _pairs(url, name, rows)


def _fields(line: str, separator: str) -> list[str]:
    if separator == " " or '"' not in line:
        fields = line.split(None if separator == " " else separator)
    else:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    return fields


def _is_pair(fields: list[str]) -> bool:
    return any(RATING.fullmatch(field) for field in fields[2:])


def _likeness(fields: list[str]) -> int:
    return 2 if _is_pair(fields) else len(fields) == 4


def _pairs(url: str, name: str, rows: list[Row]) -> Pairs:
    first = next((place for place, (_, fields) in enumerate(rows) if _is_pair(fields)), 0)
    width = len(rows[first][1])
    header = rows[first - 1][1] if first else []
    # A leading column of row numbers, as pandas and some published sets have.
    start = int(width > 3 and all(fields[0].isdecimal() for _, fields in rows[first:]))
    numeric = [column for column in range(start + 2, width) if RATING.fullmatch(rows[first][1][column])]
    named = [column for column in numeric if len(header) == width and RATING_HEADER.search(header[column])]
    if len(numeric) != 1 and not named:
        raise SparkEmbedError(
            f"{url} line {rows[first][0]} has {len(numeric)} numbers after its words; "
            "keep one, or head the right column `score`"
        )
    column = (named or numeric)[0]
    found = Pairs(name, [], [])
    for number, fields in rows[first:]:
        if fields == header:
            continue
        whole = len(fields) == width and all(fields[start : start + 2]) and RATING.fullmatch(fields[column])
        if not whole or not math.isfinite(rating := float(fields[column].replace(",", "."))):
            raise _unexpected(url, number, fields, f"two words and a rating as on line {rows[first][0]}")
        found.words.append(fields[start : start + 2])
        found.ratings.append(rating)
    return found


def _analogies(url: str, name: str, rows: list[Row]) -> Analogies:
    found, section = Analogies(name, [], []), NO_SECTION
    # Whatever stands above the first section, or else above the first question, is a title.
    starts = [place for place, (_, fields) in enumerate(rows) if fields[0].startswith(":")]
    questions = [place for place, (_, fields) in enumerate(rows) if len(fields) == 4]
    above = [place for place in questions if starts and place < starts[0]]
    for number, fields in rows[starts[0] if starts and len(above) <= 1 else questions[0] :]:
        if fields[0].startswith(":"):
            section = " ".join(fields).lstrip(": ") or NO_SECTION
        elif len(fields) != 4 or not all(fields):
            raise _unexpected(url, number, fields, "four words or `: section`")
        else:
            found.words.append(fields)
            found.sections.append(section)
    if not found.words:
        raise SparkEmbedError(f"{url} has no analogies below its `: section` lines")
    return found


def _unexpected(url: str, number: int, fields: list[str], expected: str) -> SparkEmbedError:
    return SparkEmbedError(f"{url} line {number}: expected {expected}, not {' '.join(fields)[:60]!r}; fix or remove it")
