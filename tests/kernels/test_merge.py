import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.kernels.deltas import add_changes, fill_block, halved, take_changes
from spark_embed.kernels.simd import aligned_rows
from spark_embed.train.word2vec.merge import Curvature, weighted
from spark_embed.train.word2vec.schedule import round_ends


@given(st.integers(0, 99), st.integers(2, 4096), st.sampled_from([1e-6, 0.1, 3, 100, 1e9]))
def test_the_weights_equal_the_formula(seed, workers, rate_sum):
    random = np.random.default_rng(seed)
    samples, sums = random.normal(size=(50, 6)) * np.logspace(-2, 1, 6), random.normal(size=(1, 6)).astype(np.float32)
    strengths, directions = np.linalg.eigh(samples.T @ samples / 50)
    depth = rate_sum * strengths / workers
    expected = np.expm1(-workers * depth) / (workers * np.expm1(-depth))
    merged = weighted(sums, np.float32([rate_sum]), np.float32([workers]), Curvature.of(samples))
    assert merged @ directions == pytest.approx(sums @ directions * expected, rel=0.025, abs=1e-5)


def test_changes_travel_and_the_model_is_put_back():
    random = np.random.default_rng(0)
    base, model, updates = random.normal(size=(7, 5)).astype(np.float32), aligned_rows(7, 5), np.zeros(7, np.float32)
    halves = halved(base.ravel()).reshape(7, 5)
    fill_block(model, halves, 0, 1)
    np.testing.assert_allclose(model[:, :5], base, rtol=2**-8)
    base, change = model[:, :5].copy(), np.zeros((7, 5), np.float32)
    change[[1, 4, 5]], updates[[1, 4, 5]] = random.normal(size=(3, 5)), (2, 3, 4)
    model[:, :5] = base + change
    sums, (scores, workers) = np.zeros((3, 5), np.float32), np.zeros((2, 3), np.float32)
    places, counted, changes = take_changes(model, halves[1::2].copy(), 1, 2, updates)
    for _ in range(2):
        add_changes(places, counted, changes.ravel(), sums, scores, workers)
    np.testing.assert_allclose(sums, 2 * change[1::2], rtol=2**-8)
    assert (scores.tolist(), workers.tolist(), updates.tolist()) == ([4, 0, 8], [2, 0, 2], [0, 0, 0, 0, 3, 0, 0])
    assert np.array_equal(model[1::2, :5], base[1::2])


@given(st.integers(3, 5 * 10**9), st.integers(1, 20), st.integers(1, 500), st.integers(10, 10**9))
def test_rounds_cover_all_epochs_once(size, epochs, workers, model_values):
    ends = round_ends(size, epochs, workers, 1, model_values, None)
    assert ends[-1] == size * epochs
    assert (np.diff([0, *ends]) > 0).all()
