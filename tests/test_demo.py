from spark_embed import WordVectors
from spark_embed.cli.demo import prose_of
from spark_embed.cli.main import main

SOURCE = '''
QUERY = """select all rows from here
"""

def f():
    r"""Return the :class:`Index` of the
    "first" row.

    >>> print the rows of this example

    x = a + b * c - 1
    """
'''


def test_only_the_prose_of_docstrings_is_taken():
    assert list(prose_of(SOURCE)) == ['Return the Index of the "first" row.']


def test_demo_shows_neighbours_that_make_sense(spark, tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "store"), "--quiet"]) == 0
    vectors, printed = WordVectors.of(tmp_path / "store"), capsys.readouterr().out
    for word, expected in {"largest": "smallest", "three": "four", "seconds": "milliseconds"}.items():
        assert expected in [near.word for near in vectors.similar(word, 20)]
        assert vectors.similar(word, 1)[0].word in printed
    assert " run " in printed
