from types import SimpleNamespace

import numpy as np
import pytest

from spark_embed.base.settings import Settings
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.steps import matches
from spark_embed.steps.matches import RowSource, write_best_matches


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Gives the recall against a full sort, and what the step printed."""
    monkeypatch.setattr(matches, "EXACT_CANDIDATES", 1000)
    monkeypatch.setattr(matches, "SAMPLED_QUERIES", 300)

    def run(queries, candidates, k=5, **settings):
        notes, parts, skips_own = [], {}, queries is candidates
        job = SimpleNamespace(
            engine=InProcessEngine(2),
            settings=Settings(**settings),
            stage=SimpleNamespace(note=notes.append),
            scratch=lambda purpose: str(tmp_path / purpose),
        )
        sources = (RowSource(*rows.shape, lambda rows=rows: rows.__getitem__) for rows in (queries, candidates))
        write_best_matches(job, *sources, k, lambda number, *part: parts.update({number: part}), skips_own)
        ids, found, scores = map(np.concatenate, zip(*(parts[number] for number in range(len(parts))), strict=True))
        products = queries @ candidates.T
        if skips_own:
            np.fill_diagonal(products, -np.inf)
        assert np.array_equal(ids, np.arange(len(queries))) and not list(tmp_path.iterdir())
        np.testing.assert_allclose(scores, np.take_along_axis(products, found, axis=1), atol=1e-4)
        assert (np.diff(scores) <= 0).all() and np.diff(np.sort(found)).all()
        return np.mean(scores >= np.partition(products, -k)[:, [-k]] - 1e-5), " ".join(notes)

    return run


def grouped_rows(size, dim, seed=0):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(200, dim))[random.integers(200, size=size)] + random.normal(1, 0.4, (size, dim))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(("dim", "index_bytes"), [(32, 1 << 20), (33, 30_000)])
def test_a_large_table_is_approximate_and_says_its_recall(search, monkeypatch, dim, index_bytes):
    monkeypatch.setattr(matches, "INDEX_BYTES", index_bytes)
    rows = grouped_rows(3000, dim)
    recall, note = search(rows, rows)
    assert recall >= 0.95
    assert float(note.split("recall of ")[1][:5]) == pytest.approx(recall, abs=0.02) and "approximate" in note


def test_the_exact_search_stays(search):
    rows, few = grouped_rows(1500, 8), grouped_rows(1000, 8)
    assert search(rows, rows, exact_neighbours=True) == search(few, few) == (1, "")


def test_other_queries_and_rows_of_any_length(search):
    lengths = np.random.default_rng(1).uniform(0.5, 2, (3000, 1)).astype(np.float32)
    assert search(grouped_rows(500, 17, seed=2), grouped_rows(3000, 17) * lengths)[0] >= 0.95


def test_vectors_that_defeat_the_index_are_searched_exactly(search):
    rows = np.random.default_rng(0).standard_normal((1200, 6), np.float32)
    rows[::50] *= 1000  # these take up the codes, and the others all look alike
    recall, note = search(np.abs(rows[:400]) + 1, -np.abs(rows))
    assert recall == 1 and note.startswith("exact search")


def test_zero_and_equal_vectors_still_get_k_neighbours(search):
    rows = grouped_rows(2000, 16)
    rows[:300], rows[300:600] = 0, rows[600]
    assert search(rows, rows)[0] >= 0.95
