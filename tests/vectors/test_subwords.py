import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.text import subwords
from spark_embed.text.subwords import ngram_buckets


def ngrams(word: str, shortest: int, longest: int) -> list[str]:
    """The n-grams of `<word>`, by start and then by length. A bracket alone is none."""
    marked = f"<{word}>"
    return [
        marked[start : start + length]
        for start in range(len(marked))
        for length in range(shortest, min(longest, len(marked) - start) + 1)
        if length > 1 or 0 < start < len(marked) - 1
    ]


def slow_bucket(gram, buckets):
    value = 2166136261
    for byte in gram.encode():
        value = (value ^ (byte if byte < 128 else byte | 0xFFFFFF00)) * 16777619 % 2**32
    return value % buckets


def test_known_values():
    assert ngrams("where", 3, 3) == ["<wh", "whe", "her", "ere", "re>"]
    assert ngrams("ab", 1, 2) == ["<a", "a", "ab", "b", "b>"]
    assert ngram_buckets(pa.array(["gło"]), 3, 3, 2_000_000)[1][:2].tolist() == [1252115, 739402]


@given(st.lists(st.text(max_size=9), max_size=8), st.integers(1, 7), st.integers(0, 5), st.integers(1, 2**31 - 1))
def test_buckets_match_a_plain_loop(words, shortest, more, buckets):
    offsets, ids = ngram_buckets(pa.array(["sliced off", *words])[1:], shortest, shortest + more, buckets)
    assert len(offsets) == len(words) + 1
    for place, word in enumerate(words):
        expected = [slow_bucket(gram, buckets) for gram in ngrams(word, shortest, shortest + more)]
        assert ids[offsets[place] : offsets[place + 1]].tolist() == expected


def test_blocks_do_not_change_the_result(words, monkeypatch):
    whole = ngram_buckets(pa.array(words), 3, 6, 1000)
    monkeypatch.setattr(subwords, "WORDS_PER_BLOCK", 3)
    cut = ngram_buckets(pa.chunked_array([words[:5], words[5:]]), 3, 6, 1000)
    assert [array.tolist() for array in cut] == [array.tolist() for array in whole]
