import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.kernels.glove_tile import STEP_SHARE, draw_empty_cells, train_tile
from spark_embed.kernels.simd import aligned_rows
from spark_embed.kernels.tile_cells import deal_cells

cells = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 50)), min_size=1, max_size=12)


def tile(cells):
    words, contexts, counts = map(np.array, zip(*cells, strict=True))
    return deal_cells(words.astype(np.int32), contexts.astype(np.int32), np.log(counts, dtype=np.float32), 0, 0)[0]


def test_drawn_cells_are_empty_and_pair_the_tiles_words_and_contexts():
    pairs = np.random.default_rng(0).permutation([(word, 65_535 - other) for word in range(30) for other in range(30)])
    filled, empty = pairs[:450], set(map(tuple, pairs[450:]))
    drawn = np.concatenate(
        [draw_empty_cells(tile([(*pair, 2) for pair in filled]), -4.0, 1, visit) for visit in range(30)]
    )
    found = set(map(tuple, drawn.view(np.uint16).reshape(-1, 4)[:, :2]))
    assert found <= empty
    assert len(found) > 0.8 * len(empty)
    assert set(drawn.view(np.float32)[1::2]) == {-4}


@given(cells, st.sampled_from([1, 16, 100]), st.sampled_from([0.0, 0.1]), st.sampled_from([1.0, 0.3]), st.booleans())
def test_a_tile_equals_the_reference(cells, dim, decay, most_weight, is_ceiling):
    random, rate, x_max, alpha = np.random.default_rng(0), 0.05, 10, 0.75
    vectors, extras = [aligned_rows(5, dim), aligned_rows(5, dim)], random.random((2, 5, 2), np.float32)
    for side in vectors:
        side[:, :dim] = random.normal(0, 0.2, (5, dim))
    (words, contexts), expected, cost = np.array(vectors, float), extras.astype(float), 0
    for word, context, x in cells:
        own = expected[0, word], expected[1, context]
        weight = most_weight * min(1, (x / x_max) ** alpha)
        residual = words[word] @ contexts[context] + own[0][0] + own[1][0] - math.log(x)
        if is_ceiling and residual <= 0:
            continue
        cost += weight * residual**2 / 2
        pair = words[word].copy(), contexts[context].copy()
        for row, before, other, extra in zip((words[word], contexts[context]), pair, pair[::-1], own, strict=True):
            step = rate * weight / math.sqrt(1 + STEP_SHARE * extra[1])
            row -= step * (residual * other + decay * before)
            extra += -step * residual, (weight * residual) ** 2
    rows = vectors[0], extras[0], vectors[1], extras[1]
    found = train_tile(tile(cells), *rows, dim, rate, math.log(x_max), alpha, decay, most_weight, is_ceiling)
    assert found == pytest.approx(cost, rel=1e-3, abs=1e-6)
    np.testing.assert_allclose(vectors, [words, contexts], atol=1e-4)
    np.testing.assert_allclose(extras, expected, rtol=1e-3, atol=1e-4)
