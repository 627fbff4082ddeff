"""Small generated corpora, and ways to read back what a run made of them."""

import subprocess
import sys

import numpy as np

import spark_embed

TOPICS = ("cat", "ship", "star", "rock")


def topic_lines(lines=1500, seed=0, topics=TOPICS, words=25, length=12):
    """Each line mostly keeps to one topic, so a word's neighbours should share its prefix."""
    random = np.random.default_rng(seed)
    # GloVe learns only from pairs that occur, so a few words must stray.
    strays = random.integers(len(topics), size=(lines, length)) * (random.random((lines, length)) < 0.08)
    chosen = (np.arange(lines)[:, None] + strays) % len(topics)
    return [" ".join(f"{topics[topic]}{random.integers(words)}" for topic in line) for line in chosen]


def zipf_lines(lines, seed=0, longest=30):
    random = np.random.default_rng(seed)
    return [" ".join(f"w{word}" for word in random.zipf(1.3, random.integers(0, longest)) % 500) for _ in range(lines)]


def write_shards(folder, *shards, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, lines in enumerate(shards, first):
        (folder / f"part-{number:02d}.txt").write_text("".join(f"{line}\n" for line in lines))
    return folder


def topic_of(word):
    return word.rstrip("0123456789")


def topic_purity(store, method=None, words=None):
    """The share of five nearest neighbours that have the word's topic."""
    vectors = spark_embed.WordVectors.of(store, method)
    words = vectors.words.to_pylist() if words is None else words
    return np.mean([topic_of(near.word) == topic_of(word) for word in words for near in vectors.similar(word, 5)])


def rows(store, table, *columns):
    found = spark_embed.Store(store).read(table, columns or None)
    return list(zip(*found.to_pydict().values(), strict=True))


def matrix(store, method=None):
    return spark_embed.WordVectors.of(store, method).matrix


def cells(store, table="cooccurrence"):
    words = dict(rows(store, "vocabulary", "id", "word"))
    found = rows(store, table)
    by_words = {(words[word], words[context]): value for word, context, value in found}
    assert len(by_words) == len(found)
    return by_words


def command_line(*arguments):
    return [sys.executable, "-m", "spark_embed", *map(str, arguments)]


def command(*arguments, **options):
    return subprocess.run(command_line(*arguments), capture_output=True, text=True, timeout=300, **options)
