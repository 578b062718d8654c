"""Whiteners, pruning, discriminants and their Gaussian tails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import planted
from scipy import stats

from streamrobust._core.consistency import correct_truncation
from streamrobust._core.rule import QuadraticDiscriminant, Rule
from streamrobust._core.sample import WeightedSample
from streamrobust._core.tails import gaussian_tail
from streamrobust._core.whitener import Whitener
from streamrobust._search.gaussian import likelihood_ratio
from streamrobust._search.partition import NEAR, Limits
from streamrobust._search.prune import gaussian_radius2, whitened_by
from streamrobust._search.tall import pruned

UNIT = Whitener.of(np.zeros(6), np.eye(6))


def discriminant(curvature, slope, radial=0.0):
    return QuadraticDiscriminant(
        np.eye(6)[: len(slope)], np.array(curvature, float), np.array(slope, float), radial
    )


def test_a_whitener_whitens_columns_of_any_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 4)) @ rng.standard_normal((4, 4)) * [1e-12, 1, 1e6, 1e12]
    whitener = Whitener.of(X.mean(0), np.cov(X.T))
    assert_allclose(np.cov(whitener.whiten(X)[0].T), np.eye(4), atol=1e-10)
    assert_allclose(np.cov((X @ whitener.inverse_root()).T), np.eye(4), atol=1e-10)
    assert_allclose(whitener.unwhiten(np.zeros(4), np.eye(4))[1], np.cov(X.T), rtol=1e-10)


def test_a_singular_whitener_sees_rows_that_leave_its_subspace():
    a, b = np.random.default_rng(0).standard_normal((2, 500))
    X = np.column_stack([a, 2 * a, np.full(500, 3.0), b, a - b])
    whitener = Whitener.of(X.mean(0), np.cov(X.T))
    assert whitener.rank == 2
    assert_allclose(
        whitener.inverse_root() @ whitener.inverse_root(), np.linalg.pinv(np.cov(X.T), 1e-10), atol=1e-9
    )
    assert whitener.whiten(X)[1].max() < 20
    assert whitener.whiten(X[0] + 0.01 * np.eye(5))[1].min() > 1000


@pytest.mark.parametrize(("kind", "fraction"), [("scatter 30", 0.02), ("ladder", 0.01), ("shift 1e9", 0.2)])
def test_pruning_drops_far_rows_and_no_others(kind, fraction):
    case = planted(kind, fraction, n=5000)
    rows = pruned(WeightedSample.of(case.X), Limits(5000, 0.25, None), NEAR)
    assert np.array_equal(rows.kept, ~case.bad)


def test_distances_are_those_from_the_other_rows():
    X = np.random.default_rng(0).standard_t(4, (200, 3))
    distances = whitened_by(WeightedSample.of(X), np.ones(200, bool))[2]
    for i in np.argsort(distances)[[0, 100, 199]]:
        others = np.delete(X, i, 0)
        gap = X[i] - others.mean(0)
        assert distances[i] == pytest.approx(gap @ np.linalg.solve(np.cov(others.T), gap), rel=0.02)


def test_the_radius_allows_for_a_whitener_fitted_to_few_rows():
    assert gaussian_radius2(5, 10**8, 500_000) == pytest.approx(stats.chi2.isf(1e-6, 5), rel=1e-5)
    assert gaussian_radius2(5, 30, 500) == pytest.approx(5 * 29 * 31 / (30 * 25) * stats.f.isf(0.001, 5, 25))


@pytest.mark.parametrize("chance", [0.1, 1e-3, 1e-9])
@pytest.mark.parametrize(
    ("score", "quantile"),
    [
        (discriminant([0], [2]), lambda p: 2 * stats.norm.isf(p)),
        (discriminant([1], [0]), lambda p: stats.chi2.isf(p, 1)),
        (discriminant([], [], 1.0), lambda p: stats.chi2.isf(p, 6)),
        (discriminant([0], [6], -1.0), lambda p: 9 - stats.ncx2.ppf(p, 6, 9)),
    ],
)
def test_gaussian_tails_match_the_known_laws(score, quantile, chance):
    tail = gaussian_tail(score, 6)
    assert tail.beyond(quantile(chance)) == pytest.approx(chance, rel=0.12)
    assert tail.beyond(tail.quantile(chance)) == pytest.approx(chance, rel=1e-6)


def test_a_likelihood_ratio_keeps_only_what_stands_out():
    rng = np.random.default_rng(0)
    rows = 0.5 * rng.standard_normal((2000, 30))
    new = rng.standard_normal((100, 30))
    assert len(likelihood_ratio(rows, np.ones(2000)).axes) == 0
    rows[:, 0] *= 6
    rows[:, 1] += 2
    fitted = likelihood_ratio(rows, np.ones(2000))
    assert_allclose(abs(fitted.axes[:, :2]), [[0, 1], [1, 0]], atol=0.03)
    group = stats.multivariate_normal(2 * np.eye(30)[1], np.diag([9] + [0.25] * 29))
    exact = 2 * (group.logpdf(new) - stats.norm.logpdf(new).sum(1))
    assert np.std(fitted.scores(new, (new**2).sum(1)) - exact) < 0.1 * exact.std()
    rows[:, 2] *= 0.7  # beyond the noise, but slight beside the first two
    assert len(likelihood_ratio(rows, np.ones(2000)).axes) == 2


@pytest.mark.parametrize(
    "cuts", [[discriminant([1 / 6], [0])], [discriminant([0], [0.5]), discriminant([], [], 1 / 16)]]
)
def test_cuts_into_honest_rows_leave_no_bias(cuts):
    X = np.random.default_rng(0).standard_normal((400_000, 6))
    rule = Rule(UNIT, 1e3, tuple(cuts))
    kept = X[rule.abnormality(X) <= 1]
    location, covariance = correct_truncation(rule, kept.mean(0), np.cov(kept.T), len(kept), False)
    assert abs(np.cov(kept.T) - np.eye(6)).max() > 0.08
    assert abs(covariance - np.eye(6)).max() < 0.01
    assert abs(location).max() < 0.006
