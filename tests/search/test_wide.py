"""Tables with too few rows for their columns, or too many columns for the spectrum."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, holed, low_rank, planted, topics
from sklearn.covariance import LedoitWolf, shrunk_covariance

from streamrobust import RobustCovariance, load
from streamrobust._core.sample import WeightedSample
from streamrobust._search.hyperplanes import _peaked_axis
from streamrobust._search.prune import whitened_by
from streamrobust.datasets import make_corrupted


def test_a_tall_table_is_not_shrunk_unless_that_is_asked_for(spike, fitted):
    model = RobustCovariance(shrinkage=0.3, random_state=0).fit(spike.X)
    assert (fitted.shrinkage_, model.shrinkage_) == (0, 0.3)
    assert_allclose(model.covariance_, shrunk_covariance(fitted.covariance_, 0.3))
    assert_array_equal(model.support_, fitted.support_)


@pytest.mark.parametrize("shape", [(2, 5), (20, 20), (40, 300), (150, 100)])
def test_few_rows_give_a_positive_definite_covariance(shape):
    X = np.random.default_rng(0).standard_normal(shape) * np.logspace(-3, 3, shape[1])
    model = RobustCovariance().fit(X)
    assert 0 < model.shrinkage_ <= 1
    assert (model.rank_, model.n_outliers_ <= 1) == (shape[1], True)
    assert np.linalg.eigvalsh(model.correlation_)[0] > 1e-3


def test_a_portfolio_has_less_variance_than_ledoit_and_wolfs():
    rng = np.random.default_rng(0)
    loadings = np.c_[rng.normal(1, 0.3, 120), rng.normal(0, 0.4, (120, 3))]
    truth = loadings @ loadings.T + np.diag(rng.uniform(0.5, 4, 120))
    X = rng.multivariate_normal(np.zeros(120), truth, 100) / np.sqrt(rng.chisquare(5, (100, 1)) / 3)
    ours, theirs = (m.fit(X).precision_.sum(1) for m in (RobustCovariance(shrinkage="auto"), LedoitWolf()))
    assert ours @ truth @ ours / ours.sum() ** 2 < theirs @ truth @ theirs / theirs.sum() ** 2


def test_distances_under_a_ridge_are_as_if_each_row_had_been_left_out():
    X = np.random.default_rng(0).standard_normal((30, 50))
    ridge = np.full(50, 20.0)
    distances = whitened_by(WeightedSample.of(X), np.ones(30, bool), ridge).distances
    scale = np.median(X.var(0) / (X.var(0) + ridge / 30))  # which gives the columns their variances back
    for i in range(3):
        others = np.delete(X, i, 0)
        offset = X[i] - others.mean(0)
        scatter = 29 * np.cov(others.T, bias=True) + np.diag(ridge)
        expected = 29 * offset @ np.linalg.solve(scatter, offset) / scale
        assert distances[i] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("kind", [None, "cluster", "off the subspace"])
@pytest.mark.parametrize("shape", [(200, 300), (1500, 210)])
def test_bad_rows_are_dropped_and_no_others(shape, kind):
    X, bad, _ = low_rank(*shape, kind)
    model = RobustCovariance().fit(X)
    assert (~model.support_[~bad]).mean() < 0.01
    assert model.support_[bad].sum() <= 0.15 * bad.sum()


@pytest.mark.parametrize(
    ("shape", "kind", "size"),
    [((200, 300), "shell", None), ((2000, 210), "shell", None), ((3000, 210), "spike", 10)],
)
def test_both_halves_of_a_two_sided_group_are_dropped(shape, kind, size):
    data = make_corrupted(*shape, corruption=kind, size=size, random_state=0)
    model = RobustCovariance().fit(data.X)
    bad = np.arange(shape[0]) >= shape[0] - data.n_corrupted
    assert [cluster.dropped for cluster in model.clusters_] == [True, True]
    assert not model.support_[bad].any()
    assert model.support_[~bad].mean() > 0.99


def test_the_peaked_axis_is_that_of_the_written_out_fourth_moments():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((600, 6))
    rows[:60, 2] = rng.choice([-6, 6], 60)
    rows = (rows / rows.std(0)).astype(np.float32)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    lifted = (units[:, :, None] * units[:, None] - np.eye(6) / 6).reshape(600, 36)
    form = np.linalg.eigh(lifted.T @ lifted)[1][:, -1].reshape(6, 6)
    assert abs(_peaked_axis(rows) @ np.linalg.svd(form)[2][0]) == pytest.approx(1, abs=1e-3)


def test_a_planted_group_is_listed_first_and_topics_are_kept():
    X, topic = topics(2400, 220)
    X[:150] += 0.5 * np.random.default_rng(1).standard_normal(220) / np.sqrt(220)
    model = RobustCovariance().fit(X)
    masks = [cluster.contains(X) for cluster in model.clusters_]
    is_planted = np.arange(2400) < 150
    overlaps = [(mask & is_planted).sum() / (mask | is_planted).sum() for mask in masks]
    assert max(overlaps[:10]) > 0.8
    assert [mask.sum() for mask in masks] == [cluster.n_rows for cluster in model.clusters_]
    assert sum(np.bincount(topic[mask]).max() > 0.9 * mask.sum() for mask in masks) >= 25
    assert model.n_outliers_ < 24


@pytest.mark.parametrize("seed", range(2))
def test_many_small_groups_are_topics_though_there_is_room_to_drop_them(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1000, 220))
    X[:200] += 0.65 * rng.standard_normal((8, 220))[np.arange(200) % 8]
    assert RobustCovariance(random_state=0).fit(X).n_outliers_ < 50


def test_a_far_group_is_dropped_though_the_table_is_made_of_topics():
    X = topics(2400, 220)[0]
    X[:100, 0] += 20
    assert_array_equal(np.flatnonzero(~RobustCovariance().fit(X).support_), np.arange(100))


def test_a_wide_store_and_a_list_column_give_the_arrays_model(tmp_path):
    X, bad, _ = low_rank(6000, 210, "cluster")
    pq.write_table(pa.table({"v": list(X)}), tmp_path / "x.parquet", row_group_size=1700)
    array, reads = counted(X, (1000, 100))
    model, *others = (
        RobustCovariance(sample_size=1500).fit(one) for one in (X, array, tmp_path / "x.parquet")
    )
    assert reads() == others[0].n_passes_ == 2
    assert (model.support_ == bad).mean() < 0.005
    for other in others:
        assert_allclose(other.covariance_, model.covariance_, atol=1e-10)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert_array_equal(loaded.score_samples(X), model.score_samples(X))
    assert_array_equal(loaded.clusters_[0].contains(X), model.clusters_[0].contains(X))


def test_gaps_count_in_a_wide_table():
    X, bad, _ = low_rank(120, 150, "off the subspace")
    model = RobustCovariance(nan_policy="use").fit(gappy := holed(X, 0.05))
    assert model.n_missing_ == 0
    assert (model.support_ == bad).mean() < 0.04
    errors = (model.impute(gappy) - X)[np.isnan(gappy) & ~bad[:, None]]
    assert errors.std() < 0.85 * X[~bad].std()
    with pytest.raises(ValueError, match="flag_cells cannot tell"):
        RobustCovariance(flag_cells=True).fit(X)


@pytest.mark.parametrize("shrinkage", [-0.1, 1.1, "ledoit", True, np.nan])
def test_a_wrong_shrinkage_is_refused(shrinkage):
    with pytest.raises(ValueError, match="shrinkage must be"):
        RobustCovariance(shrinkage=shrinkage).fit(planted("mean", n=50, d=2).X)


def test_topics_that_show_over_two_rounds_are_all_kept():
    rng = np.random.default_rng(25)
    topics = rng.uniform(0.3, 0.7, (6, 1)) * rng.standard_normal((6, 200))
    model = RobustCovariance().fit(topics[rng.integers(6, size=70)] + rng.standard_normal((70, 200)))
    assert model.history_[0]["dropped"] == 1
    assert model.n_outliers_ == 0
