"""Word2vec models that are larger than a worker's memory, and the merge of many shares."""

import tracemalloc

import numpy as np
import pytest

from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.store.arrays import read_parts
from spark_embed.train.word2vec import layout, merge, sharing, training, worker
from tests.corpora import matrix, rows, write_shards
from tests.train.baskets import basket_lines, group_purity

word2vec = pytest.mark.parametrize("method", ["sgns", "cbow", "fasttext"])
MEGABYTE = 1 << 20


@pytest.fixture
def baskets(tmp_path):
    lines, groups = basket_lines(8000, 400)
    return write_shards(tmp_path / "baskets", lines), groups


@pytest.fixture
def peaks(monkeypatch):
    """The most that was allocated while each share was trained, with the rows that were mapped for it."""
    found, train_share = [], worker.RoundWork.train_share

    def watched(work, number):
        mapped = sum(next(read_parts(merge.handout_of(url), [number]))["halves"].nbytes for url in work.model.blocks)
        tracemalloc.start()
        result = train_share(work, number)
        found.append(tracemalloc.get_traced_memory()[1] + mapped)
        tracemalloc.stop()
        return result

    monkeypatch.setattr(worker.RoundWork, "train_share", watched)
    monkeypatch.setattr(worker, "SAMPLES", 128)  # samples do not grow with the model
    monkeypatch.setattr(sharing, "PAIRS", 128)
    return found


@pytest.mark.parametrize("method", ["sgns", "fasttext"])
def test_a_model_larger_than_the_limit_trains_and_refreshes(run, store, baskets, monkeypatch, engine, method):
    corpus, groups = baskets
    engine.task_bytes = 0
    monkeypatch.setattr(layout, "WORDS_PER_RANGE", 1024)
    run(corpus, method=method, dim=64, worker_memory=3 if method == "fasttext" else 1, max_ngram=4)
    model, before = Store(store).vectors(method).training.matrix, WordVectors.of(store)
    assert 4 * model.rows * model.width > 1.9 * MEGABYTE
    assert group_purity(store, groups) > 0.9

    run(write_shards(corpus, basket_lines(800, 400)[0], first=1), worker_memory=3)
    assert Store(store).vectors(method).training.warm
    after = WordVectors.of(store)
    moved = after.unit_rows(after.ids(before.words)) * before.unit_rows(np.arange(len(before)))
    assert np.quantile(moved.sum(axis=1), 0.05) > 0.8


@pytest.mark.parametrize("method", ["sgns", "fasttext"])
def test_a_worker_holds_no_more_than_the_limit(run, tmp_path, peaks, method):
    corpus = write_shards(tmp_path / "corpus", basket_lines(2000, 800)[0])
    run(corpus, tmp_path / "compiled", method=method, dim=1, min_count=1, epochs=1, workers=2)
    peaks.clear()
    run(corpus, method=method, dim=384, min_count=1, epochs=1, worker_memory=16, merge="mean", max_ngram=4)
    # The first share of a round also decomposes two matrices of 384 x 384.
    assert 6 * MEGABYTE < np.median(peaks) < 16 * MEGABYTE


def test_new_text_that_is_unlike_the_corpus_stays_within_the_limit(run, store, tmp_path, monkeypatch):
    corpus = write_shards(tmp_path / "corpus", basket_lines(20_000, 2)[0])
    run(corpus, dim=64, min_count=1, epochs=1)
    sizes, aligned_rows = [], worker.aligned_rows
    monkeypatch.setattr(worker, "aligned_rows", lambda *shape: sizes.append(shape[0]) or aligned_rows(*shape))
    run(write_shards(corpus, basket_lines(1000, 2000, "new{}")[0], first=1), worker_memory=1)
    assert Store(store).vectors("sgns").training.warm
    assert max(sizes) * 6 * 64 <= MEGABYTE


