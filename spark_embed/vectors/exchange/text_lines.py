"""What a line of a text vector file means: where its word ends, and how the file writes its words."""

import re
import statistics
from typing import NamedTuple, Self

from spark_embed.vectors.exchange.rows import MAX_WORD_BYTES

NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
ROW_NUMBER = re.compile(rb'"?\d+"?\s+(?=\S)')
QUOTED = re.compile(rb'"(.*)"', re.DOTALL)
ESCAPED_QUOTE = re.compile(rb'["\\]"')
CHANCE_COLUMNS = 8  # a short vector may well be 0 1 2


class BrokenLine(ValueError):
    """Its text continues the sentence "line 7 ..."."""


def trailing_numbers(line: bytes) -> int:
    """How many numbers end a line. Its first field is a word even if it reads `2020`."""
    fields = line.split()[:0:-1]
    return next((place for place, field in enumerate(fields) if not NUMBER.fullmatch(field)), len(fields))


def usual_dim(lines: list[bytes]) -> int:
    """The number of values on most lines; 0 if they have none."""
    # An indented line of numbers alone may have the word `2020`, or a blank word.
    clear = [line for line in lines if not (line[:1].isspace() and NUMBER.fullmatch(line.split()[0]))]
    counts = [count for count in map(trailing_numbers, clear or lines) if count]
    return min(statistics.multimode(counts), default=0)


def lacks_words(lines: list[bytes]) -> bool:
    """A bare matrix, whose first column would be taken for the words."""
    firsts = [line.split()[0] for line in lines]
    return len(firsts) > 1 and all(NUMBER.fullmatch(first) and _decimals(first) for first in firsts)


def word_and_values(line: bytes, dim: int) -> tuple[bytes, list[float]]:
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line[:1].isspace() and NUMBER.fullmatch(fields[0].strip()):
        word, values = line[: len(line) - len(line.lstrip()) - 1], line.split()
    else:
        word, values = fields[0].lstrip(), fields[1:]
    if len(values) < dim:
        raise BrokenLine(f"has {len(values)} values after its word instead of {dim}")
    if len(word) > MAX_WORD_BYTES:
        raise BrokenLine(f"has a word of over {MAX_WORD_BYTES:,} bytes")
    for value in values:
        if not NUMBER.fullmatch(value):
            raise BrokenLine(f"has {excerpt(value)} where a number should be")
    if (extra := trailing_numbers(word)) and not _are_part_of_word(word.split()[-extra:], word, values, line):
        raise BrokenLine(
            f"has {dim + extra} values after its word instead of {dim} (a word that ends in a number needs quotes)"
        )
    return word, list(map(float, values))


def _are_part_of_word(numbers: list[bytes], word: bytes, values: list[bytes], line: bytes) -> bool:
    """Tells `route 66` from a row with a value too many: by a tab after it, or by its far fewer decimals."""
    if b"\t" not in word and line.lstrip()[len(word) :].startswith(b"\t"):
        return True
    return 2 * max(map(_decimals, numbers)) < statistics.median(map(_decimals, values))


def _decimals(number: bytes) -> int:
    return len(number.lstrip(b"+-").lstrip(b"0123456789").lstrip(b"."))


class Layout(NamedTuple):
    """What R and pandas add when they write a table."""

    has_column_names: bool
    has_row_numbers: bool
    has_quotes: bool

    @classmethod
    def of(cls, lines: list[bytes], dim: int) -> Self:
        """Judged by a file's first lines."""
        has_names = len(lines) > 1 and _names_columns(lines[0], dim)
        words = [line.rsplit(None, dim)[0].strip() for line in lines[has_names:] if trailing_numbers(line) >= dim]
        has_quotes = bool(words) and all(map(QUOTED.search, words))
        return cls(has_names, (has_names or has_quotes) and all(map(ROW_NUMBER.match, words)), has_quotes)

    def bare(self, word: bytes) -> bytes:
        """Where only some words have quotes, those without a space inside are part of the word, as in GloVe's `"`."""
        if self.has_row_numbers and (number := ROW_NUMBER.match(word)):
            word = word[number.end() :]
        quoted = word.startswith(b'"') and QUOTED.fullmatch(word)
        return ESCAPED_QUOTE.sub(b'"', quoted[1]) if quoted and (self.has_quotes or len(word.split()) > 1) else word


def _names_columns(line: bytes, dim: int) -> bool:
    """R's `V1 V2 V3`, or pandas's `0 1 2`."""
    names = line.split()
    if not dim <= len(names) <= dim + 2:
        return False
    if names[-dim:] == [b"%d" % column for column in range(dim)]:
        return len(names) == dim or dim > CHANCE_COLUMNS
    return len(set(names)) == len(names) and not any(map(NUMBER.fullmatch, names))


def excerpt(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))
