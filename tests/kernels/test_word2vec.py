import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.kernels import hot_rows, negative_sampling
from spark_embed.kernels.extra_rows import full_gains
from spark_embed.kernels.id_sets import IdSet, members, numbers_in
from spark_embed.kernels.random import alias_table
from spark_embed.kernels.simd import aligned_rows
from spark_embed.train.word2vec.working_set import keep_probabilities, noise_weights

NOTHING = np.empty(0, np.float32)
WORDS = 9
NGRAMS = [sorted(2 * WORDS + (word + n * n) % 4 for n in range(word % 4)) for word in range(WORDS)]


def objective(dim, window, negatives, noise, pooled=False, keep=(1.0,), ngrams=None, two_sided=True):
    starts = np.cumsum([0, *map(len, ngrams)]) if ngrams else np.empty(0, np.int64)
    rows = np.array([row for own in ngrams or () for row in own], np.int32)
    keep = (np.array(keep) * (2**32 - 1)).astype(np.uint32)
    tables = keep, alias_table(noise), starts, rows, NOTHING, NOTHING
    return negative_sampling.Objective(dim, window, negatives, pooled, two_sided, *tables)


def train(model, tokens, task, rate, seed=1, slopes=NOTHING, hot=hot_rows.NO_HOT_ROWS):
    return negative_sampling.train(model, np.array(tokens, np.int32), task, rate, rate, seed, slopes, hot)


def random_model(rows, dim, seed):
    model = aligned_rows(rows, dim)
    model[:, :dim] = np.random.default_rng(seed).normal(0, dim**-0.25, (rows, dim))
    return model


def slow_gradient(model, line, input_rows, noise_word, negatives, pooled, two_sided):
    """The loss of a line at window 1, and the direction in which one pass should move each row."""
    gradient, loss = np.zeros(model.shape), 0.0
    for at, centre in enumerate(line):
        neighbours = [line[other] for other in (at - 1, at + 1)[: 1 + two_sided] if 0 <= other < len(line)]
        for group in [neighbours] if pooled and neighbours else [[word] for word in neighbours]:
            hidden = np.mean([model[input_rows(word)].mean(axis=0, dtype=float) for word in group], axis=0)
            for output, label in [(centre, 1), *[(noise_word, 0)] * negatives * (noise_word != centre)]:
                chance = 1 / (1 + np.exp(-hidden @ model[output]))
                loss -= np.log(chance if label else 1 - chance)
                gradient[output] += (label - chance) * hidden
                for row in (row for word in group for row in set(input_rows(word))):
                    gradient[row] += (label - chance) * model[output]  # undivided, as in word2vec and fastText
    return loss, gradient


