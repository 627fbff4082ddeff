import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from spark_embed import SparkEmbedError, custom_tokenizer
from spark_embed.base.settings import Settings
from spark_embed.kernels.streams import DOCUMENT, tally
from spark_embed.text.encoder import Encoder
from spark_embed.text.records import Records
from spark_embed.text.tokenizer import MAX_TOKEN_BYTES, Tokenizer

PIECES = [
    "a",
    "B",
    "the",
    "1234567",
    "12345678",
    "abcdefghijklmnopq",
    "é",
    "ΟΣ",
    "深度学习",
    "\0",
    "-",
    "…",
    "’",
    "\u2017",
    "\u200d",
    "\xa0",
    " ",
    "\n",
    "\r\n",
    "\r",
]
texts = st.one_of(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.text(max_size=20))


@custom_tokenizer
def by_dash(text):
    return text.split("-")


def records(batch, first=1, are_lines=False):
    return Records(pa.array(batch, pa.large_string()), np.arange(first, first + len(batch)), are_lines=are_lines)


def encode(tokenizer, batches, segment_bytes=1 << 20):
    encoder = Encoder(tokenizer, segment_bytes)
    segments = [segment for batch in batches for segment in encoder.add("shard", batch)]
    encoder.end_shard()
    return [*segments, *encoder.flush()]


def documents_of(segments):
    """(place, lines of words) per document."""
    documents, lines, line = [], [], []
    for segment in segments:
        words = segment.words.to_pylist()
        for word in segment.ids.tolist():
            if word >= 0:
                line.append(words[word])
                continue
            lines, line = [*lines, line], []
            if -word & DOCUMENT:
                documents, lines = [*documents, lines], []
    return list(zip((place for segment in segments for place in segment.doc_places.tolist()), documents, strict=True))


@hypothesis_settings(max_examples=300)
@given(
    st.lists(st.lists(texts, max_size=4), max_size=4),
    st.sampled_from(["words", "whitespace", f"{__name__}:by_dash"]),
    st.booleans(),
    st.sampled_from([1, 40, 1 << 20]),
)
def test_bulk_tokens_equal_the_tokenizers(batches, name, keep_case, segment_bytes):
    tokenizer = Tokenizer(Settings(tokenizer=name, keep_case=keep_case, stop_words=("the", "é")))
    firsts = np.cumsum([1, *map(len, batches)])
    segments = encode(tokenizer, map(records, batches, firsts, strict=False), segment_bytes)
    cut = [
        [words for line in re.split("[\r\n]", text) if (words := tokenizer.words(line))] for b in batches for text in b
    ]
    assert documents_of(segments) == [(place, lines) for place, lines in enumerate(cut, 1) if lines]
    for segment in segments:
        counts, doc_freqs, _ = tally(segment.ids, len(segment.words))
        words = [[word for line in lines for word in line] for _, lines in documents_of([segment])]
        assert dict(zip(segment.words.to_pylist(), counts, strict=True)) == Counter(w for doc in words for w in doc)
        assert dict(zip(segment.words.to_pylist(), doc_freqs, strict=True)) == Counter(
            w for doc in words for w in set(doc)
        )


@given(st.lists(st.sampled_from(["a b", "c", "", " ", "?"]), max_size=30), st.integers(1, 5), st.integers(1, 30))
def test_paragraphs_survive_any_cut(lines, batch_size, segment_bytes):
    tokenizer = Tokenizer(Settings(document="paragraph"))
    batches = [records(lines[at : at + batch_size], at + 1, True) for at in range(0, len(lines), batch_size)]
    expected, is_open = [], False
    for place, line in enumerate(lines, 1):
        if words := tokenizer.words(line):
            expected += [(place, [])] * (not is_open)
            expected[-1][1].append(words)
        is_open = bool(words) or (is_open and bool(line.strip()))
    segments = encode(tokenizer, batches, segment_bytes)
    assert documents_of(segments) == expected
    assert len({int(doc_id) for segment in segments for doc_id in segment.doc_ids}) == len(expected)


@given(st.lists(st.lists(texts, max_size=5), max_size=5), st.booleans())
def test_ready_made_tokens_equal_the_tokenizers(lists, keep_case):
    tokenizer = Tokenizer(Settings(keep_case=keep_case, stop_words=("The", "a-a")))
    batch = Records(pa.array(lists, pa.large_list(pa.large_string())), np.arange(len(lists)))
    kept = [list(filter(None, map(tokenizer.ready_made, tokens))) for tokens in lists]
    assert documents_of(encode(tokenizer, [batch])) == [(place, [words]) for place, words in enumerate(kept) if words]


def test_too_long_a_token_is_refused_with_its_place():
    with pytest.raises(SparkEmbedError, match="shard, line 2: a token of"):
        encode(Tokenizer(Settings()), [records(["fine", "x" * (MAX_TOKEN_BYTES + 1)])])
