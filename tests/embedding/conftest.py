import random

import pytest

import spark_embed
from spark_embed.engine.in_process import InProcessEngine

TOPICS = [
    ["cat", "dog", "horse", "sheep", "goat", "mouse", "rabbit", "donkey"],
    ["red", "green", "blue", "yellow", "purple", "orange", "brown", "pink"],
]


@pytest.fixture(scope="session")
def lines():
    """Lines on one of two topics each. All hold `the`, and some the phrase `new york`."""
    choose = random.Random(1)
    return [
        " ".join(["The", *choose.choices(TOPICS[number % 2], range(1, 9), k=8), *["New York"] * (number % 7 == 0)])
        for number in range(300)
    ]


@pytest.fixture(scope="session")
def train(lines, tmp_path_factory):
    def trained(**options):
        folder = tmp_path_factory.mktemp("apply")
        (folder / "corpus.txt").write_text("\n".join(lines))
        spark_embed.run(folder / "corpus.txt", folder / "store [1]", spark=InProcessEngine(), quiet=True, **options)
        return spark_embed.Store(folder / "store [1]")

    return trained


@pytest.fixture(scope="session")
def store(train):
    settings = {"dim": 6, "epochs": 2, "sample": 0, "buckets": 100_000, "svd_tolerance": 1e-5}
    return train(method="sgns,fasttext,svd", phrases=True, phrase_threshold=0.9, **settings)


@pytest.fixture(scope="session")
def store_without_phrases(train):
    return train(method="fasttext", dim=6, epochs=2, sample=0, buckets=100_000)
