"""The regressor as users meet it."""

import pickle
from functools import wraps
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from teachers import PAPER, PHI, teacher

from streamrobust import Network, ShallowNetRegressor, load, tensor_init
from streamrobust._network.objective import Gradient

CASE = teacher(6000, 8, 2, bias=0.5)
X = CASE.X
Y = CASE.y


@pytest.fixture(scope="module")
def model():
    return ShallowNetRegressor(random_state=0).fit(X, Y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ShallowNetRegressor()])
def test_scikit_learns_checks(estimator, check):
    assert not estimator.__sklearn_tags__().regressor_tags.poor_score
    check(estimator)


def test_a_pipeline_is_cross_validated():
    pipeline = make_pipeline(StandardScaler(), ShallowNetRegressor(2, random_state=0))
    assert cross_val_score(pipeline, 5 * X + 9, Y, cv=2).min() > r2_score(Y, CASE(X)) - 0.002


def test_threads_change_no_bit(monkeypatch):
    case = teacher(100_000)
    chunk = Gradient.chunk
    first_rows = set()

    def watched(self, block):
        first_rows.add(block.first_row)
        return chunk(self, block)

    monkeypatch.setattr(Gradient, "chunk", wraps(chunk)(watched))
    weights = []
    for threads in 1, 2:
        with dask.config.set(num_workers=threads):
            model = ShallowNetRegressor(prune="auto", random_state=3).fit(case.X, case.y)
        weights.append(model.network_.weights)
    assert len(first_rows) > 2  # with fewer blocks, the order of their sums could not matter
    assert_array_equal(*weights)


def test_predictions_are_lazy_for_a_store_and_nan_for_a_gap(model):
    rows = X.copy()
    rows[3, 1] = np.nan
    rows[4, 2] = np.inf
    array, passes = counted(rows, (999, 8))
    lazy = model.predict(array)
    assert isinstance(lazy, da.Array)
    assert passes() == 0
    assert np.flatnonzero(np.isnan(lazy.compute())).tolist() == [3, 4]
    assert_allclose(lazy[5:], CASE(X[5:]), atol=0.05)
    complete = np.isfinite(rows).all(1)
    assert model.score(array, Y) == pytest.approx(r2_score(Y[complete], model.predict(X[complete])))
    assert model.score(X, Y, abs(Y)) == pytest.approx(r2_score(Y, model.predict(X), sample_weight=abs(Y)))


@pytest.mark.parametrize("activation", PHI)
def test_the_exported_arrays_are_two_linear_layers(activation):
    case = teacher(50, bias=1, activation=activation)
    network = Network(case.weights, case.biases, case.signs, 2.5, activation)
    state = network.state_dict()
    hidden = PHI[activation](case.X @ state["0.weight"].T + state["0.bias"])
    assert [array.shape for array in state.values()] == [(3, 12), (3,), (1, 3), (1,)]
    assert_allclose((hidden @ state["2.weight"].T + state["2.bias"])[:, 0], case(case.X) + 2.5)
    assert_allclose(network.predict(case.X), case(case.X) + 2.5)


def test_a_network_refuses_parts_that_do_not_fit():
    with pytest.raises(ValueError, match="biases must be"):
        Network(np.ones((2, 3)), [0], [1, 1])
    with pytest.raises(ValueError, match="signs must be"):
        Network(np.ones((2, 3)), [0, 0], [1, 0.5])
    with pytest.raises(ValueError, match="expecting 3 features"):
        Network(np.ones((2, 3)), [0, 0], [1, 1]).predict(X)


@pytest.mark.parametrize("activation", PHI)
@pytest.mark.parametrize("noise", [0, 0.5])
def test_linear_data_gets_the_linear_fit_as_a_pair(activation, noise):
    y = X @ np.arange(8) - 4 + noise * np.random.default_rng(5).standard_normal(len(X))
    design = np.column_stack([X, np.ones(len(X))])
    with pytest.warns(UserWarning, match="No neuron stands out"):
        fitted = ShallowNetRegressor(activation=activation, robust=False).fit(X, y).network_
    with pytest.warns(UserWarning, match="No neuron stands out"):
        start = tensor_init(X, y, activation=activation, random_state=0)
    for network, tolerance in (fitted, 1e-6), (start, 0.05):
        assert network.signs.tolist() == [1, -1]
        assert network.activation == activation
        assert_allclose(network.predict(X), design @ np.linalg.lstsq(design, y)[0], atol=tolerance)


@pytest.mark.parametrize("n_neurons", ["auto", 3])
def test_a_constant_y_gives_that_constant(n_neurons):
    with pytest.warns(UserWarning, match="y is constant"):
        model = ShallowNetRegressor(n_neurons).fit(X, np.full(len(X), 0.1))
    assert_array_equal(model.predict(X), 0.1)


@pytest.mark.filterwarnings("ignore:No neuron")
def test_one_value_that_the_sample_missed_makes_y_no_constant():
    X = np.random.default_rng(0).standard_normal((400_000, 2))
    y = np.zeros(400_000)
    y[7] = 400_000
    array, passes = counted(X, (100_000, 2))
    assert tensor_init(array, y, robust=False, random_state=0).intercept == pytest.approx(1)
    # Only a sample in which y is constant costs a pass for the range of y.
    other, usual_passes = counted(X, (100_000, 2))
    tensor_init(other, X[:, 0], robust=False, random_state=0)
    assert passes() == usual_passes() + 1


