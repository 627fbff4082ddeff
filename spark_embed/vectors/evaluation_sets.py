"""Reads files of rated word pairs and of analogies, as people save them."""

import itertools
import math
import os
import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.decoding import read_text
from spark_embed.text.separated import Row, small_table

SEPARATORS = "\t;,| "
RATING = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
RATING_HEADER = re.compile(r"sim|score|rating|mean|human|gold|related", re.IGNORECASE)
# What stands for a rating in a broken row, and would not head a column.
NO_RATING = re.compile(r"\d|^\W*$|^#|^[-+]?(nan|inf|infinity|n/?a|null|none)$", re.IGNORECASE)
MEAN_HEADER = re.compile(r"mean|average|avg", re.IGNORECASE)
SPREAD_HEADER = re.compile(r"(?<![a-z])(sd|std|stdev|var|variance|id|rank)(?![a-z])|assoc", re.IGNORECASE)
WORD_HEADER = re.compile(r"(word|term|lemma|concept|w)[ _.-]?(\d|[a-d]|one|two|three|four)", re.IGNORECASE)
OTHER_HEADER = re.compile(
    r"(?<![a-z])(id|pos|tag|relation|type|category|label|source|comment|note|remark)s?(?![a-z])", re.I
)
# What stands beside the words: a mark, a part of speech or an id.
NO_WORD = re.compile(r"[\W_]*|\W?([nvajrs]|noun|verb|adj(ective)?|adv(erb)?|nn\w?|vb\w?|jj|rb)\W?|\w+?[_-]?\d+", re.I)
QUESTION_HEADER = re.compile(rf"{WORD_HEADER.pattern}|[a-d][*']?|expected|answer|target", re.IGNORECASE)
NO_SECTION = "all"
SAMPLE_LINES, TITLE_LINES = 200, 3
LIKE_PAIR, LIKE_QUESTION = 2, 1

Locations = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Pairs(NamedTuple):
    name: str
    words: list[list[str]]  # two each
    ratings: list[float]


class Analogies(NamedTuple):
    name: str
    words: list[list[str]]  # a is to b as c is to d
    sections: list[str]


def read_sets(locations: Locations, rating_column: str | None = None) -> list[Pairs | Analogies]:
    """The set in each file. A folder stands for its files, apart from hidden ones, a README and a licence.

    `rating_column` is a name or a number from 1. It chooses in the files of pairs that have several numbers.
    """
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
    rows = small_table(read_text(url), SEPARATORS, _fit)
    is_numbered = _is_numbered(rows)
    kinds = [_likeness(row.cells[is_numbered:]) for row in rows[:SAMPLE_LINES]]
    pairs, questions = kinds.count(LIKE_PAIR), kinds.count(LIKE_QUESTION)
    if not pairs and not questions:
        raise SparkEmbedError(f"{url} has no lines of two words and a rating, nor of four words; is it the right file?")
    if pairs >= questions and not any(_is_section(row.cells) for row in rows):
        return _pairs(url, name, rows, rating_column)
    if is_numbered:
        rows = list(itertools.dropwhile(lambda row: not (row.cells[0].isdecimal() or _is_section(row.cells)), rows))
        rows = [row._replace(cells=row.cells[row.cells[0].isdecimal() :] or [""]) for row in rows]
    return _analogies(url, name, rows)