def test_a_share_moves_only_the_rows_of_its_words(run, baskets, monkeypatch):
    moved, train_share = [], worker.RoundWork.train_share

    def watched(work, number):
        result, share = train_share(work, number), work.round.in_text(work.packed.size)[number]
        tokens = work.packed.read(work.data, *share)
        handed = [part for url in work.model.blocks for part in read_parts(merge.handout_of(url), [number])]
        size = sum(each.nbytes for part in [*handed, *read_parts(result.deltas)] for each in part.values())
        moved.append(size / (2 * len(np.unique(tokens[tokens >= 0])) * 4 * 64))
        return result

    monkeypatch.setattr(worker.RoundWork, "train_share", watched)
    run(baskets[0], dim=64, workers=16, epochs=1)
    assert len(moved) > 48
    assert 1 < min(moved) <= max(moved) < 1.1


def test_the_cores_of_a_task_do_not_change_the_bits(run, baskets, tmp_path):
    for cores in (1, 3):
        run(baskets[0], tmp_path / str(cores), workers=4, epochs=1, spark=InProcessEngine(cores))
    assert matrix(tmp_path / "1").tobytes() == matrix(tmp_path / "3").tobytes()


def test_the_limit_is_what_the_machine_has(run, store, baskets, monkeypatch):
    monkeypatch.setattr("spark_embed.engine.executors._memory", lambda: (272 * MEGABYTE, 0, 0))
    run(baskets[0], dim=400, epochs=1, merge="mean")
    assert Store(store).vectors("sgns").training.rounds > 1
    with pytest.raises(SparkEmbedError, match="raise --worker-memory"):
        run(baskets[0], dim=2048, worker_memory=1)
    monkeypatch.setattr("spark_embed.engine.executors._memory", lambda: (260 * MEGABYTE, 0, 0))
    with pytest.raises(SparkEmbedError, match="more free memory"):
        run(baskets[0], dim=8)


def test_a_small_job_leaves_most_executors_alone(run, store, baskets, monkeypatch):
    monkeypatch.setattr(InProcessEngine, "executors", 1000)
    run(baskets[0], epochs=1)
    assert Store(store).vectors("sgns").training.workers == 1
    monkeypatch.setattr(training, "USEFUL_SHARE", 5000)
    run(baskets[0], epochs=2)
    assert Store(store).vectors("sgns").training.workers == 3


def noisy_topics(lines):
    """As in real text, a few words are very common, and no score is ever certain."""
    random = np.random.default_rng(0)
    ranks = np.exp(random.random((lines, 20)) * np.log(2000)).astype(int)
    ranks = np.where(
        (ranks >= 40) & (random.random(ranks.shape) < 0.6),
        ranks // 20 * 20 + random.integers(20, size=(lines, 1)),
        ranks,
    )
    return [" ".join(f"w{rank}" for rank in line) for line in ranks], {f"w{rank}": rank % 20 for rank in range(40, 600)}


@word2vec
def test_the_merge_neither_drifts_nor_collapses(run, tmp_path, method):
    lines, groups = noisy_topics(10_000)
    corpus, found = write_shards(tmp_path / "corpus", lines), []
    for workers in (1, 24):
        run(corpus, out := tmp_path / str(workers), method=method, workers=workers, sample=1e-3, dim=32, epochs=4)
        loss = rows(out, f"loss/{method}", "loss")[-1][0]
        found.append((loss, np.median(WordVectors.of(out).norms), group_purity(out, groups)))
    (lone_loss, lone_norm, lone_purity), (loss, norm, purity) = found
    assert loss == pytest.approx(lone_loss, rel=0.03)
    assert norm == pytest.approx(lone_norm, rel=0.3)
    assert purity > lone_purity - 0.03


def test_the_merge_holds_outputs_back_for_inputs_of_shared_rows(run, tmp_path, monkeypatch):
    corpus = write_shards(tmp_path / "corpus", [line.replace("w", "word") for line in noisy_topics(10_000)[0]])

    def inputs_over_outputs(out):
        run(corpus, out, method="fasttext", workers=24, sample=1e-3, dim=32, epochs=3)
        outputs = Store(out).vectors("fasttext").training.matrix.under(str(out)).read(0, 500)
        return np.median(WordVectors.of(out).norms[:500]) / np.median(np.linalg.norm(outputs, axis=1))

    held_back = inputs_over_outputs(tmp_path / "held-back")
    monkeypatch.setattr(worker, "own_parts", lambda extras, _: np.ones(len(extras.starts) - 1))
    assert held_back > 1.1 * inputs_over_outputs(tmp_path / "free")