def test_incomplete_rows_are_left_out_and_counted():
    rows = X.copy()
    y = Y.copy()
    y[:100] = np.nan
    y[100] = np.inf
    rows[50:200, 3] = np.nan
    with pytest.warns(UserWarning, match="200 of 6,000 rows hold NaN"):
        model = ShallowNetRegressor(random_state=0).fit(rows, y)
    assert (model.n_missing_, model.n_samples_) == (200, 6000)
    assert CASE.error(model.network_.weights) < 0.02
    with pytest.raises(ValueError, match="no NaN or infinity in x or y"):
        model.fit(X, np.nan * Y)


def test_constant_and_repeated_columns_get_no_weight():
    weights = (
        ShallowNetRegressor(random_state=0).fit(np.column_stack([X, X[:, 0], 0 * Y + 3]), Y).network_.weights
    )
    assert not weights[:, 8:].any()
    assert CASE.error(weights[:, :8]) < 0.02


def test_x_that_is_not_as_declared_is_warned_of_and_fitted():
    with pytest.warns(UserWarning, match="declares x white"):
        model = ShallowNetRegressor(whiten=False, robust=False).fit(1e6 * X, Y)
    assert CASE.error(1e6 * model.network_.weights) < 0.02
    case = teacher(6000, 8, 2, law=lambda rng, shape: rng.standard_normal(shape) + 0.5)
    with pytest.warns(UserWarning, match="not Gaussian about zero"):
        network = ShallowNetRegressor(2, fit_bias=False, random_state=0).fit(case.X, case.y).network_
    assert case.error(network.weights) < 0.02
    assert network.intercept == 0
    assert not network.biases.any()


def test_many_neurons_and_a_spent_budget_are_warned_of():
    with pytest.warns(UserWarning, match="close to the number of independent columns"):
        tensor_init(X, Y, 7, **PAPER)
    case = teacher(noise=0)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = ShallowNetRegressor(3, solver="gd", max_iter=3, **PAPER).fit(case.X, case.y)
    assert not model.converged_
    assert model.n_iter_ == 3


@pytest.mark.parametrize(
    ("options", "y", "words"),
    [
        ({}, Y[1:], "X has 6,000 rows and y has 5,999"),
        ({}, X[:, :2], "has 2 columns"),
        ({}, None, "y is None"),
        ({}, Y.astype(str), "not a real number type"),
        ({"n_neurons": 9}, Y, "n_features=8"),
        ({"n_neurons": 2.0}, Y, "n_neurons must be"),
        ({"mask": np.ones((8, 2))}, Y, r"shape \(n_neurons, 8\)"),
        ({"mask": np.ones((2, 8)), "n_neurons": 3}, Y, r"shape \(3, 8\)"),
        ({"mask": [[1] * 8, [1]]}, Y, "mask must have shape"),
        ({"mask": CASE.weights}, Y, "only True and False"),
        ({"mask": [[1] * 8, [0] * 8]}, Y, "Row 1 of mask"),
        ({"activation": "tanh"}, Y, "activation must be"),
        ({"negative_slope": 1}, Y, "negative_slope must be"),
        ({"solver": "adam"}, Y, "solver must be"),
        ({"tol": -1}, Y, "tol must be"),
        ({"max_iter": 0}, Y, "max_iter must be"),
        ({"prune": True}, Y, "prune must be"),
        ({"n_neurons": 8, "memory_limit": "100kB"}, Y, "too little for 8 neuron"),
    ],
)
def test_a_mistake_is_refused_before_any_pass(options, y, words):
    array, passes = counted(X, (1000, 8))
    with pytest.raises(ValueError, match=words):
        ShallowNetRegressor(**options).fit(array, y)
    assert passes() == 0


def test_a_loaded_model_is_the_saved_one(tmp_path):
    frame = pd.DataFrame(X).add_prefix("é ")
    mask = np.ones((2, 8), int)
    model = ShallowNetRegressor(activation="leaky_relu", mask=mask, prune=np.int64(7), random_state=1)
    model.fit(frame, pd.Series(Y)).save(tmp_path)
    loaded = load(tmp_path)
    assert set(vars(loaded)) == set(vars(model))
    for name in set(vars(model)) - {"network_", "_last_fit"}:
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert loaded._last_fit.header == model._last_fit.header
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert len(pickle.dumps(model)) < 5000  # it holds no rows
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.predict(frame.iloc[:, ::-1])
    zarr.open_group(tmp_path)["signs"][0] = 7
    with pytest.raises(ValueError, match="is damaged"):
        load(tmp_path)


def test_format_1_still_opens():
    """It was fitted to 1 + max(x₀ + x₁ − 1, 0) − max(2·x₂, 0), in four columns."""
    model = load(Path(__file__).parent.parent / "fixtures" / "network-v1.zarr")
    assert model.n_samples_ == 5000
    assert model.prune == "auto"
    assert model.converged_
    assert_allclose(model.predict([[0, 0, -1, 9], [2, 1, -1, 0], [0, 0, 1.5, 0]]), [1, 3, -2], atol=1e-5)
