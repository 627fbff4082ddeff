import pytest

from spark_embed import SparkEmbedError, WordNet
from tests.vectors.conftest import command, make_store, store, words  # noqa: F401


@pytest.fixture(scope="session")
def wordnet():
    try:
        return WordNet()
    except SparkEmbedError as error:
        if "there is no WordNet" not in str(error):
            raise
        pytest.skip(str(error))
