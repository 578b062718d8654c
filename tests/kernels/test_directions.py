import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose

from streamrobust._kernels.directions import first_directions, project_on_mean, shorten


def test_only_rows_beyond_the_radius_are_shortened():
    white = np.random.default_rng(0).standard_normal((50, 9))
    white[0] *= 1e100
    short, products = np.empty((50, 9), np.float32), np.empty(50)
    shorten(white, 9.0, short, products)
    assert_allclose(short, twins.shortened(white, 9.0), rtol=1e-6)
    assert_allclose(products, (twins.shortened(white, 9.0) * white).sum(1))


@pytest.mark.parametrize("d", [1, 5, 37])
def test_each_member_is_projected_on_the_sum_of_the_others(d):
    rng = np.random.default_rng(d)
    white, weights, group = rng.standard_normal((50, d)), rng.random(50), rng.random(50) < 0.3
    short = (white / 2).astype(np.float32)
    leverages = weights * (short * white).sum(1)
    axis, values = np.zeros(d), np.empty(50)
    length = project_on_mean(white, short, weights, leverages, group, axis, values)
    assert_allclose(length * axis, weights[group] @ short[group])
    assert np.linalg.norm(axis) == pytest.approx(1)
    others = group & ~np.eye(50, dtype=bool)
    assert_allclose(values, (others * weights @ short * white).sum(1) / length)


def test_a_direction_is_marked_unless_it_is_zero_or_like_an_earlier_one():
    vectors = np.random.default_rng(0).standard_normal((40, 3)).astype(np.float32)
    vectors[7] = 0
    norms = np.linalg.norm(vectors, axis=1)
    units = vectors / np.maximum(norms, 1e-9)[:, None]
    lengths, firsts = np.empty(40, np.float32), np.empty(40, bool)
    first_directions(vectors, 0.9, lengths, firsts)
    assert_allclose(lengths, norms, rtol=1e-6)
    assert_allclose(vectors, units, rtol=1e-6)
    assert firsts.tolist() == [k != 7 and not (units[:k] @ units[k] > 0.9).any() for k in range(40)]
