"""`p_values` and `false_alarm_rate`."""

from copy import copy

import numpy as np
import pytest
from batches import batches
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from streamrobust import RobustCovariance


@pytest.fixture(scope="module", params=["gaussian", "t"])
def case(request):
    """A model, its rows, and new honest rows of the same law."""
    frame, _ = batches(request.param, 20_000)
    new, numbers = batches(request.param, 100_000, seed=1)
    return RobustCovariance().fit(frame), frame, new[numbers < 0]


def test_a_p_value_is_the_share_of_kept_rows_that_are_as_abnormal(case):
    model, frame, _ = case
    p = model.p_values(frame)
    kept = model.support_
    exact = rankdata(model.score_samples(frame)[kept], "max") / kept.sum()
    assert (p[kept] >= exact - 1e-12).all()
    assert_allclose(p[kept], exact, rtol=0.02, atol=3 / kept.sum())
    assert set(p[~kept]) == {0}


@pytest.mark.parametrize("rate", [0.005, 0.05, 0.5])
def test_the_rate_holds_on_new_honest_rows(rate, case):
    model, _, new = case
    alarmed = copy(model).set_params(false_alarm_rate=rate)
    flagged = alarmed.predict(new) == -1
    assert flagged.mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / 18_000))
    assert_array_equal(flagged, model.p_values(new) <= rate)
    assert_array_equal(flagged, alarmed.decision_function(new) < 0)


def test_the_rate_changes_the_flags_and_nothing_else(case):
    model, frame, _ = case
    alarmed = RobustCovariance(false_alarm_rate=0.02)
    flags = alarmed.fit_predict(frame)
    for name in "location_", "covariance_", "support_", "n_outliers_", "clusters_":
        assert_array_equal(getattr(alarmed, name), getattr(model, name))
    assert_array_equal(alarmed.score_samples(frame), model.score_samples(frame))
    assert (flags[~model.support_] == -1).all()
    assert 0.019 < (flags[model.support_] == -1).mean() <= 0.02


def test_a_rate_below_one_row_flags_only_the_dropped_rows(case):
    model, frame, _ = case
    assert_array_equal(copy(model).set_params(false_alarm_rate=1e-9).predict(frame), model.predict(frame))


def test_a_wrong_rate_is_refused_after_the_fit_too(case):
    model, frame, _ = case
    with pytest.raises(ValueError, match="false_alarm_rate must be None or a share above 0 and below 1"):
        copy(model).set_params(false_alarm_rate=5).predict(frame)


@pytest.mark.filterwarnings("ignore:The fit reached max_contamination")
def test_bad_rows_that_had_to_be_kept_have_the_least_p_values():
    X = np.random.default_rng(0).standard_normal((5000, 8))
    X[:500] *= 30
    model = RobustCovariance(max_contamination=0.05).fit(X)
    p = model.p_values(X)
    n_kept = model.support_.sum()
    assert_array_equal(p > 0, model.support_)
    assert np.median(p[:500][model.support_[:500]]) < 0.6 * (500 - model.n_outliers_) / n_kept


def test_tied_rows_are_never_flagged_beyond_the_rate():
    X = np.random.default_rng(0).integers(2, size=(4000, 2))
    assert (RobustCovariance(false_alarm_rate=0.1).fit_predict(X) == 1).all()


def test_an_assigned_offset_holds_until_the_next_fit():
    X = np.random.default_rng(0).standard_normal((1000, 3))
    model = RobustCovariance().fit(X)
    model.offset_ = np.median(model.score_samples(X))
    assert (model.decision_function(X) < 0).sum() == (model.predict(X) == -1).sum() == 500
    assert model.fit(X).offset_ == -1
