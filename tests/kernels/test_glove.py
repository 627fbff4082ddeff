import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.kernels.glove_tile import STEP_SHARE, deal_cells, train_tile
from spark_embed.kernels.simd import aligned_rows

cells = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 50)), min_size=1, max_size=12)


@given(cells, st.sampled_from([1, 16, 100]), st.sampled_from([0, 0.1]))
def test_a_tile_equals_the_reference(cells, dim, decay):
    random, rate, x_max, alpha = np.random.default_rng(0), 0.05, 10, 0.75
    vectors, extras = [aligned_rows(5, dim), aligned_rows(5, dim)], random.random((2, 5, 2), np.float32)
    for side in vectors:
        side[:, :dim] = random.normal(0, 0.2, (5, dim))
    (words, contexts), expected, cost = np.array(vectors, float), extras.astype(float), 0
    for word, context, x in cells:
        own = expected[0, word], expected[1, context]
        weight = min(1, (x / x_max) ** alpha)
        residual = words[word] @ contexts[context] + own[0][0] + own[1][0] - math.log(x)
        cost += weight * residual**2 / 2
        pair = words[word].copy(), contexts[context].copy()
        for row, before, other, extra in zip((words[word], contexts[context]), pair, pair[::-1], own, strict=True):
            step = rate * weight / math.sqrt(1 + STEP_SHARE * extra[1])
            row -= step * (residual * other + decay * before)
            extra += -step * residual, (weight * residual) ** 2
    word_ids, context_ids, counts = map(np.array, zip(*cells, strict=True))
    packed, _ = deal_cells(word_ids.astype(np.int32), context_ids.astype(np.int32), np.log(counts, dtype=np.float32), 0)
    found = train_tile(
        packed, vectors[0], extras[0], vectors[1], extras[1], dim, rate, math.log(x_max), alpha, decay * 1.0
    )
    assert found == pytest.approx(cost, rel=1e-3, abs=1e-6)
    np.testing.assert_allclose(vectors, [words, contexts], atol=1e-4)
    np.testing.assert_allclose(extras, expected, rtol=1e-3, atol=1e-4)
