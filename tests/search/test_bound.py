"""Whatever a minority of the rows hold, the estimate stays near that of the others; and honest rows stay."""

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import factor, holed, of_all_sizes
from scipy.linalg import subspace_angles

from streamrobust import PerCategory, RobustCovariance, RobustPCA, ShallowNetRegressor, scan

LAWS = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-2, 2, shape),
    "laplace": lambda rng, shape: rng.laplace(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "t6": lambda rng, shape: rng.standard_t(6, shape),
}
SIZES = {
    "equal": lambda rng, n, largest: np.full(n, largest),
    "uniform": lambda rng, n, largest: rng.uniform(1, largest, n),
    "log-uniform": lambda rng, n, largest: largest ** rng.random(n),
    "pareto": lambda rng, n, largest: np.minimum(1 + rng.pareto(1, n), largest),
}
FAULTS = {
    "scaled": lambda rng, rows, sizes: rows * sizes,
    "shifted": lambda rng, rows, sizes: rows + sizes * rng.standard_normal(rows.shape[1]),
    "two-sided": lambda rng, rows, sizes: rows + sizes * rng.choice([-1, 1], sizes.shape),
    "one column": lambda rng, rows, sizes: rows + sizes * np.eye(rows.shape[1])[0],
    "any column": lambda rng, rows, sizes: (
        rows + sizes * rng.permuted(np.eye(*rows.shape)[[0] * len(rows)], axis=1)
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=80)
@given(
    law=st.sampled_from(list(LAWS)),
    fault=st.sampled_from(list(FAULTS)),
    sizes=st.sampled_from(list(SIZES)),
    share=st.floats(0.005, 0.2),
    digits=st.floats(0.5, 8),
    d=st.integers(1, 12),
    seed=st.integers(0, 2**32),
)
def test_no_variance_is_ten_times_off(law, fault, sizes, share, digits, d, seed):
    rng = np.random.default_rng(seed)
    X = LAWS[law](rng, (1000, d))
    n_bad = round(1000 * share)
    X[:n_bad] = FAULTS[fault](rng, X[:n_bad], SIZES[sizes](rng, n_bad, 10**digits)[:, None])
    assert factor(RobustCovariance().fit(X).covariance_, X[n_bad:]) < 10


@pytest.mark.parametrize("seed", range(6))
def test_to_find_a_far_group_lets_no_nearer_rows_back_in(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((3000, 3))
    X[:240, 0] = rng.uniform(3, 9, 240) * rng.choice([-1, 1], 240)
    X[240:340, 0] += 15
    model = RobustCovariance().fit(X)
    assert not model.support_[240:340].any()
    assert model.support_[:240].mean() < 0.75


def test_a_flat_fare_in_a_skewed_tail_stays():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 3))
    X[:, 0] = rng.lognormal(0, 0.7, 6000)
    X[:300, 0] = 5.6
    X[:, 1] += X[:, 0]
    assert RobustCovariance().fit(X).n_outliers_ < 10


def test_bad_rows_do_not_decide_the_model():
    X, bad = of_all_sizes(20_000, 16)
    model = RobustCovariance().fit(X)
    assert model.model_ == "gaussian"
    assert factor(model.covariance_, X[~bad]) < 1.1
    assert model.support_[~bad].mean() > 0.99


def in_a_store(X, path):
    zarr.create_array(path, data=X, chunks=(500, X.shape[1]))
    return RobustCovariance(sample_size=4000).fit(path)


