import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust.datasets import make_corrupted, make_teacher


def test_all_three_forms_hold_the_same_rows(tmp_path):
    options = {"n_samples": 70_000, "dtype": np.float32, "random_state": 1}
    memory, lazy, stored = (
        make_corrupted(**options, **form).X for form in ({}, {"lazy": True}, {"store": tmp_path})
    )
    assert (type(memory), type(lazy), type(stored)) == (np.ndarray, da.Array, zarr.Array)
    assert (memory.dtype, stored.nchunks) == (np.float32, 3)
    assert_array_equal(lazy, memory)
    assert_array_equal(stored, memory)
    assert len(np.unique(memory, axis=0)) == 70_000


@pytest.mark.parametrize(
    ("corruption", "distance2", "top_variance"),
    [
        ("scatter", 25 * 32, 25),
        ("shift", 160, 129),
        ("cluster", 32.3, 32),
        ("spike", 47, 16),
        ("shell", 32, 16),
    ],
)
def test_the_last_rows_are_corrupted_as_described(corruption, distance2, top_variance):
    data = make_corrupted(80_000, corruption=corruption, fraction=0.25, random_state=0)
    honest, bad = np.split(
        (data.X - data.location) @ np.linalg.inv(np.linalg.cholesky(data.covariance)).T, [60_000]
    )
    assert data.n_corrupted == 20_000
    assert_allclose(honest.T @ honest / 60_000, np.eye(32), atol=0.025)
    assert (bad**2).sum(1).mean() == pytest.approx(distance2, rel=0.01)
    assert np.linalg.eigvalsh(bad.T @ bad / 20_000)[-1] == pytest.approx(top_variance, rel=0.1)


def test_the_reference_covariances_and_their_errors():
    data = make_corrupted(30_000, 5, random_state=0)
    assert_allclose(data.plain_covariance(), np.cov(data.X.T))
    assert_allclose(data.oracle_covariance(), np.cov(data.X[:27_000].T))
    assert data.error(3 * data.covariance) == pytest.approx(2 * np.sqrt(5))


def test_a_teacher_gives_its_targets(tmp_path):
    data = make_teacher(40_000, 30, 3, noise=0.2, random_state=0)
    assert np.std(data.y - np.maximum(data.X @ data.weights.T, 0).mean(1)) == pytest.approx(0.2, rel=0.02)
    stored = make_teacher(40_000, 30, 3, noise=0.2, store=tmp_path / "t.zarr", random_state=0)
    assert_array_equal(stored.X, data.X)
    assert_array_equal(stored.y, data.y)


def test_a_teacher_can_be_sparse_signed_biased_and_corrupted():
    options = {"activation": "squared_relu", "signed": True, "bias": 1, "nonzeros": 4, "fraction": 0.3}
    data = make_teacher(1000, 10, 3, noise=0, random_state=0, **options)
    truth = np.maximum(data.X @ data.weights.T + data.network.biases, 0) ** 2 @ [1, -1, 1] / 3
    assert (data.weights != 0).sum(1).tolist() == [4, 4, 4]
    assert data.network.biases.all()
    assert_allclose(data.y[:700], truth[:700])
    assert data.X[700::3].std() == pytest.approx(10, rel=0.1)
    assert (data.y - truth)[701::3].min() > 50
    assert_allclose(data.y[702::3], -truth[702::3])
    assert data.error(1.1 * data.weights[::-1]) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"n_samples": 0},
        {"fraction": 1},
        {"corruption": "?"},
        {"corruption": "shell", "size": 2},
        {"dtype": int},
    ],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(ValueError, match="must be"):
        make_corrupted(**options)
