"""The words and the rating of a set are the ones meant, or reading stops."""

import pytest

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.evaluation_sets import read_sets

PAIRS = [("cat", "dog", 3.5), ("car", "bus", 2.0), ("tea", "sky", 1.5), ("sun", "day", 3.0)]
QUESTIONS = [["man", "king", "woman", "queen"], ["big", "bigger", "old", "older"]]


@pytest.fixture
def read(tmp_path):
    def read(header, line, rating_column=None):
        lines = (line.format(n=n, a=a, b=b, r=r, low=r - 1, high=r + 1) for n, (a, b, r) in enumerate(PAIRS))
        (tmp_path / "set").write_text("\n".join([header, *lines]))
        [found] = read_sets(tmp_path / "set", rating_column)
        return [(*words, rating) for words, rating in zip(found.words, found.ratings, strict=True)]

    return read


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{r} {a} -- {b}"),
        ("", "{a} n {b} n {r}"),
        ("", "V\t{a}\t{b}\t{r}"),
        ("", "pair{n},{a},{b},{r}"),
        ("", "{a}\t{b}\t{r}\tSYNONYMS"),
        ("Word 1\tWord 2\tHuman (mean)", "{a}\t{b}\t{r}"),
        ("Word 1,Word 2,Human (mean),1,2", "{a},{b},{r},{low},{high}"),
        ("word1,word2,human_1,human_2,average", "{a},{b},{low},{high},{r}"),
        ("word1,word2,sim_sd,sim", "{a},{b},{low},{r}"),
        ("gloss\tword1\tword2\tscore", "{a}{b}\t{a}\t{b}\t{r}"),
        ("first,second,score,comment", "{a},{b},{r},{b}{a}"),
        ("", "{a}\t{b}\t{r}\t{low}\t{high}"),
        ("", "{n} {a} {b} {low} {high} {r}"),
        (",0,1,2", "{n},{a},{b},{r}"),
        ('"first" "second" "value"', '"{n}" "{a}" "{b}" {r}'),
        ("The 4 pairs of 2024, as rated", "{a}\t{b}\t{r}"),
    ],
)
def test_pairs_among_other_columns(read, header, line):
    assert read(header, line) == PAIRS


@pytest.mark.parametrize("line", ["{a} SUBST {b} SUBST {r}", "{b}{a} {a} {b} {r}"])
def test_words_that_cannot_be_told_from_other_columns(read, line):
    with pytest.raises(SparkEmbedError, match="head the two `word1` and `word2`"):
        read("", line)


def test_an_option_names_the_rating(read):
    header, line = "a,b,relatedness,Similarity", "{a},{b},{low},{r}"
    assert read(header, line, "similarity") == read(header, line, "4") == read("", line, "4") == PAIRS
    assert read("", "{a} {b} {r}", "similarity") == PAIRS  # another file of the same folder
    for wrong in (None, "absent", "1"):
        with pytest.raises(SparkEmbedError, match="--rating-column, as one of: 3 relatedness, 4 Similarity"):
            read(header, line, wrong)


@pytest.mark.parametrize(
    ("header", "start"), [("", "{},"), (",a,b,c,d", "{},"), (",0,1,2,3", "{},"), ("word1,word2,word3,word4", "")]
)
def test_analogies_with_row_numbers_or_a_header(tmp_path, header, start):
    lines = (start.format(number) + ",".join(words) for number, words in enumerate(QUESTIONS))
    (tmp_path / "set.csv").write_text("\n".join([header, *lines]))
    assert read_sets(tmp_path / "set.csv")[0].words == QUESTIONS
