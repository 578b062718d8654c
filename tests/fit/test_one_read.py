"""A store of many chunks is read little more than once, and no corruption is missed for that."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from planted import counted, logged, planted

from streamrobust import RobustCovariance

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