def _fit(rows: list[Row]) -> int:
    """The right separator makes the most lines below any title look like pairs or, failing that, like questions."""
    body = [row.cells for row in rows[min(TITLE_LINES, len(rows) // 2) :] if _likeness(row.cells)]
    width = statistics.mode(map(len, body)) if body else 0
    return sum(_likeness(cells) for cells in body if len(cells) == width)


def _is_numbered(rows: list[Row]) -> bool:
    """Whether the rows count up in their first column, and are pairs or questions without it."""
    numbered = [row.cells for row in rows[:SAMPLE_LINES] if row.cells[0].isdecimal() and _likeness(row.cells[1:])]
    counts_up = all(float(above[0]) < float(below[0]) for above, below in itertools.pairwise(numbered))
    return counts_up and 2 * len(numbered) >= sum(bool(_likeness(row.cells)) for row in rows[:SAMPLE_LINES]) > 0


def _number(cell: str) -> float | None:
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    value = float(cell.replace(",", ".")) if RATING.fullmatch(cell) else math.nan
    return value if math.isfinite(value) else None


def _is_number(cell: str) -> bool:
    return not cell.isalpha() and _number(cell) is not None


def _may_be_rating(cell: str) -> bool:
    return _is_number(cell) or (bool(NO_RATING.search(cell)) and not any(map(str.isdigit, cell)))


def _is_pair(cells: list[str]) -> bool:
    return len(cells) > 2 and any(map(_is_number, cells))


def _is_section(cells: list[str]) -> bool:
    return cells[0].partition(" ")[0] == ":" or (len(cells) == 1 and cells[0].startswith(":"))  # not `:)`


def _likeness(cells: list[str]) -> int:
    return LIKE_PAIR if _is_pair(cells) else LIKE_QUESTION if len(cells) == 4 else 0


def _pairs(url: str, name: str, rows: list[Row], rating_column: str | None) -> Pairs:
    sample = list(itertools.islice((row.cells for row in rows if _is_pair(row.cells)), SAMPLE_LINES))
    width = min(statistics.multimode(map(len, sample)))
    sample = [cells for cells in sample if len(cells) == width]
    numeric = [place for place in range(width) if 2 * sum(_is_number(cells[place]) for cells in sample) >= len(sample)]

    def is_data(cells: list[str]) -> bool:
        is_unnamed = cells[not cells[0] :] == list(map(str, range(len(cells) - (not cells[0]))))  # pandas's header
        has_numbers = len(cells) >= width and all(_may_be_rating(cells[place]) for place in numeric)
        return has_numbers and _is_pair(cells) and not is_unnamed

    first = next((place for place, row in enumerate(rows) if is_data(row.cells)), 0)
    body = [row.cells for row in rows[first : first + SAMPLE_LINES] if len(row.cells) >= width] or sample
    above = rows[first - 1].cells if first else []
    # R leaves the column of row numbers out of its header.
    header = [""] * (len(above) == width - 1 and numeric[:1] == [0]) + above
    header = header if width <= len(header) <= max(map(len, body)) else []
    columns = [[cells[place] for cells in body] for place in range(width)]
    words = _word_columns(url, [place for place in range(width) if place not in numeric], columns, header)
    column = _rating_column(url, numeric, columns, header, rating_column)

    def is_broken_pair(cells: list[str]) -> bool:
        if len(cells) == width:
            is_heading = RATING_HEADER.search(cells[column]) or _is_number(cells[words[0]])
            return bool(NO_RATING.search(cells[column])) and not is_heading
        if len(cells) > width and column == width - 1:  # a word with a space in it, where spaces separate
            return _is_number(cells[-1])
        return len(cells) == width - 1 and not any(" " in cell for cell in cells) and header[1:] != cells

    found = Pairs(name, [], [])
    for place, row in enumerate(rows):
        if (place < first or row.cells == header) and not is_broken_pair(row.cells):
            continue
        # Under a header, the last columns may be empty in some rows.
        is_whole = max(*words, column) < len(row.cells) <= len(header) if header else len(row.cells) == width
        pair = [row.cells[word] for word in words] if is_whole else []
        rating = _number(row.cells[column]) if pair and all(pair) else None
        if rating is None:
            raise _unexpected(url, row, "two words and a rating")
        found.words.append(pair)
        found.ratings.append(rating)
    return found


def _word_columns(url: str, places: list[int], columns: list[list[str]], header: list[str]) -> list[int]:
    if len(places) > 2 and header:
        named = [place for place in places if WORD_HEADER.fullmatch(header[place])]
        places = named if len(named) == 2 else [place for place in places if not OTHER_HEADER.search(header[place])]
    if len(places) > 2:
        places = [place for place in places if not all(map(NO_WORD.fullmatch, columns[place]))]
    # A label, such as the kind of relation, takes far fewer values than the words before it.
    variety = [len(set(columns[place])) for place in places]
    if len(places) < 2 or 2 * max(variety[2:], default=0) > min(variety[:2]):
        raise SparkEmbedError(
            f"{url} does not have just two columns of words; remove the others, or head the two `word1` and `word2`"
        )
    return places[:2]


def _rating_column(url: str, places: list[int], columns: list[list[str]], header: list[str], wanted: str | None) -> int:
    names = {place: header[place] if header else "" for place in places}
    chosen = [place for place in places if wanted and wanted.strip().lower() in (str(place + 1), names[place].lower())]
    # Beside a rating, distinct whole numbers in the first column are row numbers.
    if len(places) > 1 and places[0] == 0 and len(set(filter(str.isdecimal, columns[0]))) == len(columns[0]):
        places = places[1:]
    if chosen or len(places) == 1:
        return (chosen or places)[0]
    named = [place for place in places if RATING_HEADER.search(names[place]) and not SPREAD_HEADER.search(names[place])]
    means = [place for place in named or places if MEAN_HEADER.search(names[place])]
    ends = places[:1] + places[-1:]
    averages = [end for end in ends if _is_mean(columns[end], [columns[place] for place in places if place != end])]
    for guess in () if wanted else (named, means, averages):
        if len(guess) == 1:
            return guess[0]
    listed = ", ".join(f"{place + 1} {names[place]}".strip() for place in places)
    problem = f"no column of numbers {wanted!r}" if wanted else f"{len(places)} numbers on a line"
    raise SparkEmbedError(f"{url} has {problem}; name the rating with --rating-column, as one of: {listed}")


def _is_mean(column: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a column is the mean of several raters' columns, to the digits that it has."""
    digits = max(len(cell.replace(",", ".").partition(".")[2]) for cell in column)
    for cell, *cells in zip(column, *others, strict=True):
        ratings = [rating for rating in map(_number, cells) if rating is not None]
        if len(ratings) < 2 or abs((_number(cell) or 0) - sum(ratings) / len(ratings)) > 0.51 * 0.1 ** min(digits, 2):
            return False
    return True


def _analogies(url: str, name: str, rows: list[Row]) -> Analogies:
    found, section = Analogies(name, [], []), NO_SECTION
    # Whatever stands above the first section, or else above the first question, is a title.
    starts = [place for place, row in enumerate(rows) if _is_section(row.cells)]
    questions = [place for place, row in enumerate(rows) if len(row.cells) == 4]
    above = [place for place in questions if starts and place < starts[0]]
    first = starts[0] if starts and len(above) <= 1 else min(questions, default=0)
    for row in rows[first:]:
        if _is_section(row.cells):
            section = " ".join(row.cells).lstrip(": ") or NO_SECTION
        elif len(row.cells) != 4 or not all(row.cells):
            raise _unexpected(url, row, "four words or `: section`")
        elif row is not rows[first] or not all(map(QUESTION_HEADER.fullmatch, row.cells)):
            found.words.append(row.cells)
            found.sections.append(section)
    if not found.words:
        raise SparkEmbedError(f"{url} has no analogies below its header or its `: section` lines")
    return found


def _unexpected(url: str, row: Row, expected: str) -> SparkEmbedError:
    found = " | ".join(row.cells)[:60]
    return SparkEmbedError(f"{url} line {row.line}: expected {expected}, not {found!r}; fix it, or start it with `# `")
