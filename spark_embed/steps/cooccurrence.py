"""The table `cooccurrence`: how often each word stands near each other."""

import itertools
from functools import partial

import numpy as np

from spark_embed.base.settings import Settings
from spark_embed.engine.operations import Block
from spark_embed.kernels.pair_counting import measure_words
from spark_embed.steps.pairs import BUDGET_PER_TOKEN, PairCounting, PairRows, WordRange, cut_ranges
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import tokenized_corpus
from spark_embed.steps.windows import Contexts
from spark_embed.store import schemas
from spark_embed.store.arrays import write_parts
from spark_embed.store.artifacts import Artifact, CellsArtifact
from spark_embed.store.held import HeldSegment
from spark_embed.store.tables import part_writer
from spark_embed.vectors.weighting import TOTALS_FILE

CONTEXT_SETTINGS = ("window", "context", "weighting", "sides")
DEFAULT_WINDOW = 10
CELLS_PER_GROUP = 1 << 19


def _write_rows(folder: str, scale: int, number: int, rows: PairRows) -> int:
    # Row groups end with a word, so that a query for one word reads one group.
    stops = np.unique([*np.searchsorted(rows.starts, range(1, rows.starts[-1], CELLS_PER_GROUP)[1:]), len(rows.words)])
    with part_writer(folder, number, schemas.COOCCURRENCE) as append:
        for start, stop in itertools.pairwise([0, *stops]):
            cells = slice(rows.starts[start], rows.starts[stop])
            words = np.repeat(rows.words[start:stop], np.diff(rows.starts[start : stop + 1]))
            append(words, rows.contexts[cells], rows.weights[cells] / scale)
    return len(rows.contexts)


def _measure(maps: SegmentMaps, contexts: Contexts, held: HeldSegment) -> Block:
    mapped = maps.read(held)
    known, places = mapped.known()
    pairs, totals = measure_words(contexts.stream(mapped.segment, places), len(known), *contexts.weights()).T
    return {"ids": mapped.ids[known], "pairs": pairs, "totals": totals}


def _add_measures(blocks: list[Block]) -> Block:
    size = 1 + max(block["ids"].max(initial=0) for block in blocks)
    is_present, sums = np.zeros(size, bool), {"pairs": np.zeros(size), "totals": np.zeros(size)}
    for block in blocks:
        is_present[block["ids"]] = True
        for name, column in sums.items():
            column[block["ids"]] += block[name]
    return {"ids": np.flatnonzero(is_present).astype(np.int32), **{name: sums[name][is_present] for name in sums}}


def _save_totals(folder: str, scale: int, budget: int, measured: Block) -> list[WordRange]:
    """Every word of the vocabulary has been measured. Returns the ranges to count."""
    write_parts(f"{folder}/{TOTALS_FILE}", [{"totals": measured["totals"] / scale}])
    return cut_ranges(measured["pairs"], budget)


def _make_cooccurrence(job: Job) -> Artifact:
    settings, engine, corpus, maps = job.settings, job.engine, tokenized_corpus(job.made), SegmentMaps.of(job)
    by_distance = settings.weighting == "distance" if settings.weighting else settings.context == "window"
    contexts = Contexts(settings.context, settings.window or DEFAULT_WINDOW, settings.sides, by_distance)
    words = job.made.vocabulary.words
    ranges = engine.reduce(
        partial(_measure, maps, contexts),
        corpus.segments,
        _add_measures,
        size=BUDGET_PER_TOKEN * corpus.tokens,
        finish=partial(_save_totals, job.folder, contexts.scale, engine.task_bytes),
    )
    write = partial(_write_rows, f"{job.folder}/{job.name}", contexts.scale)
    return CellsArtifact(
        tables=(job.name,), cells=PairCounting(maps, words, contexts, write).run(engine, corpus, ranges)
    )


def cooccurrence_step(settings: Settings) -> Step:
    return Step(_make_cooccurrence, settings, ["vocabulary"], CONTEXT_SETTINGS, {"window": DEFAULT_WINDOW})
