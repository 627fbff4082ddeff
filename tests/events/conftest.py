import pytest

import spark_embed
from tests.events.logs import COLUMNS


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def count(engine, store):
    def count(inputs, out=store, **options):
        usual = {"spark": engine, "min_count": 1, "quiet": True, "tables": ["documents"], **COLUMNS}
        return spark_embed.count(inputs, out, **usual | options)

    return count


@pytest.fixture
def run(engine, store):
    def run(inputs, out=store, **options):
        usual = {"spark": engine, "quiet": True, "threads": 1} | ({} if out.exists() else {"dim": 16, **COLUMNS})
        return spark_embed.run(inputs, out, **usual | options)

    return run
