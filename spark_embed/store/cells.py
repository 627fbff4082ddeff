"""Reads the tables that are sparse matrices: `cooccurrence`, `ppmi` and `tfidf`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spark_embed.base.arrow import to_numpy
from spark_embed.store import schemas
from spark_embed.store.tables import open_part

TFIDF_COLUMNS = ("doc_id", "word_id", "tfidf")


class Cells(NamedTuple):
    """Cells of a sparse matrix, by row. No row is split between the parts of a table."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def read_cells(url: str, columns: tuple[str, ...] = tuple(schemas.COOCCURRENCE.names)) -> Cells:
    """One whole part."""
    return Cells(*map(to_numpy, open_part(url).read(columns, use_threads=False).columns))


def scan_cells(parts: Sequence[str], columns: tuple[str, str, str], rows: np.ndarray | None = None) -> Iterator[Cells]:
    """A sparse table's cells, a row group at a time; with `rows` (ascending), only the cells of those rows."""
    for part in map(open_part, parts):
        for group in range(part.num_row_groups):
            about = part.metadata.row_group(group)
            span = about.column(0).statistics
            ranged = rows is not None and span is not None and span.has_min_max
            if ranged and not ((rows >= span.min) & (rows <= span.max)).any():
                continue
            table = part.read_row_group(group, list(columns))
            cells = Cells(*(to_numpy(table[name]) for name in columns))
            if rows is not None:
                wanted = np.isin(cells.rows, rows)
                cells = Cells(*(column[wanted] for column in cells))
            if len(cells.rows):
                yield cells
