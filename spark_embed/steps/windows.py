"""Which words count as a word's contexts, and how much."""

import math
from dataclasses import dataclass

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.kernels.pair_counting import keep_breaks
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH, renumber
from spark_embed.text.segment import Segment, document_sizes

LONGEST_CONTEXT = 100_000
# Weights 1/d are exact up to this distance, and rounded to 1 / lcm(1..20) = 4e-9 beyond.
EXACT_DISTANCE = 20


@dataclass(frozen=True)
class Contexts:
    unit: str  # window, paragraph or document
    window: int
    sides: str
    by_distance: bool

    @property
    def reach(self) -> int:
        return self.window if self.unit == "window" else LONGEST_CONTEXT

    @property
    def scale(self) -> int:
        """The integer that stands for a weight of 1."""
        return math.lcm(*range(1, min(self.reach, EXACT_DISTANCE) + 1)) if self.by_distance else 1

    def weights(self) -> list[np.ndarray]:
        """By distance, to the left and to the right."""
        weights = np.rint(self.scale / np.arange(1, 1 + self.reach) ** int(self.by_distance)).astype(np.int64)
        return [weights if self.sides in (side, "both") else weights[:0] for side in ("left", "right")]

    def stream(self, segment: Segment, new_ids: np.ndarray) -> np.ndarray:
        """A segment's words under other ids, with a break only where contexts end."""
        ids = renumber(segment.ids, new_ids, False)
        if self.unit == "window":
            return ids
        ids[-1] = -(LINE | PARAGRAPH | DOCUMENT)
        kept, longest, end = keep_breaks(ids, PARAGRAPH if self.unit == "paragraph" else DOCUMENT)
        if longest > LONGEST_CONTEXT:
            document = np.searchsorted(np.cumsum(document_sizes(ids)), end, "right")
            raise SparkEmbedError(
                f"{segment.shards[segment.doc_shards[document]]}, line {segment.doc_places[document]}: a {self.unit} "
                f"of {longest:,} words is over the limit of {LONGEST_CONTEXT:,} for a context; use --context window"
            )
        return kept
