"""Vector files as other tools really write them."""

import struct

import fasttext
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed import SparkEmbedError, WordVectors
from spark_embed.text.formats import source
from spark_embed.vectors.exchange.seen_words import SeenWords
from tests.gensim_peer import gensim_models
from tests.vectors.test_exchange import imported  # noqa: F401

# ruff: noqa: F811


def random_rows(words, dim=5, seed=0):
    return dict(zip(words, np.random.default_rng(seed).normal(size=(len(words), dim)).astype("<f4"), strict=True))


def as_text(rows, header=False, encoding="utf-8", separator=" "):
    lines = [separator.join([word, *map(str, vector)]) + "\n" for word, vector in rows.items()]
    return "".join([f"{len(rows)} {len(next(iter(rows.values())))}\n"] * header + lines).encode(encoding)


def as_binary(rows, end=b"", encoding="utf-8"):
    body = b"".join(word.encode(encoding) + b" " + vector.tobytes() + end for word, vector in rows.items())
    return b"%d %d\n%b" % (len(rows), len(next(iter(rows.values()))), body)


def assert_holds(vectors, rows):
    assert vectors.words.to_pylist() == list(rows)
    assert np.array_equal(vectors.matrix, list(rows.values()))


@pytest.mark.parametrize("word", ["", "\t", " ", "route 66", "web 2.0", "1 2 3", '"', '"a"', "the inf"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("header", [False, True])
def test_a_word_may_be_blank_or_end_in_a_number(imported, word, place, header):
    words = ["cat", "dog"]
    rows = random_rows([*words[:place], word, *words[place:]])
    assert_holds(imported(as_text(rows, header)), rows)


def test_a_tab_or_quotes_tell_a_number_in_a_word_from_a_value(imported):
    for line in (b"route 66\t3 4\n", b'"route 66" 3 4\n'):
        assert_holds(imported(b"a 1 2\n" + line), {"a": [1, 2], "route 66": [3, 4]})


def test_a_row_with_a_value_too_many_or_too_few_is_skipped_and_makes_no_word(imported):
    rows = random_rows(["cat", "dog", "fish", "bird"], dim=2)
    content = b"long 0.418 0.24968 -0.41242\n" + as_text(rows) + b"short 0.5\nbad 0.1 NA\n"
    with pytest.raises(SparkEmbedError, match="line 1 has 3 values"):
        imported(content)
    assert_holds(imported(content, skip_bad_records=True), rows)
    assert imported.result.skipped == 3
    with pytest.raises(SparkEmbedError, match="most lines are broken"):
        imported(b"3 1\na 0.5 0.123\nb 0.321 0.123\nc 0.213 0.123\n", skip_bad_records=True)


def test_rows_after_the_last_wanted_word_are_not_judged(imported):
    assert_holds(imported(b"a 1\na 2\nb 3\nc x\n", max_words=2), {"a": [1], "b": [3]})


@pytest.mark.parametrize(
    "table",
    [
        '"V1" "V2"\n"cat" 0.5 1e-04\n"route 66" 2 3\n"a\\"b" 4 5\n',
        '"cat" 0.5 1e-04\n"route 66" 2 3\n"a""b" 4 5\n',
        '""\t"1"\t"2"\n"cat"\t0.5\t1e-04\n"route 66"\t2\t3\n"a\\"b"\t4\t5\n',
        '"word" "V1" "V2"\n"1" "cat" 0.5 1e-04\n"2" "route 66" 2 3\n"3" "a\\"b" 4 5\n',
        'V1\tV2\ncat\t0.5\t1e-04\nroute 66\t2\t3\na"b\t4\t5\n',
    ],
)
def test_tables_from_r(imported, table):
    assert_holds(imported(table.encode()), {"cat": np.float32([0.5, 1e-4]), "route 66": [2, 3], 'a"b': [4, 5]})


def test_the_column_numbers_of_pandas_are_no_vector(imported):
    rows = random_rows(["cat", "dog"], dim=3)
    assert_holds(imported(b" 0 1 2\n" + as_text(rows)), rows)


ENCODED = {"latin-1": ["café", "the", "über", "niño"], "gbk": ["中国", "the", "我们", "学", "时间"]}


@pytest.mark.parametrize("encoding", ENCODED)
@pytest.mark.parametrize("write", [as_text, as_binary])
def test_other_encodings(tmp_path, command, encoding, write):
    rows, file, store = random_rows(ENCODED[encoding]), tmp_path / "vectors", tmp_path / "store"
    file.write_bytes(write(rows, encoding=encoding))
    assert "--encoding" in command("import", file, "--out", store, fails=True)
    assert "--encoding cannot be" in command("import", file, "--out", store, "--encoding", "klingon", fails=True)
    command("import", file, "--out", store, "--encoding", encoding)
    assert_holds(WordVectors.of(store), rows)


@pytest.mark.parametrize("write", [as_text, as_binary])
def test_skipping_garbles_no_word(imported, write):
    assert "学".encode("gbk").decode() == "ѧ"
    with pytest.raises(SparkEmbedError, match="does not seem to be UTF-8"):
        imported(write(random_rows(ENCODED["gbk"]), encoding="gbk"), skip_bad_records=True)
    # The C tool cuts a long word in the middle of a character.
    rows = random_rows(["中国", "我们", "cutX"])
    content = write(rows).replace(b"cutX", b"cut\xe4")
    del rows["cutX"]
    assert_holds(imported(content, skip_bad_records=True), rows)


def test_a_fasttext_model_in_another_encoding(tmp_path, imported):
    corpus, file = tmp_path / "corpus", str(tmp_path / "model.bin")
    corpus.write_bytes("café the über\n".encode("latin-1") * 20)
    model = fasttext.train_unsupervised(str(corpus), dim=10, bucket=5000, minn=2, maxn=4, epoch=1, thread=11, verbose=0)
    model.save_model(file)
    ours = imported(file, encoding="latin-1")
    for word in ("café", "the", "über"):
        assert ours.vector(word) == pytest.approx(model.get_word_vector(word.encode("latin-1")), abs=1e-6)
    assert ours.vector("cafés") is None


SPACED = ["new car", "a b", "route 66", "new york city", "x yz", "trailing ", " ", "", "über älter"]


@pytest.mark.parametrize("dim", [5, 50])
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_keys_with_spaces(imported, dim, end, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 30_000)
    words = [f"w{number}" if number % 7 else f"w{number} of {number % 1000}" for number in range(3000)]
    rows = random_rows([*SPACED, *words, "last one"], dim)
    assert_holds(imported(as_binary(rows, end), skip_bad_records=True), rows)


def test_gensims_binary_with_a_space_in_a_key(imported, tmp_path):
    rows, theirs = {"new": [1, 0], "new car": [0.5, 2], "car": [0, 0]}, gensim_models().KeyedVectors(2)
    theirs.add_vectors(list(rows), np.float32(list(rows.values())))
    theirs.save_word2vec_format(tmp_path / "theirs.bin", binary=True)
    assert_holds(imported(tmp_path / "theirs.bin"), rows)


def test_binary_rows_that_are_out_of_step_are_never_imported(imported):
    content = as_binary(random_rows(["first", "second", "third"], dim=50))
    with pytest.raises(SparkEmbedError, match=r"row 2 .* out of step"):
        imported(content.replace(b"second ", b"second \x01\x02\x03"), skip_bad_records=True)


@pytest.mark.parametrize("format", [None, "fasttext"])
def test_the_old_fasttext_layout_is_named(imported, format):
    settings = struct.pack("<12id", 300, 5, 5, 5, 5, 1, 2, 2, 2_000_000, 3, 6, 100, 1e-4)
    with pytest.raises(SparkEmbedError, match=r"old layout.*\.vec"):
        imported(settings + struct.pack("<3iq", 1, 1, 0, 9) + b"the\0" + bytes(100), format=format)


@given(st.lists(st.lists(st.binary(max_size=1), max_size=12), max_size=12))
def test_seen_words_agree_with_a_set(blocks):
    seen, known = SeenWords(), set()
    for words in blocks:
        new = [place for place, word in enumerate(words) if word not in known and word not in words[:place]]
        assert seen.add(words).tolist() == new
        known.update(words)
