import numpy as np
import pytest
import twins

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.series import SILENT, STUCK, sensor_states, trailing_means
from streamrobust._kernels.whitening import squared_lengths_of_pairs


def test_runs_are_marked_as_by_the_twin():
    rng = np.random.default_rng(0)
    seen = set()
    for n in 0, 1, 2, 7, 300, 301:
        cells = rng.choice([0.0, 1.0, 2.5, np.nan, np.inf], (n, 4))
        rows = np.column_stack([column.repeat(rng.integers(1, 9, n))[:n] for column in cells.T])
        breaks = rng.random(n) < 0.03
        limits = np.array([[2, 5, 10, np.inf], [7, np.inf, 2, 11]])
        states = sensor_states(as_floats(rows), breaks, limits)
        np.testing.assert_array_equal(states, twins.sensor_states(rows, breaks, limits))
        seen |= set(states.flat)
    assert seen == {0, STUCK, SILENT}


@pytest.mark.parametrize("n", [0, 1, 3, 200])
def test_trailing_means_match_the_twin(n):
    rng = np.random.default_rng(n)
    values = np.where(rng.random(n) < 0.1, np.nan, rng.random(n))
    breaks = rng.random(n) < 0.1
    means = trailing_means(values, breaks, 5, 0.4)
    np.testing.assert_allclose(means, twins.trailing_means(values, breaks, 5, 0.4))


@pytest.mark.parametrize(("n", "d"), [(0, 2), (1, 2), (2, 1), (49, 3), (200, 17)])
def test_pairs_have_the_lengths_of_rows_set_side_by_side(n, d):
    rng = np.random.default_rng(d)
    rows = rng.standard_normal((n, d))
    centre = rng.standard_normal(2 * d)
    whitening = np.triu(rng.standard_normal((2 * d, 2 * d)))
    expected = (((np.hstack([rows[:-1], rows[1:]]) - centre) @ whitening) ** 2).sum(1)
    np.testing.assert_allclose(squared_lengths_of_pairs(as_floats(rows), centre, whitening), expected)
