"""Batches: runs of rows that are scored as wholes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, holed, low_rank, planted
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning

from streamrobust import RobustCovariance, load

LAWS = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "t5": lambda rng, shape: rng.standard_t(5, shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 0.7, shape),
    "tied": lambda rng, shape: rng.poisson(2, shape).astype(float),
}


def odd(frame):
    return np.flatnonzero(frame["odd"]).tolist()


def test_a_spike_that_no_row_shows_is_left_out():
    case = planted("spike 2", n=20_000, d=12)
    model = RobustCovariance(batch_size=500).fit(case.X)
    assert odd(model.batches_) == [36, 37, 38, 39]
    assert case.excess(model.covariance_) < 1.05 < 3 < case.excess(RobustCovariance().fit(case.X).covariance_)
    assert model.n_outliers_ == (~model.support_).sum() == pytest.approx(2000, abs=5)
    assert not model.support_[case.bad].any()
    assert (model.predict(case.X) == -1).mean() < 0.001


@pytest.mark.parametrize("law", LAWS)
def test_the_column_at_fault_is_named_under_any_law(law):
    X = pd.DataFrame(LAWS[law](np.random.default_rng(0), (15_007, 5)), columns=list("abcde"))
    X.loc[3000:3299, "d"] += np.ceil(X["d"].std())
    batches = RobustCovariance(batch_size=300).fit(X).batches_
    assert odd(batches) == [10]
    assert batches.loc[10, ["start", "stop", "columns"]].tolist() == [3000, 3300, ["d"]]
    assert batches.iloc[-1][["start", "stop", "columns"]].tolist() == [15_000, 15_007, []]


def test_autocorrelated_rows_raise_no_alarm():
    X = lfilter([1], [1, -0.95], np.random.default_rng(0).standard_normal((40_000, 6)), axis=0)
    model = RobustCovariance(batch_size=400).fit(X[:30_000])
    new = model.compare(X[30_000:])
    assert odd(model.batches_) == odd(new) == []
    assert (model.batches_["score"].count(), new["score"].count()) == (75, 25)


def test_only_an_odd_batch_costs_a_pass_and_chunks_do_not_matter():
    X = np.random.default_rng(0).standard_normal((40_000, 4))
    options = {"batch_size": 700, "sample_size": 5000}
    assert RobustCovariance(**options).fit(counted(X, (9000, 4))[0]).n_passes_ == 2
    X[7000:7700, 2] *= 0.5
    array, reads = counted(X, (9000, 4))
    stored, held = (RobustCovariance(**options).fit(one) for one in (array, X))
    assert reads() == 3
    assert stored.n_passes_ == 3
    assert odd(stored.batches_) == [10]
    assert_allclose(stored.batches_["score"], held.batches_["score"], atol=1e-3)
    assert_allclose(stored.covariance_, np.cov(X[held.support_].T), atol=2e-3)


def test_new_rows_are_compared_after_a_save(tmp_path):
    X = np.random.default_rng(0).standard_normal((12_000, 6))
    X[:200] = np.nan
    with pytest.warns(UserWarning, match="hold NaN"):
        model = RobustCovariance(batch_size=200).fit(X[:10_000])
    model.save(tmp_path)
    loaded = load(tmp_path)
    new = X[10_000:]
    pd.testing.assert_frame_equal(loaded.batches_, model.batches_)
    assert np.isnan(loaded.batches_["score"][0])
    assert odd(loaded.compare(new)) == []
    new[400:600, 1] += 0.7
    new[1000:1030] *= 30
    found = loaded.compare(new)
    assert odd(found) == [2, 5]
    assert found["columns"][2] == [1]
    assert odd(loaded.compare(new + 1)) == list(range(10))
    assert loaded.compare(new[:0]).columns.tolist() == ["start", "stop", "score", "odd", "columns"]


def test_many_gaps_make_no_batch_odd_and_hide_none():
    X = holed(np.random.default_rng(0).standard_normal((12_000, 5)), 0.05)
    X[600:900, :3] = np.nan
    X[3000:3300, 4] += 1
    assert odd(RobustCovariance(batch_size=300, nan_policy="use").fit(X).batches_) == [10]


def test_a_batch_of_wide_rows():
    X = low_rank(1500, 220)[0]
    X[500:550] += 0.5
    model = RobustCovariance(batch_size=50).fit(X)
    assert len(model._baseline().scales) == 220  # the batches were compared without correlations
    assert odd(model.batches_) == [10]


def test_no_more_is_left_out_than_max_contamination():
    X = np.random.default_rng(0).standard_normal((20_000, 4))
    X[:4000, 0] += 0.6
    with pytest.warns(ConvergenceWarning, match="Only 4 of the 8 odd batches"):
        model = RobustCovariance(batch_size=500, max_contamination=0.11).fit(X)
    assert_array_equal(model.batches_["odd"], np.arange(40) < 8)


@pytest.mark.parametrize("heavy", [None, 3])
def test_odd_batches_and_far_rows_share_max_contamination(heavy):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 4))
    X[:3000, 0] += 2
    far = np.arange(len(X)) % 7 == 0
    X[far] += 30
    X[-4000:] = np.nan
    weights = np.where(np.arange(len(X)) < 1000, heavy or 1, 1)
    model = RobustCovariance(batch_size=250)
    with pytest.warns(ConvergenceWarning, match="of the 12 odd batches"), pytest.warns(match="hold NaN"):
        model.fit(X, sample_weight=weights if heavy else None)
    dropped = np.average(~model.support_[:-4000], weights=weights[:-4000])
    assert 0.21 < dropped <= 0.25
    assert not model.support_[far].any()


def test_rows_that_are_far_and_in_an_odd_batch_count_once():
    X = np.random.default_rng(0).standard_normal((20_000, 4))
    X[:4000] += 30
    X[:4000:10] -= 30
    model = RobustCovariance(batch_size=500).fit(X)
    assert not model.support_[:4000].any()
    assert model.converged_


def test_what_cannot_be_done_is_refused(fitted, spike):
    assert not hasattr(fitted, "batches_")
    with pytest.raises(ValueError, match="without batch_size"):
        fitted.compare(spike.X)
    with pytest.raises(ValueError, match="batch_size must be"):
        RobustCovariance(batch_size=1).fit(spike.X)
    with pytest.raises(ValueError, match=r"too little for 5,000 batches.*raise batch_size"):
        RobustCovariance(batch_size=2, memory_limit="4.5MB").fit(spike.X)
