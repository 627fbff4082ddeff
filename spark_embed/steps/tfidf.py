"""The term-document tables: `documents` and `tfidf`. A segment holds whole documents, so no cell is shuffled."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import take, to_arrow, utf8_strings
from spark_embed.base.settings import Settings
from spark_embed.kernels.streams import count_terms, renumber, tally
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.step import SOURCES, Job, Step
from spark_embed.steps.vocabulary import tokenized_corpus
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact, CellsArtifact
from spark_embed.store.held import HeldSegment
from spark_embed.store.segments import read_segment
from spark_embed.store.tables import write_part
from spark_embed.vectors.weighting import idf, tfidf


def _write_documents(folder: str, numbered: tuple[int, HeldSegment]) -> None:
    segment = read_segment(numbered[1].name)
    urls, (by_name, by_place) = take(segment.shards, segment.doc_shards), utf8_strings([b"#", b":"])
    sources = pc.coalesce(
        pc.binary_join_element_wise(urls, segment.doc_names, by_name),
        pc.binary_join_element_wise(urls, to_arrow(segment.doc_places).cast(pa.large_string()), by_place),
    )
    lengths = tally(segment.ids, len(segment.words))[2]
    write_part(folder, numbered[0], schemas.DOCUMENTS, segment.doc_ids, sources, lengths)


def _write_tfidf(folder: str, maps: SegmentMaps, documents: int, numbered: tuple[int, HeldSegment]) -> int:
    mapped = maps.read(numbered[1])
    known, places = mapped.known()
    rows, terms, counts = count_terms(renumber(mapped.segment.ids, places, False), len(known))
    weights = tfidf(counts, idf(mapped.doc_freqs[known], documents)[terms])
    write_part(
        folder, numbered[0], schemas.TFIDF, mapped.segment.doc_ids[rows], mapped.ids[known][terms], counts, weights
    )
    return len(counts)


def _make_documents(job: Job) -> Artifact:
    job.engine.map(partial(_write_documents, f"{job.folder}/documents"), enumerate(tokenized_corpus(job.made).segments))
    return Artifact(tables=("documents",))


def _make_tfidf(job: Job) -> Artifact:
    corpus = tokenized_corpus(job.made)
    write = partial(_write_tfidf, f"{job.folder}/tfidf", SegmentMaps.of(job), corpus.documents)
    return CellsArtifact(tables=("tfidf",), cells=sum(job.engine.map(write, enumerate(corpus.segments))))


def documents_step(settings: Settings) -> Step:
    return Step(_make_documents, settings, [SOURCES, *["phrases"] * settings.has_phrases])


def tfidf_step(settings: Settings) -> Step:
    return Step(_make_tfidf, settings, ["vocabulary", "documents"])
