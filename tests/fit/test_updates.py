"""`partial_fit`, and `half_life`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, factor, holed, low_rank, planted
from scipy.linalg import eigvalsh
from sklearn.exceptions import ConvergenceWarning

from streamrobust import RobustCovariance, load
from streamrobust.datasets import make_corrupted

FIXTURES = Path(__file__).parent.parent / "fixtures"


def in_parts(X, n_parts, **options):
    model = RobustCovariance(**options)
    for part in np.array_split(X, n_parts):
        model.partial_fit(part)
    return model


@pytest.mark.parametrize("kind", ["spike 4", "cluster 4", "scatter 5"])
def test_corruption_that_begins_late_is_found(kind):
    case = planted(kind, n=40_000, d=10)
    order = np.r_[:16_000, np.random.default_rng(0).permutation(np.arange(16_000, 40_000))]
    model = in_parts(case.X[order], 10)
    assert case.excess(model.covariance_) < 1.2
    assert (model.n_samples_, model.n_outliers_) == (40_000, pytest.approx(4000, rel=0.03))
    assert not hasattr(model, "support_")


def stream(first, later, size, **options):
    model = RobustCovariance(**options).fit(first)
    for start in range(0, len(later), size):
        model.partial_fit(later[start : start + size])
    return model


@pytest.mark.filterwarnings("ignore:.*new rows stand apart")
@pytest.mark.parametrize("size", [5, 40, 600])
@pytest.mark.parametrize("sizes", ["equal", "varied", "growing"])
def test_bad_rows_that_begin_late_are_bounded_in_parts_of_any_size(sizes, size):
    rng, n = np.random.default_rng(0), 1200 if size == 5 else 4800
    first, later = rng.standard_t(6, (1200, 3)), rng.standard_t(6, (n, 3))
    bad = rng.random(n) < 0.15
    shifts = {
        "equal": np.full(n, 12),
        "varied": 10 ** rng.uniform(0, 3, n),
        "growing": np.geomspace(1, 300, n),
    }
    later[bad, 0] += shifts[sizes][bad]
    assert factor(stream(first, later, size).covariance_, np.vstack([first, later[~bad]])) < 2


@pytest.mark.parametrize("size", [10, 300])
def test_skewed_parts_keep_their_rows(size):
    X = np.random.default_rng(0).lognormal(0, 0.8, (2400, 4))
    model = stream(X[:600], X[600:], size)
    assert model.n_outliers_ < 0.01 * len(X)
    assert factor(model.covariance_, X) < 1.6


@pytest.mark.filterwarnings("ignore:.*new rows stand apart")
def test_faulty_rows_do_not_blind_a_monitor():
    rng = np.random.default_rng(0)
    healthy, faulty = rng.standard_t(10, (1500, 20)), rng.standard_t(10, (600, 20))
    faulty[:, 3] *= 10
    model = RobustCovariance(false_alarm_rate=0.01).fit(healthy)
    before = np.mean(model.predict(faulty[100:]) == -1)
    after = np.mean(model.partial_fit(faulty[:100]).predict(faulty[100:]) == -1)
    assert after > 0.75 * before > 0.4


def test_many_updates_make_up_for_the_honest_rows_that_a_cut_costs():
    data = make_corrupted(120_000, 16, random_state=3)
    model = RobustCovariance(progress=False)
    for part in np.split(np.random.default_rng(0).permutation(data.X), 60):
        model.partial_fit(part)
    oracle, kept = data.oracle_covariance(), np.cov(data.X[model.predict(data.X) == 1].T)
    assert abs(eigvalsh(kept, oracle) - 1).max() > 0.015
    assert abs(eigvalsh(model.covariance_, oracle) - 1).max() < 0.007


def test_a_heavy_tail_gathers_no_groups():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120_000, 16)) / np.sqrt(rng.chisquare(5, (120_000, 1)) / 3)
    model = in_parts(X, 12)
    assert sum(cluster.n_rows for cluster in model.clusters_) < 100
    assert_allclose(model.covariance_, np.cov(X.T), atol=0.03)


def test_a_part_that_is_all_bad_does_not_bend_the_model():
    X = np.random.default_rng(0).standard_normal((8000, 5))
    model = RobustCovariance().fit(X[:6000])
    with pytest.warns(ConvergenceWarning, match="new rows stand apart"):
        model.partial_fit(X[6000:] + 9 * np.eye(5)[2])
    assert_allclose(model.location_, 0, atol=0.05)
    assert (model.clusters_[0].columns, model.converged_) == ([2], False)


@pytest.mark.parametrize(
    "options", [{}, {"nan_policy": "use", "flag_cells": True}, {"batch_size": 250, "shrinkage": "auto"}]
)
def test_a_save_and_a_store_change_no_update(options, tmp_path):
    X = np.random.default_rng(0).permutation(planted("shift 9", n=9000, d=5).X)
    X = holed(X, 0.03 * ("nan_policy" in options))
    (model := RobustCovariance(**options).fit(X[:5000])).save(tmp_path)
    array, reads = counted(X[5000:], (900, 5))
    loaded = load(tmp_path).partial_fit(array)
    assert reads() == loaded.n_passes_ == 1
    assert_array_equal(loaded.covariance_, model.partial_fit(X[5000:]).covariance_)
    assert_array_equal(loaded.p_values(X), model.p_values(X))
    assert_allclose(model.covariance_, RobustCovariance(**options).fit(X).covariance_, rtol=0.02, atol=2)


def test_single_rows_add_up_to_the_plain_estimates():
    X = np.random.default_rng(0).uniform(size=(400, 3))
    model = RobustCovariance(model="heavy-tailed").fit(X[:300])
    for i in range(300, 401):
        model.partial_fit(X[i : i + 1])
    assert (model.n_samples_, model.n_outliers_) == (400, 0)
    assert_allclose(model.covariance_, np.cov(X.T))


def test_a_stream_that_begins_with_few_rows_outgrows_its_shrinkage():
    X = np.random.default_rng(0).standard_normal((6000, 30))
    model = RobustCovariance().partial_fit(X[:25])
    assert model.shrinkage_ > 0
    for part in np.array_split(X[25:], 30):
        model.partial_fit(part)
    assert (model.shrinkage_, model.n_outliers_ < 20) == (0, True)
    assert_allclose(model.covariance_, np.cov(X.T), atol=0.02)


def test_a_wide_stream_finds_a_late_cluster():
    X, bad, _ = low_rank(3000, 210, "cluster", 0.05)
    model = in_parts(X, 3)
    assert ((model.predict(X) == -1) != bad).mean() < 0.005


def test_the_state_stays_bounded_while_new_groups_keep_coming():
    rng, model, sizes = np.random.default_rng(0), RobustCovariance(), []
    for _ in range(80):
        X, direction = rng.standard_normal((600, 12)), rng.standard_normal(12)
        X[:30] += 12 * direction / np.linalg.norm(direction)
        sizes.append(len(pickle.dumps(model.partial_fit(X))))
    assert len(model.clusters_) <= 32
    assert sizes[-1] < 1.1 * sizes[50]
    assert_allclose(model.covariance_, np.eye(12), atol=0.04)


def test_half_life_weighs_rows_by_their_age_however_they_are_parted():
    X = np.random.default_rng(0).uniform(size=(6000, 3)) + np.linspace(0, 0.5, 6000)[:, None]
    weights, options = 0.5 ** (np.arange(6000)[::-1] / 1000), {"half_life": 1000, "model": "heavy-tailed"}
    for model in RobustCovariance(**options).fit(X), in_parts(X, 7, **options):
        assert_allclose(model.location_, np.average(X, 0, weights))
        assert_allclose(model.covariance_, np.cov(X.T, aweights=weights))


def test_an_odd_batch_of_an_update_is_left_out():
    X = np.random.default_rng(0).standard_normal((12_000, 4))
    X[10_500:10_750, 3] += 1
    model = RobustCovariance(batch_size=250).fit(X[:10_000]).partial_fit(X[10_000:])
    assert model.batches_.query("odd")[["start", "columns"]].to_numpy().tolist() == [[500, [3]]]
    assert_allclose(model.location_, np.delete(X, np.s_[10_500:10_750], 0).mean(0), atol=2e-3)


def test_a_refused_update_changes_nothing(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((500, 2)), columns=["a", "b"])
    before = (model := RobustCovariance(nan_policy="raise").fit(frame)).covariance_
    with pytest.raises(ValueError, match="hold NaN"):
        model.partial_fit(frame.where(frame > -2))
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame[["b", "a"]])
    with pytest.raises(ValueError, match="cannot change assume_centered"):
        model.set_params(assume_centered=True).partial_fit(frame)
    with pytest.raises(ValueError, match="keeps no checkpoint"):
        model.set_params(assume_centered=False, checkpoint=tmp_path).partial_fit(frame)
    assert (model.n_samples_, model.covariance_ is before) == (500, True)


@pytest.mark.parametrize("name", ["covariance-v1-ranked.zarr", "covariance-v2.zarr"])
def test_an_earlier_format_needs_a_refit(name):
    with pytest.raises(ValueError, match="needs a refit to take more rows"):
        load(FIXTURES / name).partial_fit(np.zeros((5, 3)))


@pytest.mark.parametrize("power_transform", [False, True])
def test_a_part_without_a_complete_row_changes_no_estimate(power_transform):
    rows = np.random.default_rng(0).lognormal(size=(1000, 3))
    model = RobustCovariance(power_transform=power_transform).fit(rows)
    covariance = model.covariance_
    with pytest.warns(UserWarning, match="5 of 5 rows hold NaN"):
        model.partial_fit(np.full((5, 3), np.nan))
    assert (model.covariance_ == covariance).all()
    assert model.n_missing_ == 5
