"""Turns counts into weights: tf-idf for documents, and PPMI or logarithms for co-occurrences."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spark_embed.base.settings import Settings
from spark_embed.store.arrays import read_part
from spark_embed.store.cells import Cells
from spark_embed.store.store import Snapshot
lazy from spark_embed.kernels.pmi import positive_pmi, smoothed_shares

TOTALS_FILE = "context_totals.arrow"  # beside a table of co-occurrences: each word's summed weight as a context


def idf(doc_freqs: np.ndarray, documents: int) -> np.ndarray:
    return np.log10(documents / doc_freqs)


def tfidf(counts: np.ndarray, idfs: np.ndarray) -> np.ndarray:
    return np.log10(counts + 1) * idfs


@dataclass(frozen=True)
class Weighting:
    """Turns counts into `ppmi`, whose zeros are left out, or into their `log`, or leaves them `raw`."""

    kind: str
    totals_file: str
    smoothing: float
    shift: float

    @classmethod
    def of(cls, snapshot: Snapshot, table: str, settings: Settings, kind: str) -> Weighting:
        """For the cells of a table of co-occurrences."""
        return cls(kind, f"{snapshot.folder(table)}/{TOTALS_FILE}", settings.ppmi_smoothing, settings.ppmi_shift)

    def __call__(self, cells: Cells) -> Cells:
        if self.kind != "ppmi":
            return cells._replace(values=np.log1p(cells.values)) if self.kind == "log" else cells
        return Cells(*positive_pmi(*cells, _context_shares(self.totals_file, self.smoothing), self.shift))


@lru_cache(1)  # every part of a table needs them all
def _context_shares(totals_file: str, smoothing: float) -> np.ndarray:
    return smoothed_shares(read_part(totals_file)["totals"], smoothing)
