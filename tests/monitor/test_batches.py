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


def slow(rho, n, d):
    """AR(1) columns of variance 1."""
    noise = np.random.default_rng(0).standard_normal((n + 2000, d))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=0)[2000:]


@pytest.mark.parametrize(
    ("rho", "size", "count", "d"), [(0.99, 20, 20, 10), (0.95, 100, 20, 50), (0.99, 1000, 5, 10)]
)
def test_a_short_fit_of_slow_rows_passes_new_ones_but_no_gross_shift(rho, size, count, d, tmp_path):
    X = slow(rho, size * (count + 40), d)
    RobustCovariance(batch_size=size, random_state=0).fit(X[: size * count]).save(tmp_path)
    model = load(tmp_path)
    new = X[size * count :]
    assert odd(model.batches_) == odd(model.compare(new)) == []
    new[:size, 1] += 100
    assert odd(model.compare(new)) == [0]


def test_a_shift_shows_among_slow_rows():
    X = slow(0.95, 30_000, 4)
    X[[*range(4000, 4400), *range(28_000, 28_400)], 2] += 3
    model = RobustCovariance(batch_size=400, random_state=0).fit(X[:24_000])
    for found in model.batches_, model.compare(X[24_000:]):
        assert odd(found) == [10]
        assert found["columns"][10] == [2]


@pytest.mark.filterwarnings("ignore:.*hold NaN")
@pytest.mark.parametrize("policy", ["omit", "use"])
def test_a_column_that_goes_empty_is_named_unless_it_often_does(policy, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((5000, 4)), columns=list("abcd"))
    batch = X.index // 100
    X.loc[batch.isin([2, 9, 20, 21, 33, 41]), "a"] = np.nan
    X.loc[batch.isin([5, 6, 7, 43]), "b"] = np.nan
    X.loc[(X.index % 10 == 0) | (batch == 45) & (X.index % 4 > 0), "c"] = np.nan
    X.loc[batch == 47, ["b", "d"]] = np.nan
    RobustCovariance(batch_size=100, nan_policy=policy).fit(X[:4000]).save(tmp_path)
    model = load(tmp_path)
    assert model.batches_.query("odd")["columns"].to_dict() == {5: ["b"], 6: ["b"], 7: ["b"]}
    assert model.n_outliers_ < 10
    expected = {3: ["b"], 5: ["c"], 7: ["b", "d"]}
    assert model.compare(X[4000:]).query("odd")["columns"].to_dict() == expected
    assert model.partial_fit(X[4000:]).batches_.query("odd")["columns"].to_dict() == expected


def test_empty_cells_are_counted_across_chunks():
    X = np.random.default_rng(0).standard_normal((9000, 3))
    model = RobustCovariance(batch_size=700).fit(X)
    X[2200:2700, 1] = np.nan
    stored = model.compare(counted(X, (2500, 3))[0])
    assert odd(stored) == [3]
    assert_allclose(stored["score"], model.compare(X)["score"], atol=1e-3)


def test_a_batch_gets_the_ends_of_its_kept_columns():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((1050, 2)), columns=["a", "b"])
    model = RobustCovariance(batch_size=100).fit(X)
    X["at"] = pd.date_range("2026-01-01", periods=len(X), freq="min", tz="Europe/Oslo")
    X["id"] = pd.array([None, *range(2**60 + 1, 2**60 + len(X))], "Int64")
    found = model.compare(X, keep=["at", "id"])
    assert found["first_at"].tolist() == X["at"][found["start"]].tolist()
    assert found["last_at"].tolist() == X["at"][found["stop"] - 1].tolist()
    assert found["last_id"][0] == 2**60 + 99
    assert model.compare(X[["a", "b", "at"]][:0], keep="at").columns[-1] == "last_at"
    with pytest.raises(ValueError, match="'when'"):
        model.compare(X, keep=["at", "when"])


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
    X[:200] = X[600:800] = X[1200:1400] = np.nan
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


@pytest.mark.filterwarnings("ignore:.*have no values")
def test_usual_gaps_make_no_batch_odd_and_hide_none():
    X = holed(np.random.default_rng(0).standard_normal((12_000, 5)), 0.05)
    X[600:900, :3] = X[4500:4800, :3] = X[9000:9300, :3] = np.nan
    X[3000:3300, 4] += 1
    assert odd(RobustCovariance(batch_size=300, nan_policy="use").fit(X).batches_) == [10]


def test_a_batch_of_wide_rows():
    X = low_rank(1500, 220)[0]
    X[500:550] += 0.5
    model = RobustCovariance(batch_size=50).fit(X)
    assert len(model._fitted.baseline().scales) == 220  # the batches were compared without correlations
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


def test_a_batch_that_keeps_no_row_takes_no_pass_to_weigh():
    X = np.random.default_rng(0).standard_normal((10_000, 4))
    X[:1000] += 30
    free = RobustCovariance(batch_size=500, half_life=1e5, sample_size=2000).fit(X)
    short = RobustCovariance(**free.get_params() | {"max_passes": 3}).fit(X)
    assert short.converged_
    assert odd(short.batches_) == [0, 1]
    assert_allclose(short.covariance_, free.covariance_)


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
