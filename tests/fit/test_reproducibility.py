import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, planted

from streamrobust import RobustCovariance

CASE = planted("spike 4", n=40_000, d=12)
# How far a fit may move with the chunking, in whitened units. Streamed products are summed in float32 tiles.
ROUTES = {"auto": 1e-12, 10_000: 1e-10, 0: 1e-4}


def fit(data, sample_size, random_state=3):
    return RobustCovariance(sample_size=sample_size, random_state=random_state).fit(data)


@pytest.mark.parametrize(("sample_size", "tolerance"), ROUTES.items())
def test_any_chunking_gives_the_same_fit(sample_size, tolerance):
    expected = fit(CASE.X, sample_size)
    inverse = np.linalg.inv(CASE.root)
    uneven = da.from_array(CASE.X, ((1, 0, 25_000, 14_999), (5, 7)))
    for data in counted(CASE.X, (997, 12))[0], counted(CASE.X, (40_000, 1))[0], uneven:
        model = fit(data, sample_size)
        assert_allclose(inverse.T @ (model.covariance_ - expected.covariance_) @ inverse, 0, atol=tolerance)
        assert_allclose((model.location_ - expected.location_) @ inverse, 0, atol=tolerance)
        assert_array_equal(model.predict(CASE.X), expected.predict(CASE.X))


@pytest.mark.parametrize("sample_size", ROUTES)
def test_one_and_two_threads_agree_to_the_bit(sample_size):
    array, fits = counted(CASE.X, (1500, 12))[0], []
    for threads in 1, 2:
        with dask.config.set(num_workers=threads):
            fits.append(fit(array, sample_size))
    assert_array_equal(fits[0].covariance_, fits[1].covariance_)
    assert_array_equal(fits[0].location_, fits[1].location_)
    assert_array_equal(fits[0].score_samples(CASE.X), fits[1].score_samples(CASE.X))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_seeds_the_fit(make):
    first, again, other = (fit(CASE.X, 10_000, make(seed)).covariance_ for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
