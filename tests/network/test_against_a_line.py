"""On new rows of the same table, a network does not lose to a straight line."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from teachers import PHI, exponential, teacher

from streamrobust import ShallowNetRegressor
from streamrobust._kernels.network import SQUARES
from streamrobust._network.fit import SAMPLE_ROWS
from streamrobust._network.linear import as_neurons, line
from streamrobust._network.loss import Rows
from streamrobust._network.objective import Objective
from streamrobust._network.options import Options
from streamrobust._network.space import Space

pytestmark = pytest.mark.filterwarnings("ignore:.*(not Gaussian|No neuron stands out|close to the number)")

NEW_ROWS = 20_000
NO_GAIN = "gains nothing over a straight line"


def night_flights(rng, n):
    """Arrival is departure plus duration, but for the few that wrap round midnight. y does not care."""
    X = exponential(rng, (n, 5))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1] - 8 * (rng.random(n) < 0.02)
    return X, X[:, 2] + 8 * np.minimum(abs(X[:, 1] - X[:, 0]), 0.2) + 0.1 * rng.standard_t(4, n)


def skewed_noise(rng, n):
    X = rng.standard_normal((n, 5))
    return X, X[:, 0] + np.maximum(X[:, 1], 0) + rng.lognormal(0, 1.2, n) / 2


def small_counts(rng, n):
    """Most rows are fitted exactly by a formula that the others do not follow."""
    X = rng.poisson(np.geomspace(0.05, 2, 5), (n, 5)).astype(float)
    return X, X[:, 3] + (rng.random(n) < 0.1 + 0.05 * X[:, 4])


def rare_jumps(rng, n):
    """Large values of y lie beyond a valley, but only where x is large."""
    X = exponential(rng, (n, 5))
    return X, X[:, 1] + 20 * (X[:, 0] > 1) * (rng.random(n) < 0.3) + 0.3 * rng.laplace(size=n)


def heavy_tails(rng, n):
    X = rng.lognormal(0, 1.5, (n, 8))
    return X, X.sum(1) + 8 * rng.standard_normal(n)


def lead(X, y, n, **options):
    """R² on the rows after the first `n`, less that of a straight line."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{NO_GAIN}")
        model = ShallowNetRegressor(random_state=0, **options).fit(X[:n], y[:n])
    return model.score(X[n:], y[n:]) - LinearRegression().fit(X[:n], y[:n]).score(X[n:], y[n:])


@pytest.mark.parametrize("n_neurons", ["auto", 1, 4])
@pytest.mark.parametrize(
    ("table", "n"),
    [
        (night_flights, 3000),
        (skewed_noise, 3000),
        (small_counts, 3000),
        (rare_jumps, 3000),
        (heavy_tails, 200),
    ],
)
def test_new_rows_are_predicted_as_well_as_by_a_line(table, n, n_neurons):
    assert lead(*table(np.random.default_rng(0), n + NEW_ROWS), n, n_neurons=n_neurons) > -0.01


def test_a_store_beyond_the_sample_keeps_its_tail_and_loses_its_fill_codes(tmp_path):
    n = SAMPLE_ROWS + 70_000
    X, y = skewed_noise(np.random.default_rng(0), n + NEW_ROWS)
    y[:1000] = -9999
    y[1000] = 1e300
    model = ShallowNetRegressor(3, memory_limit="16MB", random_state=0)
    model.fit(*(zarr.create_array(tmp_path / name, data=part[:n]) for name, part in (("x", X), ("y", y))))
    clean = LinearRegression().fit(X[1001:n], y[1001:n])
    assert model.score(X[n:], y[n:]) > clean.score(X[n:], y[n:]) + 0.005
    assert model.n_outliers_ == pytest.approx(1001, abs=30)


