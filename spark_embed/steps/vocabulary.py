"""Adds up the segments' word counts into the vocabulary. Each task takes the words of some hash buckets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base import files
from spark_embed.base.arrow import index_in, take, to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, grouped
from spark_embed.base.settings import Settings
from spark_embed.kernels.streams import tally
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.arrays import Part, part_of_each, read_part, write_parts
from spark_embed.store.artifacts import Artifact, VocabularyArtifact
from spark_embed.store.held import Corpus, HeldSegment, load_corpus
from spark_embed.store.segments import WORD_BUCKETS, read_segment, read_word_counts
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.weighting import idf

ROWS_PER_SUM = 4_000_000
TOKENS_PER_TASK = 50_000_000


@dataclass(frozen=True)
class Vocabulary:
    """A vocabulary in the store. Tasks read it; the driver knows only its size."""

    folder: str
    size: int
    tokens: int  # of its own words

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Vocabulary":
        return cls(snapshot.folder("vocabulary"), snapshot.vocabulary.words, snapshot.vocabulary.tokens)

    def read(self) -> Part:
        """`words`, `counts` and `doc_freqs`, by id."""
        return read_part(f"{self.folder}/words.arrow")

    def words(self) -> pa.Array:
        return self.read()["words"]


def tokenized_corpus(snapshot: Snapshot) -> Corpus:
    """The corpus that the tables count: with phrases joined, if there are any. Segment names are absolute."""
    artifacts = snapshot.version.artifacts
    corpus = load_corpus(snapshot.root, artifacts.get("phrases") or artifacts["corpus"])
    segments = (msgspec.structs.replace(held, name=f"{snapshot.root}/{held.name}") for held in corpus.segments)
    return Corpus(corpus.shards, tuple(segments))


def counts_in(shards: frozenset[str], snapshot: Snapshot, words: pa.Array) -> np.ndarray:
    """How often each of `words` occurs in some of a version's shards."""

    def parts(held: HeldSegment) -> Iterable[Part]:
        if shards.issuperset(held.shards):
            return read_word_counts([held.name], range(WORD_BUCKETS))
        some = read_segment(held.name).only(shards)
        counts, doc_freqs, _ = tally(some.ids, len(some.words))
        return [{"words": some.words, "counts": counts, "doc_freqs": doc_freqs}]

    segments = [held for held in tokenized_corpus(snapshot).segments if not shards.isdisjoint(held.shards)]
    counts = np.zeros(len(words) + 1, np.int64)  # the last is for all other words
    for group in grouped(segments, lambda held: held.tokens, 10 * TOKENS_PER_TASK):
        found = _joined(part for held in group for part in parts(held))
        np.add.at(counts, index_in(found["words"], words), found["counts"])
    return counts[:-1]


def count_words(job: Job, corpus: Corpus, folder: str, max_vocab: int | None) -> Vocabulary:
    scratch, min_count = job.scratch("sums"), job.settings.min_count
    tasks = min(WORD_BUCKETS, max(job.engine.width, corpus.tokens // TOKENS_PER_TASK))
    add = partial(_add_buckets, [held.name for held in corpus.segments], min_count, max_vocab, scratch)
    sums = job.engine.map(add, [range(*buckets) for buckets in even_ranges(WORD_BUCKETS, tasks)])
    if (commonest := max(top for _, top in sums)) < min_count:
        raise SparkEmbedError(
            f"no word occurs {min_count} times (the commonest: {commonest}); lower --min-count or give more text"
        )
    vocabulary = job.engine.once(_write_ranked, [url for url, _ in sums], max_vocab, corpus.documents, folder)
    files.remove(scratch)
    return vocabulary


def _add_buckets(
    segments: Sequence[str], min_count: int, max_vocab: int | None, folder: str, buckets: range
) -> tuple[str, int]:
    pending: list[Part] = []
    rows, limit = 0, ROWS_PER_SUM
    for part in read_word_counts(segments, buckets):
        pending.append(part)
        rows += len(part["counts"])
        if rows > limit:
            pending = [summed(pending)]
            rows = len(pending[0]["counts"])
            limit = max(limit, 2 * rows)
    totals = summed(pending)
    frequent = _rows(totals, np.flatnonzero(totals["counts"] >= min_count))
    url = f"{folder}/{buckets.start}.arrow"
    write_parts(url, [ranked(frequent, max_vocab) if max_vocab else frequent])
    return url, int(totals["counts"].max(initial=0))


def _joined(parts: Iterable[Part]) -> Part:
    words, counts, doc_freqs = zip(*((part["words"], part["counts"], part["doc_freqs"]) for part in parts), strict=True)
    return {"words": pa.concat_arrays(words), "counts": np.concatenate(counts), "doc_freqs": np.concatenate(doc_freqs)}


def _rows(part: Part, rows: np.ndarray) -> Part:
    return {name: take(column, rows) if name == "words" else column[rows] for name, column in part.items()}


def summed(parts: Iterable[Part]) -> Part:
    rows = _joined(parts)
    coded = rows.pop("words").dictionary_encode()
    totals = {name: np.zeros(len(coded.dictionary), np.int64) for name in rows}
    for name, total in totals.items():
        np.add.at(total, to_numpy(coded.indices), rows[name])
    return {"words": coded.dictionary, **totals}


def ranked(part: Part, max_vocab: int | None) -> Part:
    keys = pa.Table.from_arrays([to_arrow(part["counts"]), part["words"]], ["count", "word"])
    order = pc.sort_indices(keys, [("count", "descending"), ("word", "ascending")])
    return _rows(part, to_numpy(order)[:max_vocab])


def _write_ranked(urls: Sequence[str], max_vocab: int | None, documents: int, folder: str) -> Vocabulary:
    part = ranked(_joined(part_of_each(urls)), max_vocab)
    size = len(part["counts"])
    write_parts(f"{folder}/words.arrow", [part])
    columns = np.arange(size, dtype=np.int32), *part.values(), idf(part["doc_freqs"], documents)
    write_part(f"{folder}/vocabulary", 0, schemas.VOCABULARY, *columns)
    return Vocabulary(folder, size, int(part["counts"].sum()))


def _make(job: Job) -> Artifact:
    corpus = tokenized_corpus(job.made)
    vocabulary = count_words(job, corpus, job.folder, job.settings.max_vocab)
    return VocabularyArtifact(
        tables=("vocabulary",), words=vocabulary.size, tokens=vocabulary.tokens, documents=corpus.documents
    )


def vocabulary_step(settings: Settings) -> Step:
    return Step(_make, settings, ["phrases" if settings.phrases else "corpus"], ("phrases", "min_count", "max_vocab"))
