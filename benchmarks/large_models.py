"""Word2vec models that are larger than a worker: memory, time beside gensim, and the bytes that a round moves."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import spark_embed
from benchmarks import corpora
from benchmarks.measure import CORES, measure, ours, peer, times
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.store.arrays import read_parts
from spark_embed.train.word2vec.merge import handout_of
from spark_embed.train.word2vec.worker import RoundWork

WORDS = (2_000_000, 20_000_000)  # unless --words gives others
GROUPS, LINE_TOKENS, SHARDS = 100, 24, 16
OFTEN = 20  # groups are looked for among the words seen this often
OPTIONS = {"dim": 64, "min_count": 1, "epochs": 1}


def _lines(words, sweep, seed):
    """A third of the tokens are the words of `sweep`. The rest follow Zipf's law, and mostly keep to a line's group."""
    random = np.random.default_rng(seed)
    sweep = sweep.reshape(-1, LINE_TOKENS // 3)
    ranks = np.exp(random.random((len(sweep), 2 * sweep.shape[1])) * np.log(words)).astype(np.int64)
    is_grouped = (ranks >= GROUPS) & (random.random(ranks.shape) < 0.8)
    ranks = np.where(is_grouped, ranks - ranks % GROUPS + sweep[:, :1] % GROUPS, ranks)
    tokens = pa.array(random.permuted(np.hstack([sweep, ranks]), axis=1).ravel()).cast(pa.string())
    lines = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(tokens) + 1, LINE_TOKENS), tokens), " ")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


@corpora.once
def planted(bench, path, words):
    """Three tokens per word. A word is a number, and its group that number's last two digits."""
    path.mkdir(exist_ok=True)
    by_group = np.arange(words).reshape(-1, GROUPS).T.reshape(-1, LINE_TOKENS // 3)
    sweeps = np.array_split(np.random.default_rng(0).permutation(by_group), SHARDS)

    def write(number):
        (path / f"part-{number:02d}.txt").write_bytes(_lines(words, sweeps[number], number + 1).to_pybytes() + b"\n")

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(SHARDS)))


def groups_found(words, vectors):
    """The fraction of ten nearest neighbours that are in the word's group."""
    groups = np.array(words).astype(np.int64) % GROUPS
    asked = np.arange(GROUPS, len(groups), 1 + len(groups) // 2000)
    return float(np.mean(groups[spark_embed.WordVectors(words, vectors).nearest(asked, 10)[0]] == groups[asked, None]))


def _found_in(store):
    vectors = spark_embed.WordVectors.of(store)
    ids = np.flatnonzero(vectors.counts >= OFTEN)
    return groups_found(vectors.take_words(ids).to_pylist(), vectors.rows(ids))


def _row(words, job, run, found=None, whole=None):
    return {
        "Words": words,
        "Job": job,
        "Whole s": run.seconds,
        "Largest Python process MB": run.largest_python,
        "All processes MB": run.megabytes,
        "Groups found": found,
        "Against ours": times(run.seconds, whole.seconds) if whole else None,
    }


def large_vocabulary(bench):
    """One epoch of skip-gram at dimension 64, with --worker-memory 2048 or as given."""
    for words in bench.words or WORDS:
        corpus, limit = planted(bench, words), {"worker_memory": bench.worker_memory}
        whole = ours("run", [corpus], bench.store, **OPTIONS, **limit)
        yield _row(words, "`run`", whole, _found_in(bench.store))

        added = bench.work / "added.txt"
        added.write_bytes(_lines(words, GROUPS * np.arange(words // 800 * 8), 0).to_pybytes())
        refresh = ours("run", [corpus, added], bench.store, fresh=False, **limit)
        yield _row(words, "a refresh with 1% more text", refresh, _found_in(bench.store))

        shutil.rmtree(out := bench.work / "embedded", ignore_errors=True)
        shard = corpus / "part-00.txt"
        yield _row(words, "`embed` of a shard", measure(["spark-embed", "embed", bench.store, shard, "--out", out]))
        shutil.rmtree(out)
        bench.new_store()

        with open(lines := bench.work / "lines.txt", "wb") as file:
            file.writelines(shard.read_bytes() for shard in sorted(corpus.iterdir()))
        gensim = peer("gensim_once", lines=lines, out=bench.vectors, often=OFTEN, vector_size=OPTIONS["dim"])
        saved = np.load(bench.vectors)
        found = groups_found(saved["words"].tobytes().decode().split("\n"), saved["vectors"])
        yield _row(words, "gensim, without saving its model", gensim, found, whole)
        lines.unlink()


class _Measured(Exception):
    pass


def bytes_moved(bench):
    """By one of 32 workers, in the first round that all take part in. Nothing after that is run."""
    train_share, row = RoundWork.train_share, {}

    def watched(work, number):
        result = train_share(work, number)
        if work.round.shares < 32:
            return result
        tokens = work.packed.read(work.data, *work.round.in_text(work.packed.size)[number])
        held = 2 * len(np.unique(tokens[tokens >= 0])) * 4 * work.model.width
        parts = (part for block in work.model.blocks for part in read_parts(handout_of(block), [number]))
        moved = sum(each.nbytes for part in parts for each in part.values()) + os.path.getsize(result.deltas)
        row.update({"Words": work.words, "Share, tokens": len(tokens), "Working set MB": held / 1e6})
        row.update({"Read and written MB": moved / 1e6, "Of the working set": f"{moved / held:.2f}x"})
        row["Reading the whole model in half precision, MB"] = 2 * work.model.rows * work.model.width / 1e6
        raise _Measured

    for words in bench.words or (672_000, WORDS[-1]):
        with mock.patch.object(RoundWork, "train_share", watched), contextlib.suppress(_Measured):
            options = OPTIONS | {"workers": 32, "worker_memory": bench.worker_memory, "quiet": True}
            spark_embed.run(planted(bench, words), bench.new_store(), spark=InProcessEngine(CORES), **options)
        if row.get("Words", 0) < words:
            raise RuntimeError(f"the text of {words:,} words is too short for 32 workers")
        yield dict(row)
        bench.new_store()
