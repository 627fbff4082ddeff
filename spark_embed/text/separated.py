"""The one reader of CSV and its kin: for corpora, evaluation sets and synonym lists."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

_SAMPLE_ROWS = 200

# How a cell can hold a quote: twice, as in RFC 4180; after a backslash, as Spark writes it; or with no quoting at all.
DOUBLED, ESCAPED, BARE = "doubled", "escaped", "bare"


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]  # none if its quotes do not pair up
    size: int  # in characters


class Dialect:
    """A separator, and the ways of quoting to try. The way that last suited a row is tried first."""

    def __init__(self, separator: str, ways: Iterable[str], max_size: int, is_padded: bool = False) -> None:
        self.separator, self._ways, self._max_size, self._is_padded = separator, list(ways), max_size, is_padded
        self._quoted = re.compile(rf'(?<![^{re.escape(separator)}])"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
        # The module's limit is global and far too low. Ours is checked as the lines are fed.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * max_size))

    def first_rows(self, start: str, count: int) -> list[Row]:
        filled = (row for row in self.rows(io.StringIO(start)) if any(map(str.strip, row.cells)))
        return list(itertools.islice(filled, count))

    def rows(self, lines: Iterable[str], fits: Callable[[list[str]], bool] = bool) -> Iterator[Row]:
        """`fits` tells a row of the right width. The first quote that shows how a file is quoted may come late."""
        lines, number = itertools.tee(lines, 1)[0], 1
        while line := next(lines, ""):
            if '"' in line:
                row = self._quoted_row(number, line, lines, fits)
                for _ in range(row.last_line - number):
                    next(lines)
            else:
                row = Row(number, number, line.rstrip("\n").split(self.separator), len(line))
            yield row
            number = row.last_line + 1

    def _quoted_row(self, number: int, line: str, later: Any, fits: Callable[[list[str]], bool]) -> Row:
        failed: list[Row] = []
        is_telling = True
        for way in self._ways:
            row, is_cut = self._parse(way, number, line, later.__copy__())
            if row.cells and fits(row.cells):
                if failed and is_telling:
                    self._ways.sort(key=way.__ne__)
                return row
            failed.append(row)
            is_telling &= not is_cut  # a sample may end within quotes
        return failed[0]

    def _parse(self, way: str, number: int, line: str, later: Iterator[str]) -> tuple[Row, bool]:
        """The row, and whether the lines ran out within it."""
        size, is_cut = len(line), False

        def lines() -> Iterator[str]:
            nonlocal size, is_cut
            yield self._doubled(line) if way == ESCAPED else line
            for more in later:  # the parser asks for more only within quotes
                if (size := size + len(more)) > self._max_size:
                    return
                yield self._doubled(f'"{more}')[1:] if way == ESCAPED else more
            is_cut = True

        quoting: Any = csv.QUOTE_NONE if way == BARE else csv.QUOTE_MINIMAL
        reader = csv.reader(
            lines(), delimiter=self.separator, quoting=quoting, skipinitialspace=self._is_padded, strict=True
        )
        try:
            cells = next(reader)
        except csv.Error:
            cells = []
        return Row(number, number + reader.line_num - 1, cells, size), is_cut

    def _doubled(self, line: str) -> str:
        """Spark escapes only within quotes, whereas the csv module would take any backslash for an escape."""
        return (
            self._quoted.sub(lambda cell: re.sub(r'\\(\\)|\\(")', r"\1\2\2", cell[0]), line) if "\\" in line else line
        )


def evenness(rows: list[Row]) -> int:
    """How many rows are cut alike."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def small_table(text: str, separators: str, fit: Callable[[list[Row]], int] = evenness) -> list[Row]:
    """The filled rows of a file that people type or save, cut by the separator that fits best.

    Cells are stripped, and empty ones at the end dropped. A space stands for any white space. `# ` starts a comment.
    """
    lines = ["" if line.lstrip(' "').startswith(("# ", "sep=")) else line for line in text.split("\n")]

    def rows(separator: str) -> Iterator[Row]:
        spaced = (" ".join(line.split()) if separator == " " else line for line in lines)
        dialect = Dialect(separator, (DOUBLED, ESCAPED, BARE), len(text) + 1, is_padded=True)
        for row in dialect.rows(f"{line}\n" for line in spaced):
            cells = [_unquoted(cell) if '"' in cell else cell.strip() for cell in row.cells]
            while cells and not cells[-1]:
                cells.pop()
            if "".join(cells).strip(',;|"'):
                yield Row(row.line, row.last_line, cells, row.size)

    return list(rows(max(separators, key=lambda separator: fit(list(itertools.islice(rows(separator), _SAMPLE_ROWS))))))


def _unquoted(cell: str) -> str:
    """The csv module leaves the quotes on a cell that has a space after them."""
    return re.sub(r'^"(.*)"$', r"\1", cell.strip()).strip()
