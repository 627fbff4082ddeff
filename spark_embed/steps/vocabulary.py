"""The table `vocabulary`: the corpus's words, commonest first."""

from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings, to_numpy
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.ranking import write_ranked
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.arrays import Part
from spark_embed.store.artifacts import Artifact, VocabularyArtifact
from spark_embed.store.held import Corpus, load_corpus
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import open_part


@dataclass(frozen=True)
class Vocabulary:
    """A vocabulary in the store. Tasks read the ids that they need; the driver knows only its size."""

    folder: str
    size: int
    tokens: int  # of its own words
    parts: int  # of its table; they are of even length

    @classmethod
    def of(cls, snapshot: Snapshot) -> Vocabulary:
        about = snapshot.vocabulary
        return cls(snapshot.folder("vocabulary"), about.words, about.tokens, about.files_in("vocabulary") or 1)

    def read(self, start: int = 0, stop: int | None = None) -> Part:
        """`words`, `counts` and `doc_freqs` of the ids from `start` to `stop`."""
        words, counts, doc_freqs = self._rows(["word", "count", "doc_freq"], start, stop).columns
        return {"words": strings(words), "counts": to_numpy(counts), "doc_freqs": to_numpy(doc_freqs)}

    def words(self, start: int = 0, stop: int | None = None) -> pa.Array:
        return strings(self._rows(["word"], start, stop)["word"])

    def counts(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        return to_numpy(self._rows(["count"], start, stop)["count"])

    def _rows(self, columns: list[str], start: int, stop: int | None) -> pa.Table:
        stop, found = self.size if stop is None else stop, []
        for number, (first, last) in enumerate(even_ranges(self.size, self.parts)):
            if first >= stop or last <= start:
                continue
            part = open_part(f"{self.folder}/vocabulary/part-{number:05d}.parquet")
            for group in range(part.num_row_groups):
                rows = part.metadata.row_group(group).num_rows
                if start - rows < first < stop:
                    found.append(
                        part.read_row_group(group, columns, use_threads=False)[max(0, start - first) : stop - first]
                    )
                first += rows
        return pa.concat_tables(found) if found else schemas.VOCABULARY.empty_table().select(columns)


def tokenized_corpus(snapshot: Snapshot) -> Corpus:
    """The corpus that the tables count: with phrases joined, if there are any. Segment names are absolute."""
    artifacts = snapshot.version.artifacts
    corpus = load_corpus(snapshot.root, artifacts.get("sequences") or artifacts.get("phrases") or artifacts["corpus"])
    segments = (msgspec.structs.replace(held, name=f"{snapshot.root}/{held.name}") for held in corpus.segments)
    return Corpus(corpus.shards, tuple(segments))


def count_words(job: Job, corpus: Corpus, folder: str, max_vocab: int | None) -> Vocabulary:
    parts = write_ranked(job.engine, corpus, f"{folder}/vocabulary", job.settings.min_count, max_vocab)
    words, tokens = map(sum, zip(*parts, strict=True))
    return Vocabulary(folder, words, tokens, len(parts))


def _make(job: Job) -> Artifact:
    corpus = tokenized_corpus(job.made)
    vocabulary = count_words(job, corpus, job.folder, job.settings.max_vocab)
    return VocabularyArtifact(
        tables=("vocabulary",), words=vocabulary.size, tokens=vocabulary.tokens, documents=corpus.documents
    )


def vocabulary_step(settings: Settings) -> Step:
    return Step(
        _make, settings, ["phrases" if settings.has_phrases else "corpus"], ("phrases", "min_count", "max_vocab")
    )
