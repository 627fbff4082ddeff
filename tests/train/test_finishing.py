import numpy as np
import pytest

from spark_embed.train.finishing import Finish, unit_length


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    return (3 + random.normal(size=(200, 5)) * [9, 4, 2, 1, 1] @ np.linalg.qr(random.normal(size=(5, 5)))[0]).astype(
        np.float32
    )


@pytest.mark.parametrize("exponent", [0, 0.25, 0.5])
def test_evening_centres_and_takes_a_power_of_each_variance(rows, exponent):
    finished = Finish.evening(rows, exponent)(rows)
    before, after = (np.linalg.eigvalsh(np.cov(each.T)) for each in (rows, finished))
    expected = before ** (1 - 2 * exponent)
    assert finished.mean(axis=0) == pytest.approx(0, abs=1e-3)
    assert after == pytest.approx(expected * before.sum() / expected.sum(), rel=1e-3)


def test_lining_up_undoes_a_rotation(rows):
    finish = Finish.evening(rows, 0.25)
    earlier = finish(rows) @ np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5)))[0]
    np.testing.assert_allclose(finish.lined_up(rows, unit_length(earlier))(rows), earlier, atol=1e-2)


def test_a_single_word_keeps_its_vector(rows):
    assert np.array_equal(Finish.evening(rows[:1], 0.25)(rows[:1]), rows[:1])
