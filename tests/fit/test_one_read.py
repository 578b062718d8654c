"""A store of many chunks is read little more than once, and no corruption is missed for that."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from planted import counted, planted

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


def test_hidden_rows_in_a_chunk_that_was_not_glimpsed_cost_a_second_read():
    case = planted("spike 4", CHUNK / N, N, D)
    model, reads = fit(case.X)
    assert (model.n_passes_, reads < 2.2) == (2, True)
    assert case.excess(model.covariance_) < 1.3


def test_a_glimpse_of_bad_chunks_does_not_make_them_the_norm():
    case = planted("shift 9", 0.2, N, D)
    chunks = np.argsort(np.argsort(np.isin(np.arange(60), (np.arange(8) + 0.5) * 7.5 // 1), kind="stable"))
    model, _ = fit(case.X.reshape(60, CHUNK, D)[chunks].reshape(N, D))
    assert case.excess(model.covariance_) < 1.1


def test_threads_and_a_checkpoint_change_no_bit(tmp_path):
    array, reads = counted(planted("spike 4", 0.15, N, D).X, (CHUNK, D))
    with dask.config.set(num_workers=1):
        one = RobustCovariance(checkpoint=tmp_path).fit(array)
    before, resumed = reads(), RobustCovariance(checkpoint=tmp_path).fit(array)
    assert reads() - before < 0.2
    with dask.config.set(num_workers=3):
        for other in resumed, RobustCovariance().fit(array):
            assert_array_equal(other.covariance_, one.covariance_)
