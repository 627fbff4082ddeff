"""Learns collocations from the counts of adjacent words, and joins them in a copy of the segments."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base import files
from spark_embed.base.arrow import index_in, strings, take, to_numpy
from spark_embed.base.settings import Settings
from spark_embed.kernels.streams import join_pairs, renumber
from spark_embed.steps.pairs import Contexts, PairRows, WordRange, count_pairs
from spark_embed.steps.step import SOURCES, Job, Step
from spark_embed.steps.vocabulary import Vocabulary, count_words, tokenized_corpus
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact
from spark_embed.store.held import Corpus, HeldSegment, save_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.segments import read_segment, write_segment
from spark_embed.store.tables import read_table, write_part
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import PHRASE_JOINER

ADJACENT = Contexts("window", 1, "right", by_distance=False, unknown_breaks=True)


def _write_phrases(
    folder: str, vocabulary: Vocabulary, tokens: int, min_count: int, threshold: float, span: WordRange, rows: PairRows
) -> int:
    known = vocabulary.read()
    frequent = np.flatnonzero(rows.weights >= min_count)
    firsts = span.start + np.searchsorted(rows.starts, frequent, "right") - 1
    seconds, counts = rows.contexts[frequent], rows.weights[frequent]
    # Normalised PMI (Bouma 2009) is 1 for words that occur only together, whatever the size of the corpus.
    shares = known["counts"] / tokens
    scores = np.log(counts / tokens / (shares[firsts] * shares[seconds])) / -np.log(counts / tokens)
    kept = scores >= threshold
    words = take(known["words"], firsts[kept]), take(known["words"], seconds[kept])
    write_part(folder, span.number, schemas.PHRASES, *words, counts[kept], scores[kept])
    return int(kept.sum())


def with_phrases(segment: Segment, pairs: pa.Table) -> Segment:
    """The segment with each pair (first, second) joined into one word."""
    firsts, seconds = (index_in(strings(column), segment.words) for column in pairs.columns)
    present = np.flatnonzero((firsts >= 0) & (seconds >= 0))
    present = present[np.lexsort((seconds[present], firsts[present]))]
    firsts, seconds = firsts[present], seconds[present]
    joiner = pa.scalar(PHRASE_JOINER, pa.large_string())
    joined = pc.binary_join_element_wise(take(segment.words, firsts), take(segment.words, seconds), joiner)
    coded = pa.concat_arrays([segment.words, joined]).dictionary_encode()  # the text may have new_york already
    starts = np.searchsorted(firsts, np.arange(len(segment.words) + 1))
    ids = join_pairs(segment.ids, starts, seconds, np.arange(len(segment.words), len(coded), dtype=np.int32))
    return replace(segment, words=coded.dictionary, ids=renumber(ids, to_numpy(coded.indices), False))


def _join_phrases(root: str, folder: str, numbered: tuple[int, HeldSegment]) -> HeldSegment:
    number, held = numbered
    phrased = with_phrases(read_segment(held.name), read_table(f"{root}/{folder}/phrases", ["first", "second"]))
    name = f"{folder}/segments/{number}"
    lengths = write_segment(f"{root}/{name}", phrased.without_unused_words())
    return msgspec.structs.replace(held, name=name, tokens=int(lengths.sum()))


def _make(job: Job) -> Artifact:
    corpus, settings = tokenized_corpus(job.made), job.settings
    vocabulary = count_words(job, corpus, job.scratch("words"), None)
    scoring = vocabulary, corpus.tokens, settings.min_count, settings.phrase_threshold
    count_pairs(job, corpus, vocabulary, ADJACENT, partial(_write_phrases, f"{job.folder}/phrases", *scoring))
    join = partial(_join_phrases, job.root, job.folder.removeprefix(f"{job.root}/"))
    save_corpus(job.folder, Corpus(corpus.shards, tuple(job.engine.map(join, enumerate(corpus.segments)))))
    files.remove(vocabulary.folder)
    # Moving a shard changes the segments, which name it, but no word.
    identity = fingerprint([job.step.values(settings), job.made.version.artifacts["corpus"].identity])
    return Artifact(tables=("phrases",), identity=identity)


def phrases_step(settings: Settings) -> Step:
    return Step(_make, settings, [SOURCES], ("min_count", "phrase_threshold"))
