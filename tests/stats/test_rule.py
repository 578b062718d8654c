"""Frames, pruning, probes, tails and the correction for cuts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import planted
from scipy import stats
from streamrobust._fit.gather import gather
from streamrobust._stats.core import gaussian_radius2
from streamrobust._stats.probes import group_shape

from streamrobust import RobustCovariance, open_data
from streamrobust._engine.passes import Passes
from streamrobust._fit.estimate import measure
from streamrobust._stats.lift import Lift
from streamrobust._stats.prune import naive_prune
from streamrobust._stats.rule import QuadraticDiscriminant, Rule
from streamrobust._stats.scores import Spectrum
from streamrobust._stats.tails import gaussian_tail
from streamrobust._stats.whitener import Whitener

UNIT = Whitener.of(np.zeros(6), np.eye(6))


def probe(curvature, slope, radial=0.0):
    return QuadraticDiscriminant(
        np.eye(6)[: len(slope)], np.array(curvature, float), np.array(slope, float), radial
    )


def test_a_frame_whitens_columns_of_any_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 4)) @ rng.standard_normal((4, 4)) * [1e-12, 1, 1e6, 1e12]
    frame = Whitener.of(X.mean(0), np.cov(X.T))
    assert_allclose(np.cov(frame.whiten(X)[0].T), np.eye(4), atol=1e-10)
    assert_allclose(np.cov((X @ frame.inverse_root()).T), np.eye(4), atol=1e-10)
    assert_allclose(frame.unwhiten(np.zeros(4), np.eye(4))[1], np.cov(X.T), rtol=1e-10)


def test_a_singular_frame_sees_rows_that_leave_its_subspace():
    a, b = np.random.default_rng(0).standard_normal((2, 500))
    X = np.column_stack([a, 2 * a, np.full(500, 3.0), b, a - b])
    frame = Whitener.of(X.mean(0), np.cov(X.T))
    assert frame.rank == 2
    assert_allclose(
        frame.inverse_root() @ frame.inverse_root(), np.linalg.pinv(np.cov(X.T), 1e-10), atol=1e-9
    )
    assert frame.whiten(X)[1].max() < 20
    assert frame.whiten(X[0] + 0.01 * np.eye(5))[1].min() > 1000


@pytest.mark.parametrize(("kind", "fraction"), [("scatter 30", 0.45), ("shift 60", 0.4), ("shift 1e9", 0.3)])
def test_naive_prune_drops_far_rows_and_no_others(kind, fraction):
    case = planted(kind, fraction, n=5000)
    assert np.array_equal(naive_prune(case.X, 5000, False, most=0.45).abnormality(case.X) > 1, case.bad)


def test_the_radius_allows_for_a_frame_fitted_to_few_rows():
    assert gaussian_radius2(5, 10**8, 1e-6) == pytest.approx(stats.chi2.isf(1e-6, 5), rel=1e-5)
    assert gaussian_radius2(5, 30, 0.01) == pytest.approx(5 * 29 * 31 / (30 * 25) * stats.f.isf(0.01, 5, 25))


@pytest.mark.parametrize("chance", [0.1, 1e-3, 1e-9])
@pytest.mark.parametrize(
    ("score", "quantile"),
    [
        (probe([0], [2]), lambda p: 2 * stats.norm.isf(p)),
        (probe([1], [0]), lambda p: stats.chi2.isf(p, 1)),
        (probe([], [], 1.0), lambda p: stats.chi2.isf(p, 6)),
        (probe([0], [6], -1.0), lambda p: 9 - stats.ncx2.ppf(p, 6, 9)),
    ],
)
def test_gaussian_tails_match_the_known_laws(score, quantile, chance):
    tail = gaussian_tail(score, 6)
    assert tail.beyond(quantile(chance)) == pytest.approx(chance, rel=0.12)
    assert tail.beyond(tail.quantile(chance)) == pytest.approx(chance, rel=1e-6)


def test_a_groups_shape_keeps_only_what_stands_out():
    rows = 0.5 * np.random.default_rng(0).standard_normal((2000, 30))
    assert len(group_shape(rows, np.ones(2000)).axes) == 0
    rows[:, 0] *= 6
    rows[:, 1] += 2
    shape = group_shape(rows, np.ones(2000))
    assert_allclose(abs(shape.axes[:, :2]), [[0, 1], [1, 0]], atol=0.03)
    assert_allclose([*shape.variances, shape.bulk, abs(shape.mean[0])], [0.25, 9, 0.25, 2], rtol=0.1)
    rows[:, 2] *= 0.7  # beyond the noise, but slight beside the first two
    assert len(group_shape(rows, np.ones(2000)).axes) == 2


@pytest.mark.parametrize("cuts", [[probe([1 / 6], [0])], [probe([0], [0.5]), probe([], [], 1 / 16)]])
def test_cuts_into_honest_rows_leave_no_bias(cuts):
    X = np.random.default_rng(0).standard_normal((400_000, 6))
    data, rule = Passes(open_data(X), 10**8), Rule(UNIT, 1e3, tuple(cuts))
    raw, corrected = (measure(data, rule, gaussian, False) for gaussian in (False, True))
    assert_allclose(raw.covariance, np.cov(X[rule.abnormality(X) <= 1].T), atol=1e-12)
    assert abs(raw.covariance - np.eye(6)).max() > 0.08
    assert abs(corrected.covariance - np.eye(6)).max() < 0.01
    assert abs(corrected.location).max() < 0.006


def test_gathered_rows_favour_the_tails_yet_stand_for_all_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200_000, 6))
    data, rule = Passes(open_data(X), 10**8), Rule(UNIT, 1e3)
    along_first = Spectrum(np.ones(1), np.eye(27)[[6]])
    held = gather(data, measure(data, rule, True, False), Lift(rule), along_first, 10_000, rng)
    far = abs(held.rows[:, 0]) > 3
    assert 8500 < len(held.rows) < 10_300
    assert far.sum() > 0.9 * (abs(X[:, 0]) > 3).sum()
    assert held.weights[far].sum() == pytest.approx(0.0027, rel=0.15)
    assert_allclose(held.weights @ held.rows**2, 1, atol=0.06)


def test_the_first_phase_alone_filters_a_spike_out_of_heavy_tails():
    case = planted("spike 8", n=20_000, d=32, law=lambda rng, shape: rng.laplace(size=shape) / np.sqrt(2))
    model = RobustCovariance(model="heavy-tailed", random_state=0).fit(case.X)
    assert {entry["phase"] for entry in model.history_} == {"first"}
    assert model.history_[0]["dropped"] < 0.5 * case.bad.sum()
    assert case.excess(model.covariance_) < 1.1
