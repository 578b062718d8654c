"""The p-values of new rows are uniform, however few rows were fitted."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh

from streamrobust import PerCategory, RobustCovariance, RobustPCA

N_NEW = 2000
RATE = 0.1  # high, so that one fit tells it well


def correlated(n_rows, d, gaps=0.0):
    """The rows to fit, and new ones."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((d, d)) / np.arange(1, d + 1)[:, None] ** 0.8
    X = rng.standard_normal((n_rows + N_NEW, d)) @ mixing
    X[rng.random(X.shape) < gaps] = np.nan
    return X[:n_rows], X[n_rows:]


def assert_rate_holds(model, new):
    assert RATE / 2 < np.mean(model.predict(new) == -1) < 2 * RATE


@pytest.mark.parametrize(
    ("n_rows", "d", "gaps", "options"),
    [
        (300, 40, 0, {}),
        (600, 60, 0, {}),
        (150, 100, 0, {}),
        (300, 30, 0.2, {"nan_policy": "use"}),
        (200, 60, 0.15, {"nan_policy": "use"}),
        (300, 30, 0, {"flag_cells": True}),
        (300, 40, 0, {"half_life": 200}),
    ],
)
def test_the_rate_holds_after_a_small_fit(n_rows, d, gaps, options):
    X, new = correlated(n_rows, d, gaps)
    assert_rate_holds(RobustCovariance(false_alarm_rate=RATE, **options).fit(X), new)


@pytest.mark.parametrize(("n_rows", "d", "gaps"), [(300, 50, 0.3), (3000, 30, 0.3), (200, 100, 0.2)])
def test_the_rate_holds_with_and_without_gaps_though_no_fitted_row_is_complete(n_rows, d, gaps):
    X, gappy = correlated(n_rows, d, gaps)
    _, complete = correlated(n_rows, d)
    model = RobustCovariance(false_alarm_rate=RATE, nan_policy="use").fit(X)
    assert_rate_holds(model, gappy)
    assert_rate_holds(model, complete)


def test_a_gappy_fit_is_nowhere_much_narrower_than_its_law():
    X, _ = correlated(300, 50, gaps=0.3)
    _, complete = correlated(300, 50)
    covariance = RobustCovariance(nan_policy="use").fit(X).covariance_
    assert eigvalsh(covariance, np.cov(complete.T))[0] > 0.15


def test_the_radius_of_a_small_gappy_fit_keeps_new_rows():
    X, new = correlated(150, 100, gaps=0.1)
    model = RobustCovariance(nan_policy="use").fit(X)
    assert np.mean(model.predict(new) == -1) < 0.01
    assert np.count_nonzero(~model.support_) == model.n_outliers_


def test_a_row_is_left_out_together_with_its_copies():
    X, new = correlated(300, 30)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    assert_rate_holds(RobustCovariance(false_alarm_rate=RATE).fit(X, sample_weight=weights), new)


@pytest.mark.parametrize(("n_parts", "size"), [(1, 3000), (30, 10)])
def test_the_rate_holds_after_updates(n_parts, size):
    X, new = correlated(150 + n_parts * size, 30)
    model = RobustCovariance(false_alarm_rate=RATE).fit(X[:150])
    for part in np.split(X[150:], n_parts):
        model.partial_fit(part)
    assert_rate_holds(model, new)


def test_the_rate_holds_for_components_and_categories():
    X, new = correlated(500, 30)
    assert_rate_holds(RobustPCA(3, false_alarm_rate=RATE).fit(X[:250]), new)
    sites = PerCategory(RobustCovariance(false_alarm_rate=RATE), by=30)
    sites.fit(np.column_stack([X, np.arange(len(X)) % 2]))
    assert_rate_holds(sites, np.column_stack([new, np.arange(N_NEW) % 2]))
