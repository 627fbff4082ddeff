"""The corpora of the benchmarks. Each is made once, in the work folder."""

import functools
import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measure import CORES

WIKI_TOKENS = 17_430_000
GROUPS, GROUPED_RANKS = 100, (200, 10_200)
LINE_TOKENS = 50


def once(make):
    """Calls make(bench, path, ...) unless its result is there."""

    @functools.wraps(make)
    def made(bench, *key):
        path = bench.work / "-".join([make.__name__, *(Path(str(part)).name for part in key)])
        if not path.exists():
            make(bench, unfinished := path.with_name(f"{path.name}.unfinished"), *key)
            unfinished.rename(path)
        return path

    return made


def wiki(bench):
    return bench.shared / "corpus" / "wiki"


def shards(folder):
    return sorted(Path(folder).glob("*.jsonl.gz"))


def records(folder):
    for shard in shards(folder):
        with gzip.open(shard) as file:
            yield from map(json.loads, file)


def _write_shards(folder, texts, count=16):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(np.array_split(np.array(texts, object), count)):
        with gzip.open(folder / f"part-{number:02d}.jsonl.gz", "wt", compresslevel=3) as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in part)


@once
def token_lines(bench, path, folder):
    """What the peers train on: text that is tokenized already."""
    lines = (re.findall(r"[^\W_]+", line) for record in records(folder) for line in record["text"].lower().split("\n"))
    with open(path, "w") as file:
        file.writelines(" ".join(tokens) + "\n" for tokens in lines if tokens)


@once
def small(bench, path):
    _write_shards(path, [record["text"] for record in records(wiki(bench))][::20], 4)


@once
def wiki_in_shards(bench, path, count):
    _write_shards(path, [record["text"] for record in records(wiki(bench))], count)


@once
def wiki_by_title(bench, path):
    _write_shards(path, [record["text"] for record in sorted(records(wiki(bench)), key=lambda record: record["title"])])


@once
def brown_and_reuters(bench, path):
    corpora = bench.nltk_data / "corpora"
    brown = [re.sub(r"/\S+", "", file.read_text()) for file in sorted((corpora / "brown").glob("c[a-r][0-9]*"))]
    reuters = [file.read_text("latin-1").replace("\n  ", " ") for file in sorted((corpora / "reuters").glob("t*/*"))]
    _write_shards(path, brown + reuters)


@once
def gcide(bench, path):
    text = gzip.decompress(bench.gcide.read_bytes()).decode("latin-1")
    _write_shards(path, [" ".join(entry.split()) for entry in text.split("\n\n")])


REAL = {"wiki": wiki, "small": small, "Brown, Reuters": brown_and_reuters, "GCIDE": gcide}


def on(*names):
    """Makes a suite of rows(bench, corpus), which it runs on those of the named corpora that --corpus allows."""

    def suite_of(rows):
        @functools.wraps(rows)
        def suite(bench):
            for name in names:
                if not bench.corpus or name in bench.corpus:
                    yield from ({"Corpus": name} | row for row in rows(bench, REAL[name](bench)))

        return suite

    return suite_of


def _generated_lines(lines, seed):
    """Zipf's law with a steeper endless tail, so that the vocabulary keeps growing. Each line favours one group."""
    random, knee, slope = np.random.default_rng(seed), 8000, 0.38
    place = random.random((lines, LINE_TOKENS)) * (np.log(knee) + 1 / slope)
    tail = knee * np.maximum(1 - slope * (place - np.log(knee)), 1e-4) ** (-1 / slope)
    ranks = np.where(place < np.log(knee), np.exp(place), tail).astype(np.int64)
    is_grouped = (ranks >= GROUPED_RANKS[0]) & (ranks < GROUPED_RANKS[1]) & (random.random(ranks.shape) < 0.15)
    ranks = np.where(is_grouped, ranks - ranks % GROUPS + random.integers(GROUPS, size=(lines, 1)), ranks)
    offsets = np.arange(lines + 1, dtype=np.int32) * LINE_TOKENS
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(ranks.ravel()).cast(pa.string())), " ")
    return pc.binary_join(pa.ListArray.from_arrays([0, lines], joined), "\n")[0].as_buffer()


@once
def generated(bench, path, tokens, count):
    path.mkdir(exist_ok=True)

    def write(number):
        with open(path / f"part-{number:05d}.txt", "wb") as file:
            lines = tokens // count // LINE_TOKENS
            for start in range(0, lines, 20_000):
                file.write(_generated_lines(min(20_000, lines - start), [number, start]))
                file.write(b"\n")

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(count)))


@once
def recut(bench, path, folder, count):
    """The same lines in another number of files."""
    path.mkdir(exist_ok=True)
    lines = [line for file in sorted(folder.iterdir()) for line in file.read_bytes().splitlines(keepends=True)]
    for number in range(count):
        part = lines[len(lines) * number // count : len(lines) * (number + 1) // count]
        (path / f"part-{number:05d}.txt").write_bytes(b"".join(part))
