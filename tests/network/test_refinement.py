"""The solvers, the fit on the sample and pruning, against planted truth."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted
from scipy.optimize import approx_fprime, least_squares
from teachers import PAPER, PHI, exponential, teacher

from streamrobust import Network, ShallowNetRegressor
from streamrobust._kernels.network import SQUARES
from streamrobust._network.fit import SAMPLE_ROWS
from streamrobust._network.loss import Rows
from streamrobust._network.search import Search
from streamrobust._network.space import Space


def true_network(case):
    return Network(case.weights, case.biases, case.signs, 0.0, case.activation)


@pytest.mark.parametrize("activation", PHI)
def test_the_hessian_is_that_of_a_numerical_jacobian(activation):
    case = teacher(700, 6, activation=activation, bias=1, nonzeros=4)
    network = true_network(case)
    weights = np.linspace(0, 1, 700)
    space = Space(case.weights != 0, np.eye(6) + 0.5, fit_bias=True)
    jacobian = approx_fprime(np.zeros(space.size), lambda step: space.moved(network, step).predict(case.X))
    assert_allclose(
        space.gauss_newton(network, case.X, weights), jacobian.T * weights @ jacobian / 700, atol=1e-4
    )


def test_each_solver_is_exact_and_faster_than_the_next():
    case = teacher(8000, 20, 4, noise=0)
    passes = []
    for solver in "newton", "heavy-ball", "gd":
        model = ShallowNetRegressor(4, solver=solver, max_iter=400, **PAPER).fit(case.X, case.y)
        assert case.error(model.network_.weights) < 1e-6
        assert model.n_passes_ == 3 + model.n_iter_ == 3 + len(model.history_)
        passes.append(model.n_iter_)
    assert 8 * passes[0] < 2 * passes[1] < passes[2]


@pytest.fixture(scope="module")
def beyond_the_sample():
    """A case, and the predictions of its least-squares fit."""

    def fit(p):
        return replace(case, weights=p[:10].reshape(2, 5), biases=p[10:12])(case.X) + p[12]

    case = teacher(SAMPLE_ROWS + 20_000, 5, 2, bias=0.5, noise=0.3)
    return case, fit(least_squares(lambda p: fit(p) - case.y, [*case.weights.flat, *case.biases, 0]).x)


@pytest.mark.parametrize("solver", ["newton", "heavy-ball", "gd"])
def test_a_source_larger_than_the_sample_gets_the_least_squares_fit_of_all_its_rows(
    solver, beyond_the_sample
):
    case, best = beyond_the_sample
    model = ShallowNetRegressor(2, solver=solver, robust=False, max_iter=600, random_state=0)
    model.fit(case.X, case.y)
    assert np.linalg.norm(model.predict(case.X) - best) < 0.15 * np.linalg.norm(case(case.X) - best)


@pytest.mark.parametrize(("activation", "noise"), [*((name, 0.1) for name in PHI), ("relu", 0)])
def test_bad_rows_in_a_store_are_dropped_in_few_passes(activation, noise):
    case = teacher(200_000, 10, 3, noise=noise, activation=activation, bias=1)
    fresh = case.X[:5000].copy()
    root = np.random.default_rng(1).normal(size=(10, 10)) * np.logspace(0, 2, 10)
    case.X[-5000:] *= 10
    case.y[-10_000:-5000] += 1000
    case.y[0] = 1e300
    case.y[1] = -9999
    case.X[2] = 1e36
    X, passes = counted(case.X @ root + 7, (30_000, 10))
    model = ShallowNetRegressor(activation=activation, random_state=0).fit(X, case.y + 3)
    assert model.n_passes_ == passes() <= 12
    assert model.n_outliers_ == pytest.approx(10_003, abs=10)
    assert case.error(model.network_.weights @ root.T) < max(0.04 * noise, 1e-6)
    assert np.sqrt(np.mean((model.predict(fresh @ root + 7) - 3 - case(fresh)) ** 2)) < max(
        0.03 * noise, 1e-6
    )


def test_a_target_that_is_mostly_zero_is_not_taken_for_corruption():
    case = teacher(k=1, noise=0, bias=1.3)
    model = ShallowNetRegressor(random_state=0).fit(case.X, case.y)
    assert (case.y == 0).mean() > 0.85
    assert model.n_outliers_ < 5
    assert case.error(model.network_.weights) < 1e-5


@pytest.mark.parametrize("damage", ["turned", "lost", "signs"])
def test_the_search_on_the_sample_leaves_a_wrong_basin(damage):
    case = teacher(5000, k=4, bias=0.5)
    start = true_network(case)
    if damage == "signs":
        start.signs[:] = 1
    else:
        start.weights[1] *= -1 if damage == "turned" else 0
    space = Space(np.ones((4, 12), bool), np.eye(12), fit_bias=True)
    search = Search(Rows(case.X, case.y), np.eye(12), space, SQUARES, np.random.default_rng(0))
    if damage != "signs":  # a descent refits the signs first
        assert case.error(search.descend(start, space).weights) > 0.3
    assert case.error(search.run(start, False, 4).weights) < 0.02


@pytest.mark.filterwarnings("ignore:.*(not Gaussian|close to the number)")
def test_known_masks_need_fewer_rows_than_columns():
    case = teacher(150, 400, 3, noise=0, nonzeros=5)
    model = ShallowNetRegressor(mask=case.weights != 0, **PAPER).fit(case.X, case.y)
    assert_allclose(model.network_.weights, case.weights, atol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_pruning_finds_the_mask_in_correlated_columns_of_any_unit(noise):
    def correlated(rng, shape):
        return rng.standard_normal(shape) + rng.standard_normal((shape[0], 1)) + 0.1

    case = teacher(40_000, 16, 3, noise=noise, nonzeros=4, law=correlated)
    units = np.logspace(-4, 4, 16)
    case.y[::50] += 99
    full, *others = (
        ShallowNetRegressor(3, prune=r, random_state=0).fit(case.X * units, case.y).network_.weights * units
        for r in (None, 4, "auto")
    )
    for pruned in others:
        assert_array_equal(pruned[case.order(pruned)] != 0, case.weights != 0)
        assert case.error(pruned) < max(0.8 * case.error(full), 1e-6)


def test_pruning_too_far_still_refits():
    case = teacher(40_000, 8, 2)
    model = ShallowNetRegressor(2, prune=3, **PAPER).fit(case.X, case.y)
    mask = model.network_.weights != 0
    assert mask.sum(1).tolist() == [3, 3]
    known = ShallowNetRegressor(mask=mask, **PAPER).fit(case.X, case.y)
    assert model.score(case.X, case.y) == pytest.approx(known.score(case.X, case.y), abs=1e-3)


@pytest.mark.parametrize("corrupted", [0, 300])
def test_skewed_x_is_warned_of_and_fitted_without_its_bad_rows(corrupted):
    case = teacher(6000, 8, 2, bias=1, law=exponential)
    fresh = case.X.copy()
    case.X[:corrupted] += 10
    with pytest.warns(UserWarning, match="not Gaussian"):
        model = ShallowNetRegressor(2, random_state=0).fit(case.X, case.y)
    assert np.sqrt(np.mean((model.predict(fresh) - case(fresh)) ** 2)) < 0.015
    assert model.n_outliers_ == pytest.approx(corrupted, abs=30)


def test_honest_rows_far_out_are_taken_back_where_a_fit_without_them_would_be_wild():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 4))
    X[:, 0] = rng.lognormal(0, 2, 4000)
    X[:600, 1] += 40
    y = np.minimum(X[:, 1], 3) + np.log1p(X[:, 0]) / 4 + rng.standard_normal(4000)
    with pytest.warns(UserWarning, match="not Gaussian"):
        model = ShallowNetRegressor(2, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.55
    assert model.n_outliers_ == 0
