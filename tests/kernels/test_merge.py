import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.kernels.deltas import add_deltas, deltas_of, fill_rows, halved_rows
from spark_embed.kernels.simd import aligned_rows
from spark_embed.train.word2vec.layout import Extras
from spark_embed.train.word2vec.merge import Curvature, weighted
from spark_embed.train.word2vec.schedule import plan_rounds, rounds_per_epoch
from spark_embed.train.word2vec.sharing import own_parts


@given(st.integers(0, 99), st.integers(2, 4096), st.sampled_from([1e-6, 0.1, 3, 100, 1e9]))
def test_the_weights_equal_the_formula(seed, workers, rate_sum):
    random = np.random.default_rng(seed)
    samples, sums = random.normal(size=(50, 6)) * np.logspace(-2, 1, 6), random.normal(size=(1, 6)).astype(np.float32)
    strengths, directions = np.linalg.eigh(samples.T @ samples / 50)
    depth = rate_sum * strengths / workers
    expected = np.expm1(-workers * depth) / (workers * np.expm1(-depth))
    merged = weighted(sums, np.float32([rate_sum]), np.float32([workers]), Curvature.of(samples))
    assert merged @ directions == pytest.approx(sums @ directions * expected, rel=0.025, abs=1e-5)


@given(st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=8))
def test_a_word_owns_its_row_and_an_equal_part_of_each_shared_one(held):
    holders = np.array([sum(row in rows for rows in held) for row in range(10)], np.int32)
    extras = Extras(np.cumsum([0, *map(len, held)]), np.array([row for rows in held for row in sorted(rows)], np.int32))
    expected = [np.mean([1, *(1 / holders[row] for row in rows)]) for rows in held]
    assert own_parts(extras, holders) == pytest.approx(expected, rel=1e-5)


def test_rows_and_deltas_travel_in_half_precision():
    random, places, rows = np.random.default_rng(0), np.array([1, 4, 5]), np.array([2, 0, 1])
    block, model = random.normal(size=(7, 5)).astype(np.float32), aligned_rows(3, 5)
    halves = halved_rows(block, places)
    fill_rows(model, rows, halves)
    np.testing.assert_allclose(model[rows, :5], block[places], rtol=2**-8)
    moves = 1e-3 * random.normal(size=(3, 5)) * [[1], [0], [1]]  # less than half precision can tell in a row
    model[rows, :5] += moves
    sums, (slopes, shares) = np.zeros((7, 5), np.float32), np.zeros((2, 7), np.float32)
    for _ in range(2):
        add_deltas(places, np.float32([2, 0, 4]), deltas_of(model, rows, halves), sums, slopes, shares)
    np.testing.assert_allclose(sums[places], 2 * moves, rtol=2**-8, atol=3e-7)
    assert (slopes.tolist(), shares.tolist()) == ([0, 4, 0, 0, 0, 8, 0], [0, 2, 0, 0, 0, 2, 0])


@given(
    st.integers(3, 5 * 10**9),
    st.integers(1, 20),
    st.integers(1, 500),
    st.floats(0.01, 50),
    st.floats(0.001, 2) | st.none(),
    st.booleans(),
)
def test_rounds_cover_all_epochs_once_within_the_limits(size, epochs, workers, most, longest, is_young):
    most, longest = math.ceil(most * size), math.ceil(longest * size) if longest else math.inf
    rounds = plan_rounds(size, epochs, workers, most, longest, is_young)
    assert [0, *(each.stop for each in rounds)] == [*(each.start for each in rounds), size * epochs]
    assert rounds[0].shares == 1 or not is_young
    for each in rounds:
        assert 1 <= each.shares <= each.stop - each.start
        assert (each.stop - each.start) / each.shares <= longest
        assert (each.stop - each.start) / min(each.shares, workers) <= most


@pytest.mark.parametrize("workers", [2, 16, 17, 128, 1000])
def test_rounds_per_epoch_do_not_depend_on_the_corpus(workers):
    def in_last_epoch(size):
        return sum(each.start >= 4 * size for each in plan_rounds(size, 5, workers, 10**12, math.inf))

    assert {in_last_epoch(10**power) for power in range(6, 12)} == {rounds_per_epoch(workers)}
    assert rounds_per_epoch(workers + 1) - rounds_per_epoch(workers) in (0, 1)
