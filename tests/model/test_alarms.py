"""`p_values` and `false_alarm_rate`."""

from copy import copy

import numpy as np
import pytest
from batches import batches
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from streamrobust import PerCategory, RobustCovariance, load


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
    exact = (1 + rankdata(model.score_samples(frame)[kept], "max")) / (1 + kept.sum())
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
    with pytest.warns(UserWarning, match="too few rows for false_alarm_rate=1e-09"):
        flags = copy(model).set_params(false_alarm_rate=1e-9).predict(frame)
    assert_array_equal(flags, model.predict(frame))


def test_a_fit_with_too_few_rows_for_its_rate_says_so_once():
    X = np.random.default_rng(0).standard_normal((300, 3))
    with pytest.warns(UserWarning, match="too few rows for false_alarm_rate=0.001") as caught:
        RobustCovariance(false_alarm_rate=0.001).fit(X).predict(X)
    assert len(caught) == 1


def test_categories_with_too_few_rows_for_a_later_rate_are_named_in_one_warning():
    site = np.repeat([0, 1, 2], [50, 60, 1500])
    X = np.column_stack([np.random.default_rng(0).standard_normal((len(site), 2)), site])
    model = PerCategory(RobustCovariance(), by=2).fit(X).set_params(estimator__false_alarm_rate=0.01)
    with pytest.warns(UserWarning, match="The categories 0.* 1 have too few rows") as caught:
        model.predict(X)
    assert len(caught) == 1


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


@pytest.mark.parametrize("offset", [-0.3, -3.0, -np.inf])
def test_an_assigned_offset_is_saved(offset, tmp_path):
    X = np.random.default_rng(0).standard_normal((1000, 3))
    X[:50] += 5
    model = RobustCovariance().fit(X)
    model.offset_ = offset
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.offset_ == offset
    assert_array_equal(loaded.predict(X) == -1, model.score_samples(X) < offset)
