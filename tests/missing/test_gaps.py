"""Incomplete rows count under nan_policy="use"."""

import numpy as np
import pandas as pd
import pytest
import realistic
import twins
from numpy.testing import assert_allclose, assert_array_equal
from planted import chained, counted, holed, planted
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

from streamrobust import RobustCovariance


def fit(X, **options):
    return RobustCovariance(nan_policy="use", **options).fit(X)


@pytest.mark.parametrize(
    ("share", "sample_size", "passes"), [(0.3, "auto", 1), (0.05, 2000, 4), (0.3, 2000, 7)]
)
def test_the_estimates_are_those_of_plain_em(share, sample_size, passes):
    case = chained(20_000, 4)
    X = holed(case.X, share)
    X = X[~np.isnan(X).all(1)]
    array, reads = counted(X, (3000, 4))
    model = fit(array, sample_size=sample_size)
    assert reads() == model.n_passes_ <= passes
    mean, covariance = twins.em(X[model.predict(X) == 1], 100)
    assert case.error(model.covariance_ - covariance + case.root.T @ case.root) < 0.2 * case.error(covariance)
    assert_allclose(model.location_, mean, atol=0.005)
    assert model.n_missing_ == 0
    assert model.converged_


def test_gaps_that_follow_another_column_bias_nothing():
    case = chained(8000, 3)
    X = np.where((case.X[:, :1] > case.mean[0] + 0.5) & [False, True, False], np.nan, case.X)
    with pytest.warns(UserWarning, match=r"columns 1 \(2,519\)\. .*nan_policy='use'"):
        assert abs(RobustCovariance().fit(X).location_ - case.mean)[1] > 1
    assert_allclose(fit(X).location_, case.mean, atol=0.2)


def test_the_option_is_named_only_when_many_rows_are_lost():
    with pytest.warns(UserWarning, match="left out") as caught:
        RobustCovariance().fit(holed(chained(1000, 3).X, 0.01))
    assert "nan_policy" not in str(caught[0].message)


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_a_tight_cluster_keeps_its_rows_that_have_gaps(seed):
    case = planted("cluster 5", d=16, seed=seed)
    support = fit(holed(case.X, 0.02)).support_
    assert support[~case.bad].mean() > 0.997
    assert support[case.bad].mean() < 0.02


@pytest.mark.parametrize("kind", ["spike 5", "cluster 5", "scatter 6", "ladder"])
@pytest.mark.parametrize("share", [0.02, 0.2])
def test_bad_rows_are_found_on_the_cells_that_they_have(kind, share):
    case = planted(kind, d=16)
    X = holed(case.X, share)
    model = fit(X)
    oracle = fit(X[~case.bad])
    assert case.error(model.covariance_) < 1.2 * case.error(oracle.covariance_)
    assert model.support_[~case.bad].mean() > 0.99 > 0.17 > model.support_[case.bad].mean()
    assert model.n_outliers_ == (model.predict(X) == -1).sum()


def test_the_search_over_the_source_sees_incomplete_rows():
    case = planted("spike 5", n=30_000, d=8)
    X = holed(case.X, 0.05)
    array, _ = counted(X, (4000, 8))
    model = fit(array, sample_size=0)
    assert model.n_passes_ > fit(array).n_passes_  # the search's steps read the source
    assert ((model.predict(X) == -1) == case.bad).mean() > 0.99


def test_a_batch_that_is_all_incomplete_is_found():
    case = planted("shift 8", d=8)
    case.X[case.bad, 3] = np.nan
    assert (fit(case.X).support_ != case.bad).mean() > 0.995


def test_without_gaps_the_fit_is_the_usual_one_and_scores_new_incomplete_rows(spike, fitted):
    model = fit(spike.X, random_state=0)
    assert_array_equal(model.covariance_, fitted.covariance_)
    assert_array_equal(model.score_samples(spike.X), fitted.score_samples(spike.X))
    flagged = model.predict(holed(spike.X, 0.02)) == -1
    assert flagged[~spike.bad].mean() < 0.005 < 0.85 < flagged[spike.bad].mean()


