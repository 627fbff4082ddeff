"""The table `cooccurrence`: how often each word stands near each other."""

from functools import partial

import numpy as np

from spark_embed.base import files
from spark_embed.base.settings import Settings
from spark_embed.kernels.pair_counting import unpack_rows
from spark_embed.steps.pairs import Contexts, PairRows, WordRange, count_pairs
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.store import schemas
from spark_embed.store.arrays import part_of_each, write_parts
from spark_embed.store.artifacts import Artifact, CellsArtifact
from spark_embed.store.tables import part_writer

CONTEXT_SETTINGS = ("window", "context", "weighting", "sides")
DEFAULT_WINDOW = 10
CELLS_PER_GROUP = 1 << 19


def _write_rows(folder: str, scratch: str, words: int, scale: int, span: WordRange, rows: PairRows) -> tuple[int, str]:
    totals = np.zeros(words)
    # Row groups end with a word, so that a query for one word reads one group.
    stops = np.unique(
        [*np.searchsorted(rows.starts, range(1, rows.starts[-1], CELLS_PER_GROUP)[1:]), len(rows.starts) - 1]
    )
    with part_writer(folder, span.number, schemas.COOCCURRENCE) as append:
        for start, stop in zip([0, *stops], stops, strict=False):
            ids, weights = unpack_rows(span.start + start, rows.starts[start : stop + 1], *rows[1:], scale, totals)
            append(ids, rows.contexts[rows.starts[start] : rows.starts[stop]], weights)
    contexts = np.flatnonzero(totals)
    write_parts(url := f"{scratch}/{span.number}.arrow", [{"contexts": contexts, "totals": totals[contexts]}])
    return len(rows.contexts), url


def _add_totals(urls: list[str], words: int, target: str) -> None:
    totals = np.zeros(words)
    for part in part_of_each(urls):
        totals[part["contexts"]] += part["totals"]
    write_parts(target, [{"totals": totals}])


def _make_cooccurrence(job: Job) -> Artifact:
    settings, vocabulary, scratch = job.settings, Vocabulary.of(job.made), job.scratch("totals")
    by_distance = settings.weighting == "distance" if settings.weighting else settings.context == "window"
    contexts = Contexts(settings.context, settings.window or DEFAULT_WINDOW, settings.sides, by_distance)
    write = partial(_write_rows, f"{job.folder}/{job.name}", scratch, vocabulary.size, contexts.scale)
    cells, urls = zip(*count_pairs(job, tokenized_corpus(job.made), vocabulary, contexts, write), strict=True)
    job.engine.once(_add_totals, urls, vocabulary.size, f"{job.folder}/context_totals.arrow")
    files.remove(scratch)
    return CellsArtifact(tables=(job.name,), cells=sum(cells))


def cooccurrence_step(settings: Settings) -> Step:
    return Step(_make_cooccurrence, settings, ["vocabulary"], CONTEXT_SETTINGS, {"window": DEFAULT_WINDOW})