def test_fill_codes_in_x_do_not_keep_an_honest_group_out():
    X, y = night_flights(np.random.default_rng(0), 4000 + NEW_ROWS)
    X[:80, 2] = -9999
    model = ShallowNetRegressor(2, random_state=0).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > LinearRegression().fit(X[80:], y[80:]).score(X[4000:], y[4000:])


@pytest.mark.parametrize("damage", ["shifted", "flipped", "cauchy"])
def test_wrong_targets_on_skewed_x_are_not_taken_for_a_tail(damage):
    case = teacher(4000, 6, 2, bias=0.7, law=exponential)
    rng = np.random.default_rng(1)
    if damage == "cauchy":
        case.y += 0.1 * rng.standard_cauchy(4000)
    else:
        case.y[:300] = case.y[:300] + 5 if damage == "shifted" else -case.y[:300]
    model = ShallowNetRegressor(2, random_state=0).fit(case.X, case.y)
    assert case.error(model.network_.weights) < 0.03


@pytest.mark.parametrize("activation", PHI)
@pytest.mark.parametrize(
    "options", [{"n_neurons": 1}, {"n_neurons": 3}, {"mask": np.eye(6)[:3] + np.eye(6)[3:]}]
)
def test_neurons_that_gain_nothing_are_warned_of_and_become_the_line(activation, options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 6)) * np.logspace(-2, 3, 6) + 5
    y = (X / X.std(0)).sum(1) + rng.standard_normal(500)
    with pytest.warns(UserWarning, match=NO_GAIN):
        model = ShallowNetRegressor(activation=activation, random_state=0, **options).fit(X, y)
    assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X), atol=0.01)
    assert len(model.network_.signs) == options.get("n_neurons", 3)
    if "mask" in options:
        assert_array_equal(model.network_.weights != 0, options["mask"])


def test_a_network_with_more_weights_than_rows_is_not_believed():
    rng = np.random.default_rng(0)
    X = exponential(rng, (80 + NEW_ROWS, 20))
    y = X[:, :5].sum(1) + rng.standard_normal(len(X))
    assert lead(X, y, 80, n_neurons=6) > -0.01


@pytest.mark.parametrize("options", [{"n_neurons": 1, "fit_bias": False}, {"n_neurons": 2, "prune": 1}])
def test_a_network_that_cannot_be_the_line_is_warned_of(options):
    case = teacher(4000, 6, 2)
    with pytest.warns(UserWarning, match=f"{NO_GAIN}.*may lose to it"):
        ShallowNetRegressor(random_state=0, **options).fit(case.X, case.y + 0.3 * case.X.sum(1))


def test_a_dropped_group_that_a_line_would_serve_is_warned_of():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 5))
    group = np.arange(4000) < 300
    X[group, 0] += 12
    y = X[:, 1] + np.maximum(X[:, 2], 0) + 4 * group + 0.3 * rng.standard_normal(4000)
    with pytest.warns(UserWarning, match="follow a law of their own"):
        ShallowNetRegressor(random_state=0).fit(X, y)


def test_a_line_keeps_its_sign_as_neurons():
    falling = replace(line(np.array([1.0, 2.0]), 3.0), signs=[-1], biases=[0.5])
    X = np.random.default_rng(0).standard_normal((20, 2))
    options = Options(**ShallowNetRegressor().get_params())
    assert_allclose(
        as_neurons(falling, np.ones((2, 2), bool), np.eye(2), options).predict(X), falling.predict(X)
    )


def test_leverages_give_the_residuals_of_refits_without_each_row():
    X, y = heavy_tails(np.random.default_rng(0), 40)
    rows = Rows(X, y)
    fitted = LinearRegression().fit(X, y)
    objective = Objective(rows.reduce, rows, Space(np.ones((1, 8), bool), X.T @ X / 40, True), SQUARES, 40)
    leverages = objective.leverages(line(fitted.coef_, fitted.intercept_))
    refits = [
        LinearRegression().fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(40)
    ]
    assert_allclose((y - fitted.predict(X)) / (1 - leverages), y - refits, rtol=0.01)
