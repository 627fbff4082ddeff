"""Finds words such as `of` and `is` from the text alone, in any language.

They are common, and stand beside many different words. And unlike a field's own common words, such as `layer`, they are
spread evenly, where words of content come in bursts (Church and Gale 1995).
"""

from functools import partial

import numpy as np

from spark_embed.engine.operations import Block, Engine
from spark_embed.kernels.run_counting import measure_common_words
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.held import Corpus, HeldSegment

LONGEST_USUAL_GAP = 1000  # tokens from one use of a common word to the next
EVENNESS = 0.8  # how much of the text its uses must cover, if uses at random places cover 1
BOUND = 0.9  # a word with this fraction of its uses beside one other word belongs to that word


def connecting_words(engine: Engine, corpus: Corpus, vocabulary: Vocabulary, maps: SegmentMaps) -> np.ndarray:
    """For each of the vocabulary's first words, whether it is one."""
    # A word that a common word is bound to may be rarer than that word.
    counts = vocabulary.counts(0, most := round(LONGEST_USUAL_GAP / BOUND))
    counts = counts[counts * most >= corpus.tokens]
    size = 8 * len(counts) ** 2 * len(corpus.segments)
    sums = engine.reduce(partial(_measure, maps, counts, corpus.tokens), corpus.segments, _add, size)
    is_bound = np.maximum(sums["neighbours"].max(0, initial=0), sums["neighbours"].max(1, initial=0)) >= BOUND * counts
    is_even = sums["covered"] >= EVENNESS * (1 - 1 / np.e) * corpus.tokens
    return (counts * LONGEST_USUAL_GAP >= corpus.tokens) & is_even & ~is_bound


def _measure(maps: SegmentMaps, counts: np.ndarray, tokens: int, held: HeldSegment) -> Block:
    ids = maps.read(held).stream(unknown_breaks=True)
    stretch = len(ids) / max(held.tokens, 1)  # the stream holds breaks too
    covered, neighbours = measure_common_words(ids, np.rint(tokens / counts * stretch).astype(np.int64))
    return {"covered": np.rint(covered / stretch).astype(np.int64), "neighbours": neighbours}


def _add(blocks: list[Block]) -> Block:
    return {name: sum(block[name] for block in blocks) for name in blocks[0]}
