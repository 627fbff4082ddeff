"""Fixtures for tests that build a store. They run in this process; `spark=spark` asks for real Spark."""

import pytest

import spark_embed
from tests.corpora import topic_lines, write_shards


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def topics(tmp_path):
    return write_shards(tmp_path / "topics", topic_lines(800, 0), topic_lines(800, 1))


@pytest.fixture
def run(engine, store):
    """`spark_embed.run` with settings that suit a tiny corpus."""

    def run(inputs, out=store, **options):
        usual = {"dim": 16, "sample": 0, "epochs": 5, "threads": 1} if not out.exists() else {"threads": 1}
        return spark_embed.run(inputs, out, quiet=True, **{"spark": engine} | usual | options)

    return run


@pytest.fixture
def count(engine, store):
    def count(inputs, out=store, **options):
        return spark_embed.count(inputs, out, quiet=True, **{"spark": engine, "min_count": 1} | options)

    return count
