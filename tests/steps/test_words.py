"""Ranking and joining words. A task memory of 1 MB cuts a few thousand words into many pieces."""

from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from spark_embed import Store
from spark_embed.base.arrow import strings
from spark_embed.steps.ranking import ranked
from spark_embed.steps.segment_words import SegmentMaps, counts_in_shards
from spark_embed.steps.vocabulary import Vocabulary, count_words, tokenized_corpus
from spark_embed.steps.word_blocks import summed
from spark_embed.steps.word_join import WordSource, ids_in
from tests.corpora import write_shards
from tests.steps.slow import slow_vocabulary, vocabulary, wide_lines

SHARDS = [wide_lines(300, seed) for seed in range(4)]
DOCUMENTS = [line.split() for shard in SHARDS for line in shard]


@pytest.fixture(params=[1, 1024])
def job(request, count, store, tmp_path):
    """A job that follows the vocabulary's. Three shards share a segment, and one has its own."""
    count(corpus := write_shards(tmp_path / "corpus", *SHARDS[:3]), tables="vocabulary")
    with mock.patch("spark_embed.steps.vocabulary.count_words", wraps=count_words) as counting:
        count(write_shards(corpus, SHARDS[3], first=3), min_count=2, task_memory=request.param, force=True)
    assert (Vocabulary.of(Store(store)).parts > 2) == (request.param == 1)
    return replace(counting.call_args.args[0], made=Store(store))


@pytest.mark.parametrize("max_vocab", [None, 1, 2500])
def test_words_are_ranked_in_pieces(count, store, tmp_path, max_vocab):
    count(write_shards(tmp_path / "corpus", *SHARDS), tables="vocabulary", task_memory=1, max_vocab=max_vocab)
    assert vocabulary(store) == slow_vocabulary(DOCUMENTS)[:max_vocab]
    assert (len(Store(store).parts("vocabulary")) > 1) == (max_vocab != 1)


def test_counts_past_32_bits_stay_exact():
    part = {"words": strings(["b", "a"]), "counts": np.array([10**9, 15 * 10**8 + 1]), "doc_freqs": np.array([1, 1])}
    assert ranked(summed([part, part]))["counts"].tolist() == [3 * 10**9 + 2, 2 * 10**9]


def test_any_range_of_the_vocabulary_is_read(job):
    known, expected = Vocabulary.of(job.made), [row[1:] for row in slow_vocabulary(DOCUMENTS, 2)]
    for start, stop in ((0, None), (0, 0), (5, 6), (700, 2900), (known.size - 1, known.size + 9)):
        words, counts, doc_freqs = known.read(start, stop).values()
        assert list(zip(words.to_pylist(), counts, doc_freqs, strict=True)) == expected[start:stop]


def test_segments_are_mapped_to_the_vocabulary(job):
    expected, maps = {word: (id_, *rest) for id_, word, *rest in slow_vocabulary(DOCUMENTS, 2)}, SegmentMaps.of(job)
    for mapped in map(maps.read, tokenized_corpus(job.made).segments):
        found = list(zip(mapped.ids, mapped.counts, mapped.doc_freqs, strict=True))
        assert found == [expected.get(word, (-1, 0, 0)) for word in mapped.segment.words.to_pylist()]


def test_one_list_is_found_in_another(job):
    asked, known = ([f"w{n}" for n in np.random.default_rng(seed).integers(4000, size=3000)] for seed in (0, 1))
    ids = ids_in(job, *(WordSource(3000, lambda a, b, words=words: strings(words[a:b])) for words in (asked, known)))
    first = {word: place for place, word in reversed(list(enumerate(known)))}
    assert ids.read().tolist() == [first.get(word, -1) for word in asked]
    assert ids.read(500, 2100).tolist() == ids.read()[500:2100].tolist()


@pytest.mark.parametrize("numbers", [(1, 3), ()])
def test_the_words_of_some_shards_are_counted_apart(job, tmp_path, numbers):
    assert {len(held.shards) for held in tokenized_corpus(job.made).segments} == {1, 3}
    expected = Counter(word for number in numbers for line in SHARDS[number] for word in line.split())
    found = counts_in_shards(job, frozenset(f"{tmp_path}/corpus/part-0{number}.txt" for number in numbers))
    assert found.read().tolist() == [expected[word] for word in Vocabulary.of(job.made).words().to_pylist()]
