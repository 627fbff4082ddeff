"""Reads files of rated word pairs and of analogies, as people save them."""

import csv
import math
import os
import re
import statistics
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.decoding import read_text

SEPARATORS = ("\t", ";", ",", "|", " ")
RATING = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
RATING_HEADER = re.compile(r"sim|score|rating|mean|human|gold|related", re.IGNORECASE)
# What stands for a rating in a broken row, and would not head a column.
NO_RATING = re.compile(r"\d|^\W*$|^#|^[-+]?(nan|inf|infinity|n/?a|null|none)$", re.IGNORECASE)
NO_SECTION = "all"
SAMPLE_LINES = 200
LIKE_PAIR, LIKE_QUESTION = 2, 1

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


def read_sets(locations: Locations, rating_column: str | None = None) -> list[Pairs | Analogies]:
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
    names = [name if names.count(name) == 1 else url for url, name in zip(urls, names, strict=True)]
    return [_read_set(url, name, rating_column) for url, name in zip(urls, names, strict=True)]


def _read_set(url: str, name: str, rating_column: str | None) -> Pairs | Analogies:
    lines = [
        (number, line.strip())
        for number, line in enumerate(read_text(url).split("\n"), 1)
        if line.strip(' \t\r,;|"') and not line.lstrip(' "').startswith(("# ", "sep="))
    ]
    sample = [line for _, line in lines[:SAMPLE_LINES]]
    try:
        # The right separator makes the most lines look like pairs or, failing that, like questions.
        separator = max(SEPARATORS, key=lambda mark: sum(_likeness(_fields(line, mark)) for line in sample))
        rows = [(number, _fields(line, separator)) for number, line in lines]
    except csv.Error as error:
        raise SparkEmbedError(f"{url} is not a word-pair or analogy file: {error}") from None
    kinds = [_likeness(fields) for _, fields in rows[:SAMPLE_LINES]]
    pairs, questions = kinds.count(LIKE_PAIR), kinds.count(LIKE_QUESTION)
    if not pairs and not questions:
        raise SparkEmbedError(f"{url} has no lines of two words and a rating, nor of four words; is it the right file?")
    has_sections = any(_is_section(fields) for _, fields in rows)
    return _analogies(url, name, rows) if has_sections or questions > pairs else _pairs(url, name, rows, rating_column)


def _fields(line: str, separator: str) -> list[str]:
    if separator == " " or '"' not in line:
        fields = line.split(None if separator == " " else separator)
    else:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    return fields


def _number(field: str) -> float | None:
    field = unicodedata.normalize("NFKC", field).replace("−", "-")
    value = float(field.replace(",", ".")) if RATING.fullmatch(field) else math.nan
    return value if math.isfinite(value) else None


def _is_number(field: str) -> bool:
    return not field.isalpha() and _number(field) is not None


def _is_pair(fields: list[str]) -> bool:
    return len(fields) > 2 and any(map(_is_number, fields))


def _is_section(fields: list[str]) -> bool:
    return fields[0].partition(" ")[0] == ":" or (len(fields) == 1 and fields[0].startswith(":"))  # not `:)`


def _likeness(fields: list[str]) -> int:
    return LIKE_PAIR if _is_pair(fields) else LIKE_QUESTION if len(fields) == 4 else 0


def _pairs(url: str, name: str, rows: list[Row], rating_column: str | None) -> Pairs:
    first = next(place for place, (_, fields) in enumerate(rows) if _is_pair(fields))
    body = [fields for _, fields in rows[first : first + SAMPLE_LINES]]
    width = statistics.mode(map(len, body))
    columns = list(zip(*(fields for fields in body if len(fields) == width), strict=True))
    numeric = [place for place, cells in enumerate(columns) if 2 * sum(map(_is_number, cells)) > len(cells)]
    words = [place for place in range(width) if place not in numeric][:2]
    header = rows[first - 1][1] if first and len(rows[first - 1][1]) == width else []
    named = [place for place in numeric if header and RATING_HEADER.search(header[place])]
    if rating_column:
        named = [place for place in numeric if rating_column in (str(place + 1), *header[place : place + 1])]
        if not named:
            raise SparkEmbedError(f"{url} has no column of numbers {rating_column!r}; check --rating-column")
    # Beside a rating, whole numbers in the first column are row numbers, as pandas writes them.
    if len(numeric) > 1 and numeric[0] == 0 and all(cell.isdecimal() for cell in columns[0]):
        numeric = numeric[1:]
    if len(words) < 2 or (len(numeric) != 1 and not named):
        raise SparkEmbedError(
            f"{url} has {len(numeric)} numbers on a line; keep two words and a rating, or head that column `score`"
        )
    column = (named or numeric)[0]

    def is_broken_pair(fields: list[str]) -> bool:
        if len(fields) == width:
            return bool(NO_RATING.search(fields[column])) and not RATING_HEADER.search(fields[column])
        return len(fields) == width - 1 and not any(" " in field for field in fields)

    found = Pairs(name, [], [])
    for place, (number, fields) in enumerate(rows):
        if (place < first or fields == header) and not is_broken_pair(fields):
            continue
        pair = [fields[word] for word in words] if len(fields) == width else []
        rating = _number(fields[column]) if pair and all(pair) else None
        if rating is None:
            raise _unexpected(url, number, fields, "two words and a rating")
        found.words.append(pair)
        found.ratings.append(rating)
    return found


def _analogies(url: str, name: str, rows: list[Row]) -> Analogies:
    found, section = Analogies(name, [], []), NO_SECTION
    # Whatever stands above the first section, or else above the first question, is a title.
    starts = [place for place, (_, fields) in enumerate(rows) if _is_section(fields)]
    questions = [place for place, (_, fields) in enumerate(rows) if len(fields) == 4]
    above = [place for place in questions if starts and place < starts[0]]
    for number, fields in rows[starts[0] if starts and len(above) <= 1 else questions[0] :]:
        if _is_section(fields):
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
    found = " | ".join(fields)[:60]
    return SparkEmbedError(f"{url} line {number}: expected {expected}, not {found!r}; fix it, or start it with `# `")
