"""A store of many chunks is read little more than once, and no corruption is missed for that."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from planted import counted, logged, planted

from streamrobust import RobustCovariance, open_data
from streamrobust._engine import layout
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Copying

N, D, CHUNK = 600_000, 6, 10_000


def fit(X, **options):
    array, reads = counted(X, (CHUNK, D))
    return RobustCovariance(**options).fit(array), reads()


@pytest.mark.parametrize(("kind", "fraction"), [("mean", 0), ("spike 4", 0.15), ("shift 30", 0.002)])
def test_one_read_is_enough(kind, fraction):
    case = planted(kind, fraction, N, D)
    model, reads = fit(case.X)
    assert (model.n_passes_, model._status.n_reads) == (1, pytest.approx(reads))
    assert reads < 1.2
    assert case.excess(model.covariance_) < 1.2
    assert sum(cluster.n_rows for cluster in model.clusters_) == pytest.approx(case.bad.sum(), rel=0.05)


def fit_and_preview(X):
    """The model, and the numbers of the chunks that were read once more than the others: the preview's."""
    array, reads = logged(X, (CHUNK, D))
    model = RobustCovariance().fit(array)
    counts = np.bincount([int(key.split("/")[1]) for key in reads])
    assert set(counts) == {model.n_passes_, model.n_passes_ + 1}
    return model, np.flatnonzero(counts > model.n_passes_)


def with_last_chunks_at(X, places):
    """The same rows, with the last chunks moved to these places."""
    chunks = X.reshape(-1, CHUNK, D)
    order = np.argsort(np.argsort(np.isin(np.arange(len(chunks)), places), kind="stable"))
    return chunks[order].reshape(X.shape)


def test_hidden_rows_outside_the_preview_cost_a_second_read():
    case = planted("spike 4", CHUNK / N, N, D)
    model, previewed = fit_and_preview(case.X)
    assert not case.bad.reshape(-1, CHUNK)[previewed].any()
    assert model.n_passes_ == 2
    assert case.excess(model.covariance_) < 1.3


def test_a_preview_of_bad_chunks_alone_does_not_set_the_rule():
    places = fit_and_preview(planted("mean", 0, N, D).X)[1]
    case = planted("shift 9", len(places) * CHUNK / N, N, D)
    model, previewed = fit_and_preview(with_last_chunks_at(case.X, places))
    assert (
        with_last_chunks_at(case.bad.repeat(D).reshape(N, D), places).reshape(-1, CHUNK, D)[previewed].all()
    )
    assert model.n_passes_ == 2
    assert case.excess(model.covariance_) < 1.1


def fit_row_groups(X, path):
    pd.DataFrame(X).add_prefix("c").to_parquet(
        path / "x.parquet", row_group_size=N // 5, use_dictionary=False
    )
    return RobustCovariance(sample_size=40_000).fit(path / "x.parquet")


def test_a_few_tall_row_groups_are_read_once(tmp_path):
    case = planted("spike 4", 0.15, N, D)
    model = fit_row_groups(np.random.default_rng(0).permutation(case.X), tmp_path)
    assert (model.n_passes_, model._status.n_reads) == (1, pytest.approx(1 + 20_000 / N))
    assert case.excess(model.covariance_) < 1.2


@pytest.mark.parametrize("place", ["heads", "tails", "one group", "sorted"])
def test_the_heads_of_row_groups_do_not_set_the_rule(place, tmp_path):
    case = planted("shift 9", 0.05, N, D)
    within = np.arange(N) % (N // 5)
    keys = {"heads": within, "tails": -within, "one group": np.arange(N)}
    X = case.X[np.argsort(case.X[:, 0])]
    if place in keys:
        X[np.argsort(keys[place], kind="stable")] = case.X[np.argsort(~case.bad, kind="stable")]
    model = fit_row_groups(X, tmp_path)
    assert model._status.n_reads > model.n_passes_
    assert case.excess(model.covariance_) < 1.2


@pytest.mark.parametrize("memory_limit", [10**9, 4 * 10**6], ids=["at once", "in turns"])
def test_a_preview_of_heads_has_the_first_rows_of_its_row_groups(memory_limit, tmp_path):
    X = np.random.default_rng(0).standard_normal((30_000, D))
    pd.DataFrame(X).add_prefix("c").to_parquet(tmp_path / "x.parquet", row_group_size=10_000)
    rows = Passes(open_data(tmp_path / "x.parquet"), memory_limit).preview(Copying(), np.array([0, 2]), 70)
    assert_array_equal(np.concatenate(rows.x), X[np.r_[:70, 20_000:20_070]])


def test_the_taller_leaves_of_a_long_table_change_only_the_rounding(monkeypatch):
    X = planted("spike 4", 0.15, N // 3, D).X
    usual = RobustCovariance().fit(X)
    monkeypatch.setattr(layout, "LONG_TABLE", X.size)
    assert Passes(open_data(X), 10**9, is_lean=True)._layout.tasks[0].leaf_rows > layout.leaf_rows(D)
    assert Passes(open_data(X), 10**7, is_lean=True)._layout.tasks[0].leaf_rows == layout.leaf_rows(D)
    assert RobustCovariance().fit(X).covariance_ == pytest.approx(usual.covariance_, rel=1e-9)


def test_a_large_update_is_read_once_too():
    case = planted("spike 4", 0.15, N + 20_000, D)
    X = np.random.default_rng(0).permutation(case.X)
    array, reads = counted(X[20_000:], (CHUNK, D))
    model = RobustCovariance().fit(X[:20_000]).partial_fit(array)
    assert reads() < 1.2
    assert case.excess(model.covariance_) < 1.3


def test_threads_and_a_checkpoint_change_no_bit(tmp_path):
    array, reads = counted(planted("spike 4", 0.15, N, D).X, (CHUNK, D))
    with dask.config.set(num_workers=1):
        one = RobustCovariance(checkpoint=tmp_path).fit(array)
    before, resumed = reads(), RobustCovariance(checkpoint=tmp_path).fit(array)
    assert reads() - before == pytest.approx(1)  # to tell that this store in memory is unchanged
    with dask.config.set(num_workers=3):
        for other in resumed, RobustCovariance().fit(array):
            assert_array_equal(other.covariance_, one.covariance_)