ROUTES = {
    "gaps": lambda X, _: RobustCovariance(nan_policy="use").fit(holed(X, 0.05)),
    "bad cells": lambda X, _: RobustCovariance(flag_cells=True).fit(X),
    "weights": lambda X, _: RobustCovariance().fit(X, sample_weight=np.arange(len(X)) % 4 + 1),
    "a store": in_a_store,
    "no sample": lambda X, _: RobustCovariance(sample_size=0).fit(X),
    "categories": lambda X, _: (
        PerCategory(RobustCovariance(), by="site")
        .fit(pd.DataFrame(X).add_prefix("x").assign(site=np.arange(len(X)) % 2))
        .models_[1]
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_the_bound_holds_in_every_route(route, tmp_path):
    X, bad = of_all_sizes(60_000 if route == "a store" else 10_000, 5)
    assert factor(ROUTES[route](X, tmp_path / "x.zarr").covariance_, X[~bad]) < 1.5


@pytest.mark.parametrize("share", [0, 0.02])
def test_the_bound_holds_among_wide_rows(share):
    X, bad = of_all_sizes(300, 100)
    variances = RobustCovariance(nan_policy="use").fit(holed(X, share)).covariance_.diagonal()
    assert np.max(variances / X[~bad].var(0)) < 1.5


def test_spikes_do_not_turn_the_components_of_spectra():
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 40) - np.array([[0.3], [0.7]])) / 0.05) ** 2))
    X = rng.poisson(rng.uniform(200, 1000, (2000, 2)) @ peaks + 50).astype(float)
    X[np.arange(200), rng.integers(40, size=200)] += rng.uniform(2000, 20_000, 200)
    assert np.degrees(subspace_angles(RobustPCA(2).fit(X).components_.T, peaks.T)).max() < 2


@pytest.mark.parametrize("n_trusted", [1000, 30_000])
def test_bad_rows_in_a_reference_do_not_blind_a_scan(n_trusted):
    batch = np.random.default_rng(1).standard_normal((1000, 8))
    batch[:30, 0] += 8
    trusted = np.random.default_rng(2).standard_normal((n_trusted, 8))
    trusted[:20, 0] = -np.logspace(2, 6, 20)
    assert (np.argsort(-scan(batch, reference=trusted).scores)[:30] < 30).all()


def test_inputs_of_all_sizes_do_not_ruin_a_network():
    X, bad = of_all_sizes(8000, 4)
    weights = np.array([[1.0, 1, 0, 0], [0, 0, 1, -1]])
    y = np.where(bad, 0, np.maximum(X @ weights.T, 0).mean(1))
    model = ShallowNetRegressor(n_neurons=2).fit(X, y)
    assert model.score(X[~bad], y[~bad]) > 0.99


@pytest.mark.parametrize("how", ["weights", "repeats", "bootstrap"])
def test_copies_of_honest_rows_are_no_groups(how):
    rng = np.random.default_rng(0)
    X = rng.standard_t(8, (2000, 5))
    weights = None
    if how == "weights":
        weights = rng.integers(1, 5, len(X))
    else:
        X = X.repeat(3, 0) if how == "repeats" else rng.choice(X, len(X))
    assert RobustCovariance().fit(X, sample_weight=weights).n_outliers_ < 0.005 * len(X)


def test_a_coarse_meter_keeps_its_readings():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 6))
    X[:, 0] = rng.choice([31, 32, 33], 400, p=[0.08, 0.84, 0.08]) + rng.uniform(-0.02, 0.02, 400)
    assert RobustCovariance().fit(X).n_outliers_ <= 2


@pytest.mark.filterwarnings("ignore:The covariance has rank")
@pytest.mark.parametrize(("n", "d", "n_codes"), [(42, 32, 0), (42, 32, 1), (1000, 4, 10)])
def test_a_constant_column_stays_constant(n, d, n_codes):
    X = np.random.default_rng(0).standard_normal((n, d))
    X[:, 2] = np.where(np.arange(n) < n_codes, -9999, 1.25)
    model = RobustCovariance().fit(X)
    assert model.covariance_[2, 2] == pytest.approx(0, abs=1e-12)
    assert not model.support_[:n_codes].any()
    assert model.predict(X[-1:] + 0.5 * np.eye(d)[2]) == -1


def test_a_dropped_class_does_not_bury_the_far_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_t(8, (5000, 6))
    X[:400] = 0.1 * X[:400] + 8
    X[-4:, 0] -= 30
    model = RobustCovariance().fit(X)
    assert not model.support_[:400].any()
    assert sorted(np.argsort(model.score_samples(X))[:4]) == [4996, 4997, 4998, 4999]


def test_far_rows_on_a_groups_side_are_not_of_that_group():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 6))
    X[:300, 0] += 12
    X[-60:] *= 10 ** rng.uniform(2, 5, (60, 1))
    model = RobustCovariance().fit(X)
    causes = model.explain(X).groupby("row")["cause"].first()
    assert set(causes.loc[:299]) == {"group"}
    assert set(causes.loc[5940:]) == {"far"}
