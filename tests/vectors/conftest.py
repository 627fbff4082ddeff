import json

import numpy as np
import pyarrow as pa
import pytest

from spark_embed.base.settings import Settings
from spark_embed.cli.main import main
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact, Ngrams, VectorsArtifact
from spark_embed.store.manifest import Version
from spark_embed.store.store import Store
from spark_embed.store.tables import part_writer
from spark_embed.store.vector_table import write_vector_part
from spark_embed.store.writer import Writer


def publish(root, vectors=None, tables=None, ngrams=None, part_rows=7, **settings):
    """A new version that holds `vectors` {method: (words, matrix)} and `tables` {name: (schema, columns)}.

    `ngrams` is (shape, buckets, rows) of the method fasttext. Everything is cut into several parts.
    """
    artifacts = {}

    def write_table(folder, schema, columns):
        for number, start in enumerate(range(0, len(columns[0]), 2 * part_rows)):
            with part_writer(folder, number, schema) as append:
                for first in (start, start + part_rows):
                    append(*(column[first : first + part_rows] for column in columns))

    with Writer(str(root)) as writer:
        for method, (words, matrix) in (vectors or {}).items():
            name, matrix = f"vectors/{method}", np.asarray(matrix, np.float32)
            place, names, shape = writer.new_folder(name), (name,), None
            counts = np.arange(len(words), 0, -1) + 4
            for number, start in enumerate(range(0, len(words), part_rows)):
                span = slice(start, start + part_rows)
                part = pa.array(words[span]), counts[span], matrix[span]
                write_vector_part(f"{root}/{place}", method, number, start, *part)
            if method == "fasttext":
                names, shape = (name, "ngrams/fasttext"), Ngrams(**ngrams[0])
                write_table(f"{root}/{place}/ngrams/fasttext", schemas.NGRAMS, ngrams[1:])
            artifacts[name] = VectorsArtifact(
                folder=place,
                tables=names,
                model=method,
                dim=matrix.shape[1],
                words=len(words),
                ngrams=shape,
                is_foreign=method == "imported",
            )
        for name, (schema, columns) in (tables or {}).items():
            artifacts[name] = Artifact(folder=writer.new_folder(name), tables=(name,))
            write_table(f"{root}/{artifacts[name].folder}/{name}", schema, columns)
        writer.publish(Version(settings=Settings(**settings), wanted=tuple(artifacts), artifacts=artifacts))
    return Store(root)


@pytest.fixture
def make_store(tmp_path):
    return lambda *args, **options: publish(tmp_path / "store", *args, **options)


@pytest.fixture
def words():
    return [
        *["the", "king", "queen", "man", "woman", "hotel", "motel", "new_york", "2020", "głowa", "слово", "中文"],
        *["😀x", "aaaaa", "a", "no\xa0break", "thin\u2009gap", "wide\u3000gap", "\u2028", "\x85", "</s>", "<script>"],
    ]


@pytest.fixture
def store(make_store, words):
    """Random vectors of the methods sgns and fasttext."""
    from spark_embed.text.subwords import ngram_buckets

    random = np.random.default_rng(0)
    shape = {"shortest": 3, "longest": 5, "buckets": 5000}
    used = np.unique(ngram_buckets(pa.array(words), **shape)[1])
    vectors = {method: (words, random.normal(size=(len(words), 8))) for method in ("sgns", "fasttext")}
    return make_store(vectors, ngrams=(shape, used, random.normal(size=(len(used), 8))))


@pytest.fixture
def command(capsys):
    """Runs the command. Gives its output, parsed under --json; or with `fails`, its message."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == fails, err
        if fails:
            assert err.count("\n") == 1
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
