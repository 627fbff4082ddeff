import math
import pickle
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed import Store
from spark_embed.base.arrow import strings
from spark_embed.steps.phrases import _join_longest
from tests.corpora import rows, write_shards
from tests.steps.slow import phrase_book, slow_vocabulary, vocabulary

CONNECTING = ("the", "of", "it", "is")
PLANTED = ("new york", "new york city", "angle of attack", "state of the art", "one two three four five")


def lines_with_phrases(seed):
    """Connecting words everywhere, `it is` among them. The common `layer` and its phrases come in bursts."""
    random, lines = np.random.default_rng(seed), []
    for number in range(500):
        pieces = [f"w{each}" for each in random.integers(4000, size=14)]
        pieces += random.choice(["the", "the", "the", "of", "of", "of", "it", "is"], 6).tolist()
        pieces += ["it is"] * (number % 3 == 0) + [PLANTED[number % 20]] if number % 20 < 5 else []
        pieces += ["it is"] * (number % 4 == 0) + ["boundary layer", "layer", "shock layer"] * (number < 60)
        rare = random.integers(500)
        lines.append(" ".join(random.permutation([*pieces, f"x{rare} y{rare}"])))
    return lines


SHARDS = [lines_with_phrases(seed) for seed in range(3)]
LINES = [line.split() for shard in SHARDS for line in shard]


def slow_phrases(lines, most_words, connecting):
    runs = Counter(
        tuple(line[at : at + size])
        for line in lines
        for size in range(1, most_words + 1)
        for at in range(len(line) - size + 1)
    )
    tokens, found = sum(map(len, lines)), {}
    for run, count in runs.items():
        content = [place for place, word in enumerate(run) if word not in connecting]
        if len(run) > 1 and count >= 3 and 0 in content and len(run) - 1 in content:
            chance = max(runs[run[: end + 1]] * runs[run[start:]] for end, start in pairwise(content))
            found[run] = count, math.log(count * tokens / chance) / math.log(tokens / count)
    return {run: (count, pytest.approx(score)) for run, (count, score) in found.items() if score >= 0.35}


def slow_join(words, phrases):
    tokens = []
    while words:
        size = max((len(phrase) for phrase in phrases if words[: len(phrase)] == phrase), default=1)
        tokens, words = [*tokens, "_".join(words[:size])], words[size:]
    return tokens


@pytest.mark.parametrize(("style", "task_memory"), [("long", 1), ("long", 1024), ("pairs", 1)])
def test_phrases_equal_their_definition(count, store, tmp_path, style, task_memory):
    options = {"phrase_style": style, "phrase_threshold": 0.35, "task_memory": task_memory, "min_count": 3}
    count(write_shards(tmp_path / "corpus", *SHARDS), phrases=True, tables="vocabulary", **options)
    table = Store(store).read("phrases").to_pylist()
    found = {tuple(row["words"]): (row["count"], row["score"]) for row in table}
    assert found == (slow_phrases(LINES, 4, CONNECTING) if style == "long" else slow_phrases(LINES, 2, ()))
    assert all(f"{row['first']}_{row['second']}" == "_".join(row["words"]) for row in table)
    tokenizer = Store(store).tokenizer
    assert vocabulary(store) == slow_vocabulary([tokenizer(" ".join(line)) for line in LINES], 3)
    if style == "long":
        text = "It is State of the art: the angle of attack, boundary layer in New York City\nnew\nyork"
        assert " ".join(tokenizer(text)) == (
            "it is state_of_the_art the angle_of_attack boundary_layer in new_york_city new york"
        )


PHRASE = st.lists(st.sampled_from(["a", "b", "c", "a_b"]), min_size=2, max_size=5)


@given(st.lists(PHRASE), st.lists(PHRASE, max_size=2), st.lists(st.sampled_from(["a", "b", "c", "a_b", "d"])))
def test_look_ups_and_segments_join_terms_first_and_then_the_longest(learnt, terms, words):
    expected = slow_join(slow_join(words, terms), learnt)
    book = phrase_book(list(map(" ".join, learnt)), list(map(" ".join, terms)))
    assert book.join(words) == pickle.loads(pickle.dumps(book)).join(words) == expected
    known = sorted(set(words))
    tokens, ids = book.join_ids(strings(known), np.array([*map(known.index, words), -1], np.int32), _join_longest)
    assert [tokens[each].as_py() for each in ids[:-1]] == expected


@pytest.mark.parametrize("phrases", [False, True])
def test_the_users_terms_are_joined(count, store, tmp_path, phrases):
    (terms := tmp_path / "terms.txt").write_text("# ours\nYork City\n\nof the\nOne two three four five\nlayer\n")
    corpus = write_shards(tmp_path / "corpus", *SHARDS)
    count(corpus, terms=[f"@{terms}", "angle of attack"], phrases=phrases, min_count=5, tables="tfidf")
    words = dict(rows(store, "vocabulary", "word", "count"))
    assert words["york_city"] == words["one_two_three_four_five"] == words["angle_of_attack"] == 75
    assert ("of_the" in words, "new_york" in words) == (True, phrases)
    assert [row["count"] for row in Store(store).read("phrases").to_pylist() if row["first"] == "angle"] == [None]
    assert Store(store).tokenizer("New York City") == ["new", "york_city"]
    terms.unlink()
    assert count(corpus, min_count=5, tables="tfidf").outcome == "unchanged"


def test_a_text_without_phrases_stays_as_it_is(count, store, tmp_path):
    count(write_shards(tmp_path / "corpus", ["a", "b", "a"]), phrases=True, terms="a", tables="vocabulary")
    assert vocabulary(store) == [(0, "a", 2, 2), (1, "b", 1, 1)]
    assert Store(store).tokenizer("a b") == ["a", "b"]


def test_look_ups_join_without_numba(count, store, tmp_path):
    count(write_shards(tmp_path / "corpus", ["a b c"]), terms="a b", tables="vocabulary")
    code = "import sys, spark_embed; print(spark_embed.Store(sys.argv[1]).tokenizer('a b'), 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, store], text=True) == "['a_b'] False\n"
