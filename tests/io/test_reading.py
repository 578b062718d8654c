"""Codes for no data, the options that a model keeps, and what a fit says of single columns."""

import multiprocessing
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from children import start_method
from numpy.testing import assert_allclose, assert_array_equal
from reductions import read
from teachers import teacher

from streamrobust import RobustCovariance, ShallowNetRegressor, load, open_data

X = np.random.default_rng(0).normal(size=(400, 3)).astype("f4")
CODED = np.where(np.arange(400)[:, None] < [0, 10, 4], np.float32(-999.9), X)
GAPPY = np.where(CODED < -999, np.nan, X)


def test_codes_for_no_data_in_any_input(tmp_path):
    frame = pd.DataFrame(CODED, columns=list("abc")).astype({"a": float})
    frame.to_parquet(tmp_path / "x.parquet")
    dataset = frame.to_xarray()
    for data in CODED, da.from_array(CODED, 99), frame, dataset, dataset.chunk(99), tmp_path / "x.parquet":
        assert_array_equal(read(data, missing_values=[-999.9, 12345])[0], GAPPY)
    assert_array_equal(read(open_data(CODED), missing_values=-999.9)[0], GAPPY)
    assert_array_equal(CODED[0, 1], np.float32(-999.9))


def test_a_code_may_be_given_as_stored_or_as_unpacked():
    packed = xr.DataArray([[1, 2], [3, 8]], attrs={"scale_factor": 0.5, "_FillValue": 1})
    assert_array_equal(read(packed, missing_values=[2, 4])[0], [[np.nan, np.nan], [1.5, np.nan]])


def test_a_word_for_no_data_among_a_frames_numbers():
    assert_array_equal(read(pd.DataFrame({"a": [1.5, "n.d."]}), missing_values="n.d.")[0], [[1.5], [np.nan]])


@pytest.mark.parametrize(
    "option",
    [
        {"missing_values": [None]},
        {"missing_values": {"a": 1}},
        {"band_axis": 3},
        {"band_axis": "band"},
        {"encoding": "x"},
        {"encoding": "zip"},
    ],
)
def test_bad_options_are_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        open_data(X, **option)


def test_a_model_reads_new_data_as_it_read_its_own(tmp_path):
    cube = CODED.T.reshape(3, 20, 20)
    with pytest.warns(UserWarning, match="10 of 400 rows"):
        RobustCovariance().fit(open_data(cube, band_axis=0, missing_values=[-999.9])).save(tmp_path)
    model = load(tmp_path)
    expected = model.mahalanobis(GAPPY)
    assert_array_equal(model.mahalanobis(cube), expected.reshape(20, 20))
    assert_array_equal(model.mahalanobis(open_data(CODED)), expected)
    assert not np.isnan(model.mahalanobis(open_data(CODED, missing_values=[]))).any()
    assert not np.isnan(model.fit(X).mahalanobis(CODED)).any()


def test_a_network_of_format_2_still_opens():
    """It was fitted to y = max(x₀, 0), with missing_values=[-99]."""
    model = load(Path(__file__).parent.parent / "fixtures" / "network-v2.zarr")
    assert_allclose(model.predict([[2, 1], [-2, 1], [2, -99]]), [2, 0, np.nan], atol=1e-6)


def test_messages_name_the_columns_with_gaps():
    frame, words = pd.DataFrame(GAPPY, columns=list("abc")), r"columns 'b' \(10\), 'c' \(4\)"
    with pytest.warns(UserWarning, match=words):
        RobustCovariance().fit(frame)
    with pytest.raises(ValueError, match=words):
        RobustCovariance(nan_policy="raise").fit(frame)
    with pytest.raises(ValueError, match=r"columns 'd' \(400\), 'b'"):
        RobustCovariance().fit(frame.assign(d=np.nan))
    with pytest.warns(UserWarning, match=words + r", 'y' \(1\)"):
        ShallowNetRegressor(1).fit(frame, np.append(np.maximum(X[:-1, 0], 0), np.nan))


@pytest.mark.parametrize("n", [50, 40_000])
def test_a_column_of_row_numbers_is_named(n):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=n), "id": 1000 + rng.permutation(n), "count": rng.integers(n, size=n)}
    )
    with pytest.warns(UserWarning, match="The columns 'id' only number the rows"):
        RobustCovariance(sample_size=10_000).fit(frame)


@pytest.mark.filterwarnings("ignore:x is not Gaussian")
def test_a_network_names_it_too():
    case = teacher(2000)
    with pytest.warns(UserWarning, match="The columns 0 only number the rows"):
        ShallowNetRegressor(3).fit(np.column_stack([np.arange(2000), case.X]), case.y)


def test_arrays_that_joblib_maps_are_in_memory():
    model = RobustCovariance().fit(X)

    def kinds(rows):
        return type(rows), type(model.transform(rows))

    parallel = joblib.Parallel(2, multiprocessing.get_context(start_method()), max_nbytes=100)
    results = parallel([joblib.delayed(joblib.wrap_non_picklable_objects(kinds))(X)])
    assert results == [(np.memmap, np.ndarray)]
