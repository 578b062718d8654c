"""Fills stay within what a column can hold, and are continuous in the row's other cells."""

from pathlib import Path

import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose, assert_array_equal
from planted import chained, counted, holed

from streamrobust import RobustCovariance, load

CASE = chained(3000, 6)
SCALES = CASE.X.std(0)


@pytest.fixture(scope="module")
def model():
    return RobustCovariance().fit(CASE.X)


def line(low, high, n=300):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, n)
    return np.column_stack([x, 2 * x + rng.normal(0, 0.1, n)])


def ends(model):
    """The second column's fills for a very low and a very high first one."""
    return model.impute([[-40, np.nan], [60, np.nan]])[:, 1]


def test_prices_flags_and_percents_stay_possible():
    rng = np.random.default_rng(1)
    X = np.exp(1.2 * rng.standard_normal((2000, 1)) + 0.3 * rng.standard_normal((2000, 4)))
    X[:, 2] = X[:, 2] > 1
    X[:, 3] = 100 * X[:, 3] / (1 + X[:, 3])
    X = holed(X, 0.1)
    X = X[np.isfinite(X).any(1)]
    filled = RobustCovariance(nan_policy="use").fit(X).impute(X)
    assert filled.min() == 0
    assert filled[:, 2].max() == 1
    assert 95 < filled[:, 3].max() < 100


@pytest.mark.parametrize("flag_cells", [False, True])
def test_no_bad_or_weightless_row_sets_a_limit(flag_cells):
    X = line(1, 10)
    spoilt = np.vstack([X, [[5, -999], [5, 9999], [10.5, 21]]])
    weights = np.append(np.ones(len(X) + 2), 0)
    model = RobustCovariance(flag_cells=flag_cells).fit(counted(spoilt, (64, 2))[0], sample_weight=weights)
    assert_array_equal(ends(model), [X[:, 1].min(), X[:, 1].max()])


def test_the_limits_are_saved_and_an_update_widens_them(tmp_path):
    first = line(1, 10)
    second = line(2, 12)
    RobustCovariance().fit(first).save(tmp_path)
    assert_array_equal(ends(load(tmp_path)), [first[:, 1].min(), first[:, 1].max()])
    assert_array_equal(ends(load(tmp_path).partial_fit(second)), [first[:, 1].min(), second[:, 1].max()])


def test_an_update_sets_no_limits_for_a_model_that_has_none():
    model = load(Path(__file__).parent.parent / "fixtures" / "covariance-v3.zarr")
    assert model.partial_fit(np.ones((4, 3))).impute([[2, 2, np.nan]])[0, 2] > 1.8


def test_a_fill_does_not_fall_back_beyond_the_fitted_rows():
    X = line(1, 10)
    x = np.linspace(1, 100, 500)
    fills = RobustCovariance().fit(X).impute(np.column_stack([x, np.full(500, np.nan)]))[:, 1]
    assert_allclose(fills, np.clip(2 * x, X[:, 1].min(), X[:, 1].max()), atol=0.05)


@pytest.mark.parametrize("moved", [[3], [1, 3], [3, 4]])
def test_fills_are_continuous_as_cells_grow_wild(model, moved):
    """A jump would stay as large when the steps are made ten times as fine."""
    largest = []
    for n_steps in 20_000, 200_000:
        rows = np.tile(CASE.X[0], (n_steps, 1))
        rows[:, moved] += np.linspace(-120, 120, n_steps)[:, None] * SCALES[moved]
        rows[:, 2] = np.nan
        largest.append(abs(np.diff(model.impute(rows)[:, 2])).max())
    assert largest[1] < largest[0] / 5


@pytest.mark.parametrize("wild", [[3], [1, 3]])
@pytest.mark.parametrize("size", [30, 1e6, 1e300])
def test_a_wild_cell_does_not_spread_to_its_rows_gaps(model, wild, size):
    X = CASE.X[:50].copy()
    X[:, [2, *wild]] = np.nan
    without = model.impute(X)[:, 2]
    X[:, wild] = CASE.mean[wild] + size * SCALES[wild]
    filled = model.impute(X)
    assert np.isclose(filled[:, 2], without).mean() > 0.9
    assert_allclose(filled[:, 2], without, atol=SCALES[2])
    assert_array_equal(filled[:, wild], X[:, wild])


def test_gaps_get_their_conditional_means(model):
    X = holed(CASE.X[:200], 0.3)
    expected = X.copy()
    for row, out in zip(expected, np.isnan(X), strict=True):
        row[out] = twins.conditional(row, out, model.location_, model.covariance_)[0]
    assert_allclose(model.impute(X), expected)
    assert_allclose(model.impute(counted(X, (64, 6))[0]).compute(), expected)
    assert model.impute(X.astype("f4")).dtype == "f4"
