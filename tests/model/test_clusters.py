"""`clusters_` and `min_separation`, on planted groups."""

import dask.array as da
import numpy as np
import pytest
from batches import BETWEEN, COLUMNS, NAMES, SHIFTS, SIZES, batches
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted
from sklearn.exceptions import NotFittedError

from streamrobust import Cluster, RobustCovariance

FRAME, NUMBERS = batches()
X = FRAME.to_numpy()


@pytest.fixture(scope="module")
def model():
    return RobustCovariance(min_separation=BETWEEN).fit(X)


@pytest.mark.parametrize("sample_size", ["auto", 0])
@pytest.mark.parametrize("law", ["gaussian", "t"])
def test_each_group_is_listed_and_described_the_most_influential_first(law, sample_size):
    frame, numbers = batches(law)
    clusters = RobustCovariance(sample_size=sample_size).fit(frame).clusters_
    assert [(type(c), c.columns, c.dropped) for c in clusters] == [
        (Cluster, [NAMES[j]], True) for j in COLUMNS
    ]
    assert_allclose([c.n_rows for c in clusters], SIZES, rtol=0.02)
    assert_allclose([c.separation for c in clusters], np.abs(SHIFTS), rtol=0.15)
    for number, cluster in enumerate(clusters):
        members = cluster.contains(frame)
        assert (members != (numbers == number)).sum() <= 0.02 * SIZES[number]
        assert cluster.n_rows == members.sum()
        assert cluster.share == members.mean()


def test_columns_without_names_are_given_by_position(model):
    assert [cluster.columns for cluster in model.clusters_] == [[j] for j in COLUMNS]


def test_the_most_telling_column_comes_first():
    rows = np.random.default_rng(0).standard_normal((4000, 5))
    rows[:300] += [0, 14, 0, 0, -20]
    assert [cluster.columns for cluster in RobustCovariance().fit(rows).clusters_] == [[4, 1]]


def test_clean_rows_have_no_clusters():
    assert RobustCovariance().fit(X[NUMBERS < 0]).clusters_ == []


@pytest.mark.parametrize(("least", "dropped"), [(5, [0, 1, 2]), (BETWEEN, [0, 2]), (np.float32(100), [])])
def test_a_group_nearer_than_min_separation_is_listed_and_kept(least, dropped):
    model = RobustCovariance(min_separation=least).fit(X)
    kept = ~np.isin(NUMBERS, dropped)
    assert [cluster.dropped for cluster in model.clusters_] == [number in dropped for number in range(3)]
    assert (model.support_ != kept).sum() <= 10
    assert_allclose(np.diag(model.covariance_), X[kept].var(0), rtol=0.02)
    assert model.converged_


def test_new_rows_are_in_at_most_one_cluster_and_incomplete_ones_in_none(model):
    new, numbers = batches(seed=1)
    rows = new.to_numpy(copy=True)
    both, gap, infinite = np.flatnonzero(numbers == 0)[:3]
    rows[both, 5] = rows[numbers == 1, 5].mean()
    rows[gap, 1] = np.nan
    rows[infinite, 3] = np.inf
    members = np.array([cluster.contains(rows) for cluster in model.clusters_])
    assert members.dtype == bool
    assert members.sum(0)[[both, gap, infinite]].tolist() == [1, 0, 0]
    assert (members != (numbers == np.arange(3)[:, None])).sum() <= 20


def test_shares_are_of_the_complete_rows():
    with pytest.warns(UserWarning, match="hold NaN"):
        first = RobustCovariance().fit(np.vstack([X, X * np.nan])).clusters_[0]
    assert first.share == first.n_rows / len(X)


def test_contains_takes_what_the_other_methods_take(model):
    cluster = model.clusters_[1]
    array, passes = counted(X, (999, 4))
    expected = cluster.contains(X)
    lazy = cluster.contains(array)
    assert isinstance(lazy, da.Array)
    assert passes() == 0
    assert_array_equal(lazy, expected)
    assert_array_equal(cluster.contains(X.reshape(80, 125, 6)), expected.reshape(80, 125))
    assert cluster.contains(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"X has 5 features, but .* expecting 6"):
        cluster.contains(X[:, 1:])


def test_a_cluster_outlives_a_refit():
    model = RobustCovariance().fit(X)
    cluster = model.clusters_[0]
    assert model.fit(X[NUMBERS < 0, :2]).clusters_ == []
    assert cluster.contains(X).sum() == cluster.n_rows


@pytest.mark.parametrize("sample_size", ["auto", 3000, 0])
def test_a_store_gives_what_memory_gives(sample_size):
    array = counted(X, (999, 4))[0]
    options = {"min_separation": BETWEEN, "false_alarm_rate": 0.01, "sample_size": sample_size}
    stored, memory = (RobustCovariance(**options).fit(data) for data in (array, X))
    assert len(stored.clusters_) == 3
    for one, other in zip(stored.clusters_, memory.clusters_, strict=True):
        assert one.n_rows == other.n_rows
        assert one.columns == other.columns
        assert one.dropped == other.dropped
        assert one.separation == pytest.approx(other.separation, rel=1e-3)
        assert_array_equal(one.contains(array), other.contains(X))
    assert_allclose(stored.correlation_, memory.correlation_, atol=1e-9)
    assert_allclose(stored.p_values(array), memory.p_values(X), rtol=0.02, atol=2e-4)
    assert (stored.predict(array) != memory.predict(X)).sum() <= 2


@pytest.mark.parametrize("name", ["clusters_", "offset_"])
def test_an_unfitted_model_has_none(name):
    with pytest.raises(NotFittedError):
        getattr(RobustCovariance(), name)
    assert not hasattr(RobustCovariance(), name)
