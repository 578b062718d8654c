"""Whole fits against planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import counted, planted
from sklearn.metrics import f1_score, roc_auc_score

from streamrobust import RobustCovariance
from streamrobust.datasets import make_corrupted

CASES = [
    ("scatter 5", 0.4),
    ("scatter 0.2", 0.15),
    ("shift 7", 0.1),
    ("shift 9", 0.35),
    ("ladder", 0.1),
    ("cluster 2.5", 0.1),
    ("cluster 5", 0.2),
    ("cluster 15", 0.4),
    ("spike 4", 0.02),
    ("spike 4", 0.1),
    ("spike 5", 0.2),
    ("spike 5", 0.4),
    ("shell", 0.1),
    ("mean", 0.1),
    ("mixed", 0.18),
]


@pytest.mark.parametrize("sample_size", ["auto", 0])
@pytest.mark.parametrize(("kind", "fraction"), CASES)
def test_the_fit_is_as_good_as_knowing_the_bad_rows(kind, fraction, sample_size):
    case = planted(kind, fraction, n=20_000, d=24)
    limit = 0.25 if fraction <= 0.2 else 0.45
    model = RobustCovariance(max_contamination=limit, sample_size=sample_size, random_state=0).fit(case.X)
    assert (model.model_, model.converged_) == ("gaussian", True)
    assert case.excess(model.covariance_) < 1.05
    assert np.linalg.norm((model.location_ - case.X[~case.bad].mean(0)) @ np.linalg.inv(case.root)) < 0.01
    assert f1_score(case.bad, ~model.support_) > 0.97
    assert roc_auc_score(case.bad, -model.score_samples(case.X)) > 0.99


@pytest.mark.parametrize(("n", "d"), [(60, 1), (50, 5), (200, 20), (2000, 3), (5000, 30)])
def test_clean_data_keeps_its_rows_and_its_covariance(n, d):
    dropped = 0
    for seed in range(8):
        X = planted("mean", 0, n, d, seed).X
        model = RobustCovariance(random_state=seed).fit(X)
        assert model.model_ == "gaussian"
        assert_allclose(model.covariance_, np.cov(X[model.support_].T), rtol=1e-7, atol=1e-7)
        dropped += model.n_outliers_
    assert dropped <= 10  # half a row a fit is expected


def test_the_rule_flags_new_rows_that_distance_cannot_see():
    case = planted("shell", n=40_000, d=32)
    model = RobustCovariance(random_state=0).fit(case.X[::2])
    new = case.X[1::2]
    bad = case.bad[1::2]
    assert roc_auc_score(bad, model.mahalanobis(new)) < 0.6
    assert f1_score(bad, model.predict(new) == -1) > 0.99


@pytest.mark.parametrize(("kind", "fraction"), [("mean", 0), ("spike 4", 0.1), ("cluster 3", 0.1)])
def test_a_tall_store_takes_two_passes_and_leaves_no_bias(kind, fraction):
    case = planted(kind, fraction, n=1_000_000, d=12)
    array, passes = counted(case.X.astype(np.float32), (50_000, 12))
    model = RobustCovariance(random_state=0).fit(array)
    assert model.n_passes_ == passes() == 2
    assert case.excess(model.covariance_) < 1.1


def test_a_discriminant_does_not_drift_off_a_wide_tables_spike():
    """With this seed the first suspects also differ along axes that are noise."""
    data = make_corrupted(250_000, 64, dtype=np.float32, random_state=0)
    model = RobustCovariance(random_state=0).fit(data.X)
    assert data.error(model.covariance_) < 1.02 * data.error(data.oracle_covariance())


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_two_sided_spike_loses_both_halves_or_neither(seed):
    case = planted("spike 2", 0.1, n=50_000, d=32, seed=seed)
    model = RobustCovariance(random_state=0).fit(case.X)
    assert np.linalg.norm((model.location_ - case.X[~case.bad].mean(0)) @ np.linalg.inv(case.root)) < 0.03
    assert case.error(model.covariance_) < 1.01 * case.error(np.cov(case.X.T))


def test_a_sample_too_small_to_see_a_spike_leads_on_to_the_source():
    case = planted("spike 4", 0.02, n=50_000, d=24)
    array, passes = counted(case.X, (5000, 24))
    model = RobustCovariance(sample_size=500, random_state=0).fit(array)
    assert 3 < model.n_passes_ == passes() < 40
    assert case.excess(model.covariance_) < 1.05


@pytest.mark.parametrize(("fraction", "n", "d"), [(0.001, 4_000_000, 12), (0.002, 1_000_000, 20)])
def test_more_rows_bring_fainter_corruption_into_view(fraction, n, d):
    case = planted("spike 4", fraction, n, d)
    oracles = case.error(np.cov(case.X[~case.bad].T))
    assert case.error(np.cov(case.X.T)) > 1.5 * oracles
    for seed in range(3):
        model = RobustCovariance(random_state=seed).fit(case.X)
        assert case.error(model.covariance_) < 1.1 * oracles
        assert model.n_passes_ <= 3


@pytest.mark.parametrize("freedom", [5, 20, 50])
def test_heavy_tails_are_not_taken_for_corruption(freedom):
    def student(rng, shape):
        return rng.standard_normal(shape) / np.sqrt(rng.chisquare(freedom, (shape[0], 1)) / (freedom - 2))

    case = planted("scatter 30", 0.05, n=20_000, d=32, law=student)
    model = RobustCovariance(random_state=0).fit(case.X)
    assert model.model_ == "heavy-tailed" or freedom == 50  # which these rows cannot tell from Gaussian
    assert case.excess(model.covariance_) < 1.2
    assert model.support_[~case.bad].mean() > (0.98 if freedom == 50 else 0.995)
    assert not model.support_[case.bad].any()


def test_indicator_columns_keep_their_variance_and_hide_no_far_group():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((20_000, 3)) < 0.1, rng.standard_normal((20_000, 12))])
    X[:2000] += 30
    model = RobustCovariance(random_state=0).fit(X)
    assert not model.support_[:2000].any()
    assert_allclose(model.covariance_, np.cov(X[2000:].T), atol=0.003)


def test_a_known_mean_stays_zero():
    case = planted("cluster 4", n=10_000)
    X = case.X - case.mean
    model = RobustCovariance(assume_centered=True, random_state=0).fit(X)
    assert not model.location_.any()
    assert case.excess(model.covariance_) < 1.05
    moved = X[~case.bad] + 300
    model.fit(moved)
    assert_allclose(model.covariance_, moved.T @ moved / len(moved), rtol=0.01)


def test_units_offsets_and_huge_values_change_hardly_a_flag(spike, fitted):
    X = spike.X * np.logspace(-12, 12, 20)
    X[:, 10] += 1e9
    X[-3:, :2] = [[1e308, -1e308], [1e200, 0], [0, 1e40]]
    model = RobustCovariance(random_state=0).fit(X)
    assert (model.support_ != fitted.support_).sum() <= 10  # other values make another pilot
    assert model.n_missing_ == 0
    assert spike.excess(model.covariance_ / np.outer(*[np.logspace(-12, 12, 20)] * 2)) < 1.05


@pytest.mark.filterwarnings("ignore:The covariance has rank")
@pytest.mark.parametrize("model", ["auto", "heavy-tailed"])
@pytest.mark.parametrize("code", [-9999, 9.97e36, np.finfo(float).max])
def test_fill_codes_leave_no_trace_in_constant_and_rare_columns(code, model):
    X = np.column_stack([planted("mean", 0, d=5).X, np.full(10_000, 0.7), np.arange(10_000) % 50 == 0])
    X[:500] = code
    fit = RobustCovariance(model=model, random_state=0).fit(X)
    assert not fit.support_[:500].any()
    assert_allclose(fit.location_, X[fit.support_].mean(0))
    assert_allclose(fit.covariance_, np.cov(X[fit.support_].T), atol=1e-9)


@pytest.mark.filterwarnings("ignore:The covariance has rank")
def test_dependent_and_constant_columns_are_fitted_in_their_subspace(spike):
    X = np.column_stack([np.full(len(spike.X), 0.1), spike.X, spike.X[:, 0] - 2 * spike.X[:, 1]])
    model = RobustCovariance(random_state=0).fit(X)
    assert model.rank_ == 20
    assert spike.excess(model.covariance_[1:-1, 1:-1]) < 1.05
    assert not model.covariance_[0].any()
    constant = RobustCovariance().fit(np.ones((50, 3)))
    assert (constant.rank_, constant.n_outliers_, constant.covariance_.any()) == (0, 0, False)
    assert constant.predict([[1, 1, 1], [1, 2, 1]]).tolist() == [1, -1]