@given(
    line=st.lists(st.integers(0, WORDS - 1), min_size=2, max_size=6),
    dim=st.sampled_from([1, 7, 16, 100, 301]),
    negatives=st.sampled_from([1, 5, 6, 15]),
    pooled=st.booleans(),
    has_ngrams=st.booleans(),
    two_sided=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_pass_follows_the_gradient(line, dim, negatives, pooled, has_ngrams, two_sided, seed):
    # All noise is word 0, so that negatives repeat and sometimes equal the centre.
    ngrams = NGRAMS if has_ngrams else None
    task = objective(dim, 1, negatives, np.eye(WORDS)[0], pooled, ngrams=ngrams, two_sided=two_sided)
    model, rate = random_model(2 * WORDS + 4, dim, seed), 1e-3 / negatives / dim**0.5
    before = model.copy()
    expected_loss, gradient = slow_gradient(
        before, line, lambda word: [WORDS + word, *(ngrams[word] if ngrams else [])], 0, negatives, pooled, two_sided
    )
    loss, predictions = train(model, line, task, rate, seed)
    assert predictions == (len(line) - (not two_sided) if pooled else (1 + two_sided) * (len(line) - 1))
    assert loss == pytest.approx(expected_loss, rel=3e-3, abs=0.01)
    np.testing.assert_allclose(model - before, rate * gradient, atol=5e-3 * rate * np.abs(gradient).max() + 3e-6)
    assert not model[:, dim:].any()


def test_steps_are_exact_at_a_large_rate():
    """The two steps of a two-word line share only the noise word, so they can be followed one by one."""
    model, rate = random_model(2 * WORDS, 100, 0), 0.3
    expected = model.astype(float)
    for centre, context in ((1, 2), (2, 1)):
        hidden, outputs = expected[WORDS + context].copy(), [centre, 0, 0, 0, 0, 0]
        errors = rate * (np.eye(6)[0] - 1 / (1 + np.exp(-expected[outputs] @ hidden)))
        expected[WORDS + context] += errors @ expected[outputs]
        np.add.at(expected, outputs, np.outer(errors, hidden))
    train(model, [1, 2], objective(100, 1, 5, np.eye(WORDS)[0]), rate)
    np.testing.assert_allclose(model, expected, atol=1e-5)


@given(
    rows=st.sets(st.integers(0, 2 * WORDS + 3), min_size=1).map(sorted),
    dim=st.sampled_from([1, 16, 100]),
    pooled=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_hot_row_gains_exactly_its_part_of_what_a_shared_one_would(rows, dim, pooled, seed):
    task, random = objective(dim, 2, 5, np.ones(WORDS), pooled, ngrams=NGRAMS), np.random.default_rng(seed)
    before, shared, copied = (random_model(2 * WORDS + 4, dim, seed) for _ in range(3))
    tokens, weights = random.integers(-1, WORDS, 60), random.random(len(rows), np.float32)
    places = np.array([rows.index(row) if row in rows else -1 for row in range(len(before))], np.int16)
    hot = hot_rows.HotRows(np.array(rows, np.int32), places, weights)
    assert train(copied, tokens, task, 0.05, hot=hot) == train(shared, tokens, task, 0.05)
    shared[rows] = before[rows] + weights[:, None] * (shared - before)[rows]
    np.testing.assert_allclose(copied, shared, atol=1e-6)


@given(threads=st.integers(1, 64), piece=st.integers(1, 300), run=st.integers(1, 10**7), seed=st.integers(0, 99))
def test_a_row_is_hot_if_a_piece_and_a_thread_both_use_it_often(threads, piece, run, seed):
    random, model = np.random.default_rng(seed), aligned_rows(2 * WORDS + 4, 4)
    sample, paces = random.integers(-1, WORDS, 200, np.int32), random.random(len(model), np.float32)
    task = objective(4, 1, 1, np.ones(WORDS), keep=(0.1, 0.5, 1), ngrams=NGRAMS)._replace(paces=paces)
    per_token = np.zeros(len(model))
    for word in sample[sample >= 0]:
        for row in (word, WORDS + word, *NGRAMS[word]):
            per_token[row] += (0.1, 0.5, 1)[min(word, 2)] * paces[row] / len(sample)
    is_hot = (per_token * piece >= hot_rows.FEWEST_IN_PIECE) & (per_token * run / threads >= hot_rows.FEWEST_IN_RUN)
    hot = hot_rows.hot_rows(model, task, sample, threads, piece, run)
    assert hot.rows.tolist() == np.flatnonzero(is_hot).tolist() == np.flatnonzero(hot.places >= 0).tolist()
    assert hot.places[hot.rows].tolist() == list(range(len(hot.rows)))
    assert hot.weights * threads == pytest.approx(1)


def test_only_the_hottest_rows_are_copied_if_there_is_no_room_for_all(monkeypatch):
    model, sample = aligned_rows(2 * WORDS, 4), np.repeat(np.arange(WORDS, dtype=np.int32), np.arange(WORDS) + 1)
    monkeypatch.setattr(hot_rows, "MOST_BYTES", 4 * model.strides[0])
    hot = hot_rows.hot_rows(model, objective(4, 1, 1, np.ones(WORDS)), sample, 2, 10**6, 10**9)
    assert hot.rows.tolist() == [7, 8, WORDS + 7, WORDS + 8]


def slopes_per_row(tokens, task):
    slopes = np.zeros(2 * WORDS, np.float32)
    model = aligned_rows(2 * WORDS, task.dim)
    return train(model, tokens, task, 0.0, 3, slopes)[1], slopes


@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
def test_the_noise_of_all_shares_follows_the_counts(exponent):
    in_shares = np.random.default_rng(0).poisson([900, 40, 0.3], (20, 3))
    counts = in_shares.sum(axis=0)
    assert sum(noise_weights(each, counts, exponent) for each in in_shares) == pytest.approx(counts**exponent)


def test_noise_is_drawn_by_its_weights():
    noise = np.array([0, 0, 0.5, 0.3, 0.12, 0.07, 0.01, 0, 0])
    drawn = slopes_per_row([0, 1, -1] * 80_000, objective(4, 1, 5, noise))[1][2:WORDS]
    assert drawn / drawn.sum() == pytest.approx(noise[2:], abs=0.003)


def test_subsampling():
    fractions = np.array([0.0026, 0.00746, 1 - 0.0026 - 0.00746])
    assert keep_probabilities(fractions, 0.001, 1, 5000) == pytest.approx([1, 0.5, 0.033], abs=0.002)
    kept = slopes_per_row([0, 1, 2, 3] * 20_000, objective(4, 1, 1, np.ones(WORDS), keep=(0.1, 0.5, 1)))[1][WORDS:]
    assert kept[:4] / kept[3] == pytest.approx([0.1, 0.5, 1, 1], abs=0.01)


def test_the_radius_is_uniform_and_stops_at_line_ends():
    task = objective(4, 5, 1, np.ones(WORDS))
    assert slopes_per_row([1] * 50_000, task)[0] / 50_000 == pytest.approx(6, rel=0.01)
    assert slopes_per_row([1, 2, -1, 3, -3] * 100, task)[0] == 200


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", "+sse2"])
def test_narrower_vector_units(features):
    from llvmlite.binding import get_host_cpu_features

    if not all(get_host_cpu_features().get(name[1:]) for name in features.split(",")):
        pytest.skip(f"this CPU lacks {features}")
    tests = [__file__, os.path.join(os.path.dirname(__file__), "test_glove.py")]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            *tests,
            "-k",
            "gradient or exact or reference",
        ],
        env=os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_a_loss_past_2_to_the_27_is_still_summed_exactly():
    task, tokens = objective(1, 20, 5, np.eye(WORDS)[0]), np.ones(1_700_000, np.int32)
    loss, predictions = train(aligned_rows(2 * WORDS, 1), tokens, task, 0.0)
    assert loss > 2**27
    assert loss / predictions == pytest.approx(6 * np.log(2), rel=1e-6)


def test_subsampling_takes_counts_past_32_bits():
    counts = np.array([3, 1, 1]) * 10**9
    assert keep_probabilities(counts, 1e-3, 5 * 10**9, 5000) == pytest.approx(
        keep_probabilities(counts // 10**9, 1e-3, 5, 5000)
    )


def test_slopes_bound_those_of_a_trained_model():
    """On words without meaning, every score ends at σ = 1 / (1 + negatives), where the bound is exact."""
    tokens, task = np.random.default_rng(0).integers(WORDS, size=30_000), objective(4, 2, 5, np.ones(WORDS))
    predictions, slopes = slopes_per_row(tokens, task)
    exact = predictions * 6 * (1 / 6) * (5 / 6)
    assert [slopes[:WORDS].sum(), slopes[WORDS:].sum()] == pytest.approx([exact, exact], rel=0.03)


@given(st.lists(st.lists(st.integers(0, 3), max_size=40).map(sorted), min_size=2, max_size=2), st.integers(0, 99))
def test_a_word_moves_as_far_as_without_extra_rows(extras, seed):
    """However often it lists a row, and whatever their paces."""
    ngrams = [[2 * WORDS + 4 * word + row for row in own] for word, own in enumerate(extras)] + [[]] * (WORDS - 2)
    task, paces = objective(8, 1, 1, np.eye(WORDS)[5], ngrams=ngrams), np.ones(2 * WORDS + 8, np.float32)
    paces[2 * WORDS :] = np.random.default_rng(seed).random(8)
    task = task._replace(paces=paces, gains=full_gains(task.extra_starts, task.extra_rows, paces))
    plain, pooling = random_model(2 * WORDS + 8, 8, seed), random_model(2 * WORDS + 8, 8, seed)
    plain[WORDS:] = pooling[WORDS:] = 0
    for model, each in ((plain, objective(8, 1, 1, np.eye(WORDS)[5])), (pooling, task)):
        train(model, [0, 1], each, 0.1)
    means = [pooling[[WORDS + word, *ngrams[word]]].mean(axis=0) for word in (0, 1)]
    np.testing.assert_allclose(means, plain[WORDS : WORDS + 2], atol=1e-6)


@given(st.lists(st.integers(-3, 300)))
def test_a_set_numbers_its_members(ids):
    chosen, expected = IdSet.of(np.array(ids, np.int32), 301), sorted({each for each in ids if each >= 0})
    assert members(chosen).tolist() == expected
    numbers = numbers_in(chosen, np.array(ids, np.int32))
    assert numbers.tolist() == [each if each < 0 else expected.index(each) for each in ids]
