"""The table `phrases`, learnt from the text or given by the user, and a copy of the segments with them joined."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base import files
from spark_embed.base.arrow import index_in, strings, take, to_numpy
from spark_embed.base.settings import Settings
from spark_embed.engine.operations import Block
from spark_embed.kernels.jit import kernel
from spark_embed.kernels.longest_match import join_longest
from spark_embed.steps.collocations import Collocations
from spark_embed.steps.connecting_words import connecting_words
from spark_embed.steps.segment_words import SegmentMaps, join_segments
from spark_embed.steps.step import SOURCES, Job, Step
from spark_embed.steps.vocabulary import count_words, tokenized_corpus
from spark_embed.steps.word_join import WORD_BYTES, Join, WordTable
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact
from spark_embed.store.held import Corpus, HeldSegment, save_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.segments import read_segment, write_segment
from spark_embed.store.tables import open_part, parts, write_part
from spark_embed.text.phrase_book import PhraseBook, joined_words, lists_of
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer

MOST_WORDS = {"pairs": 2, "long": 4}
_join_longest = kernel(join_longest)


def with_phrases(segment: Segment, phrases: pa.Table) -> Segment:
    """The segment with each phrase of the table joined into one word."""
    return _joined(segment, PhraseBook.of(phrases))


def _joined(segment: Segment, phrases: PhraseBook) -> Segment:
    words, ids = phrases.join_ids(segment.words, segment.ids, _join_longest)
    return replace(segment, words=words, ids=ids)


def _write(
    table: str, number: int, words: pa.Array, counts: pa.Array | np.ndarray, scores: pa.Array | np.ndarray
) -> int:
    first, rest = (joined_words(pc.list_slice(words, *places)) for places in ((0, 1), (1,)))
    write_part(table, number, schemas.PHRASES, first, rest, counts, scores, words)
    return len(words.flatten())


def _learn(job: Job, corpus: Corpus, table: str, terms: pa.Array) -> tuple[list[int], list[str]]:
    """Returns the number of words in each part that it writes, and the connecting words."""
    settings, scratch = job.settings, job.scratch("runs")
    vocabulary = count_words(job, corpus, scratch, None)
    maps, is_connecting = SegmentMaps.between(job, corpus.segments, vocabulary), np.empty(0, bool)
    if settings.phrase_style == "long":
        is_connecting = connecting_words(job.engine, corpus, vocabulary, maps)
    width, limits = MOST_WORDS[settings.phrase_style], (settings.min_count, settings.phrase_threshold)
    collocations = Collocations(vocabulary, corpus.tokens, width, is_connecting, *limits, scratch)
    groups, found = collocations.count(job, corpus, maps)

    def write(number: int) -> int:
        words, counts, scores = collocations.scored(found, groups[number])
        new = np.flatnonzero(index_in(joined_words(words), joined_words(terms)) < 0)
        return _write(table, number, take(words, new), counts[new], scores[new])

    sizes = job.engine.map(write, range(len(groups)))
    connecting = take(vocabulary.words(0, len(is_connecting)), np.flatnonzero(is_connecting)).to_pylist()
    files.remove(scratch)
    return sizes, connecting


def _by_first_word(url: str) -> Block:
    """A row for each word of each phrase, under the phrase's first word."""
    phrases = PhraseBook.of(open_part(url).read(use_threads=False))
    members, owners = phrases.words.flatten(), to_numpy(pc.list_parent_indices(phrases.words))
    firsts = np.searchsorted(owners, owners)
    return {
        "words": take(members, firsts),
        "members": members,
        "ranks": (np.arange(len(owners)) - firsts).astype(np.int32),
        "is_term": phrases.is_term[owners].astype(np.int8),
    }


def _join_phrases(root: str, folder: str, phrases: Join, numbered: tuple[int, HeldSegment]) -> HeldSegment:
    number, held = numbered
    segment, name = read_segment(held.name), f"{folder}/segments/{number}"
    own = phrases.matches(held.name, lambda: segment.words)
    starts = np.flatnonzero(own["ranks"] == 0)
    book = PhraseBook(lists_of(own["members"], np.diff(starts, append=len(own["ranks"]))), own["is_term"][starts] > 0)
    lengths = write_segment(f"{root}/{name}", _joined(segment, book).without_unused_words())
    return msgspec.structs.replace(held, name=name, tokens=int(lengths.sum()))


def _terms(settings: Settings) -> pa.Array:
    """As the corpus would have their words. A term of one word has nothing to join."""
    terms = sorted({tuple(words) for words in map(Tokenizer(settings).words, settings.terms) if len(words) > 1})
    return lists_of(strings(word for term in terms for word in term), np.array(list(map(len, terms)), np.int64))


def _make(job: Job) -> Artifact:
    corpus, settings, table = tokenized_corpus(job.made), job.settings, f"{job.folder}/phrases"
    terms = _terms(settings)
    sizes, connecting = _learn(job, corpus, table, terms) if settings.phrases else ([], [])
    if settings.terms:
        sizes.append(_write(table, len(sizes), terms, pa.nulls(len(terms)), pa.nulls(len(terms))))
    rows = WordTable([partial(_by_first_word, url) for url in parts(table, len(sizes))], sum(sizes) * WORD_BYTES)
    join = partial(_join_phrases, job.root, job.relative(job.folder), join_segments(job, corpus.segments, rows, table))
    save_corpus(job.folder, Corpus(corpus.shards, tuple(job.engine.map(join, enumerate(corpus.segments)))))
    # Moving a shard changes the segments, which name it, but no word. Their order may tip a connecting word, though.
    identity = fingerprint([job.step.values(settings), job.made.version.artifacts["corpus"].identity, connecting])
    return Artifact(tables=("phrases",), identity=identity)


def phrases_step(settings: Settings) -> Step:
    return Step(_make, settings, [SOURCES], ("phrases", "phrase_style", "terms", "min_count", "phrase_threshold"))