def test_a_rows_results_are_those_of_its_cells():
    X = holed(chained(500, 5).X, 0.2)
    X[7] = np.nan
    with pytest.warns(UserWarning, match="1 of 500 rows have no values"):
        model = fit(X)
    assert model.n_missing_ == 1
    assert model.predict(X)[7] == -1
    assert np.isnan(model.transform(X)).any(1).sum() == 1
    X = np.delete(X, 7, 0)
    mean = model.location_
    covariance = model.covariance_
    assert_allclose(model.mahalanobis(X), [twins.distance2(x, np.isnan(x), mean, covariance) for x in X])
    densities = [
        multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(x[seen])
        for x, seen in zip(X, np.isfinite(X), strict=True)
    ]
    assert model.score(X) == pytest.approx(np.mean(densities))


def test_false_alarms_do_not_depend_on_the_number_of_gaps():
    X = chained(40_000, 12).X
    X[::2, 1:] = holed(X[::2, 1:], 0.4)
    flagged = fit(X, false_alarm_rate=0.02).predict(X) == -1
    assert_allclose([flagged[::2].mean(), flagged[1::2].mean()], 0.02, rtol=0.25)


@pytest.mark.parametrize("make", [realistic.ledger, realistic.survey, realistic.classes])
def test_gaps_make_no_groups_in_skewed_or_tied_tables(make):
    X = make(np.random.default_rng(0), 4000)
    whole = RobustCovariance().fit(X)
    model = fit(holed(X, 0.15))
    assert model.n_outliers_ < whole.n_outliers_ + 20
    assert_allclose(np.diag(model.covariance_), np.diag(whole.covariance_), rtol=0.15)


def test_constant_and_dependent_columns_stay_so():
    X = chained(3000, 3).X
    X = np.column_stack([X, X[:, 0] + X[:, 2], np.full(3000, 0.1)])
    gappy = holed(X, 0.1)
    with pytest.warns(UserWarning, match="rank 3 of 5"):
        model = fit(gappy)
    assert model.n_outliers_ < 3
    one = np.isnan(gappy[:, [0, 2, 3]]).sum(1) == 1
    assert_allclose(model.impute(gappy)[one][:, [0, 2, 3, 4]], X[one][:, [0, 2, 3, 4]], atol=1e-5)


def test_huge_values_and_the_rows_order_change_nothing():
    X = holed(chained(3000, 5).X, 0.1)
    plain = fit(X[3:])
    X[:3, 1] = [1e300, -1e200, 1e30]
    model = fit(X)
    assert not model.support_[:3].any()
    assert_allclose(model.covariance_, plain.covariance_, rtol=0.01)
    assert_array_equal(fit(np.where(np.isnan(X), np.inf, X)[::-1]).covariance_, model.covariance_)


def test_a_rare_column_and_a_known_mean():
    case = chained(60_000, 4)
    X = case.X - case.mean
    X[np.arange(60_000) % 200 > 0, 2] = np.nan
    model = fit(X, assume_centered=True, sample_size=20_000)
    assert model.converged_
    assert not model.location_.any()
    assert case.error(model.covariance_) < 0.4


@pytest.mark.parametrize("n", [30, 60, 200])
def test_a_small_table_keeps_its_rank_and_its_rows(n):
    case = planted("mean", 0, n, 8)
    model = fit(holed(case.X, 0.2))
    assert model.rank_ == 8
    assert model.n_outliers_ <= 2
    assert case.excess(model.covariance_) < 3


def test_too_few_passes_are_warned_of():
    with pytest.warns(ConvergenceWarning, match="still moving"):
        assert fit(holed(chained(20_000, 8).X, 0.2), sample_size=3000, max_passes=2).n_passes_ == 2


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (slice(None), slice(0), "'a' have no values"),
        (slice(3, None), slice(0), "'a' have at most 3 values"),
        (slice(10, None), slice(0), "'a' have too few values in a sample"),
        (slice(2000), slice(2000, None), r"never seen together.*\('a', 'c'\)"),
    ],
)
def test_what_cannot_be_estimated_is_named(first, second, message):
    frame = pd.DataFrame(chained(5000, 3).X, columns=list("abc"))
    frame.iloc[first, 0] = frame.iloc[second, 2] = np.nan
    with pytest.raises(ValueError, match=message):
        fit(frame, sample_size=200)
