"""The operator, the score oracle and the filter, against dense twins."""

from unittest.mock import Mock

import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose
from scipy.stats import chi2

from streamrobust import open_data
from streamrobust._core.moments import weighted_moments
from streamrobust._core.rule import Rule
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._fit.operator import FourthMomentOperator
from streamrobust._search.filter import multiplicative_weights_filter
from streamrobust._search.lift import Lift, as_forms, lifted_dimension, nonradial_spectrum, radial_vector
from streamrobust._search.scores import (
    WeightedProjections,
    approximate_scores,
    polynomial_basis,
    random_sketch,
)


def spiked(n, d, n_bad, size=4):
    rng = np.random.default_rng(0)
    y = rng.standard_normal((n, d))
    y[:n_bad, 0] = rng.choice([-size, size], n_bad)
    return rng, y


def plain_lift(d, radius2=np.inf):
    return Lift(Rule(Whitener.of(np.zeros(d), np.eye(d)), radius2))


def operator_on(y, radius2=np.inf, in_memory=False):
    data = Passes(open_data(y), 10**8)
    d = y.shape[1]
    return FourthMomentOperator(
        data.over_sample(y) if in_memory else data, plain_lift(d, radius2), np.empty((0, d))
    )


def lifted(y):
    return twins.lift(twins.whitened(twins.shortened(y, chi2.isf(0.01, y.shape[1]))))


def project(y, forms):
    lift = plain_lift(y.shape[1])
    return lift.project(lift.rule.place(y, white=True), forms)[1]


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("d", [1, 2, 6])
def test_the_implicit_product_is_the_covariance_of_the_kept_lifted_rows(d, in_memory):
    rng, y = spiked(20_000, d, 500)
    y += 0.3
    matrix = twins.operator(lifted(y[(y**2).sum(1) <= 25]))
    operator = operator_on(np.vstack([y, np.full((2, d), [[np.nan], [1e300]])]), 25, in_memory)
    vectors = rng.standard_normal((3, lifted_dimension(d)))
    assert_allclose(operator(vectors), vectors @ matrix, atol=1e-4)


def test_projections_match_the_lifted_rows():
    rng, y = spiked(1000, 5, 50)
    vectors = rng.standard_normal((4, 20))
    plain = twins.lift(twins.shortened(y, chi2.isf(0.01, 5)))
    assert_allclose(project(y, as_forms(vectors, 5)), plain @ vectors.T, atol=1e-4)
    assert_allclose(project(y, operator_on(y).forms(vectors)), lifted(y) @ vectors.T, atol=1e-4)


def test_the_basis_holds_the_taylor_polynomial_of_the_sketch():
    rng, y = spiked(5000, 10, 200)
    sketch = random_sketch(65, rng)
    matrix = twins.operator(lifted(y))
    spectrum = polynomial_basis(operator_on(y), sketch, 6)
    assert spectrum.vectors.shape == (24, 65)
    assert_allclose(spectrum.vectors @ spectrum.vectors.T, np.eye(24), atol=1e-10)
    assert_allclose(spectrum.vectors @ matrix @ spectrum.vectors.T, np.diag(spectrum.values), atol=1e-4)
    term = taylor = sketch
    for degree in range(1, 6):
        term = term @ matrix / degree
        taylor = taylor + term
    assert_allclose(taylor @ spectrum.vectors.T @ spectrum.vectors, taylor, atol=1e-4 * abs(taylor).max())
    assert spectrum.values[0] == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=1e-4)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_one_product_gives_the_whole_spectrum_of_few_columns(d):
    rng, y = spiked(2000, d, 100)
    across = np.eye(lifted_dimension(d)) - np.outer(radial_vector(d), radial_vector(d))
    matrix = across @ twins.operator(lifted(y)) @ across
    operator = Mock(wraps=operator_on(y))
    spectrum = nonradial_spectrum(operator, d, 4, 6, rng)
    assert operator.call_count == 1
    assert_allclose(spectrum.vectors.T * spectrum.values @ spectrum.vectors, matrix, atol=1e-4)


def oracle_and_twin(n, d, n_bad, **sketch):
    """Both answers at a late step of an epoch, in which some rows have been losing weight."""
    rng, y = spiked(n, d, n_bad, size=8)
    z = lifted(y)
    operator = operator_on(y)
    *history, weights = (np.where(np.arange(n) < n_bad // 2, 1 - step / 20, 1) for step in range(9))
    alpha = 1 / (1.1 * np.linalg.eigvalsh(twins.operator(z))[-1])
    basis = polynomial_basis(operator, random_sketch(z.shape[1], rng, **sketch), 6)
    projections = project(y, operator.forms(basis.vectors))
    exponent = alpha * sum(weighted_moments(projections, w)[1] for w in history)
    exact = twins.entropy_scores(z, history, weights, alpha)
    rows = WeightedProjections.of(projections, weights)
    return rows, approximate_scores(rows, exponent), exact, twins.operator(z, weights), weights


def test_a_wide_sketch_gives_every_score_within_ten_percent():
    """Lemma E.7."""
    rows, scores, exact, matrix, weights = oracle_and_twin(4000, 12, 200, width=45)
    assert_allclose(scores.tau, exact, rtol=0.1)
    assert scores.mean == pytest.approx(np.average(scores.tau, weights=weights))
    assert scores.mean - 1 == pytest.approx(np.average(exact, weights=weights) - 1, rel=0.1)
    assert rows.top_eigenvalue == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=0.1)


def test_the_default_sketch_ranks_the_same_rows_first():
    rows, scores, exact, matrix, _ = oracle_and_twin(8000, 24, 400)
    first = set(np.argsort(-scores.tau)[:400])
    assert len(first & set(np.argsort(-exact)[:400])) >= 390
    assert len(first & set(range(400))) >= 390
    assert rows.top_eigenvalue == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=0.1)


@pytest.fixture
def three_spikes():
    points = np.random.default_rng(0).standard_normal((10_000, 6))
    for axis in range(3):
        points[200 * axis : 200 * (axis + 1), axis] += 8 + 2 * axis
    return points, np.full(10_000, 1e-4)


def test_the_filter_removes_several_directions_and_spares_honest_rows(three_spikes):
    points, weights = three_spikes
    dropped = multiplicative_weights_filter(points, weights, ceiling=1.1, budget=0.25)
    assert np.linalg.eigvalsh(np.cov(points[~dropped].T))[-1] <= 1.101
    assert dropped[:600].sum() > 540
    assert dropped[600:].sum() < 10


def test_the_filter_keeps_to_its_budget_and_leaves_clean_rows_alone(three_spikes):
    points, weights = three_spikes
    assert 250 <= multiplicative_weights_filter(points, weights, 1.1, budget=0.03).sum() <= 300
    assert not multiplicative_weights_filter(points[600:], weights[600:], 1.1, budget=0.25).any()
