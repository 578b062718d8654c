"""A monitor gives the same answers however its rows are stored, and reads them once."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from planted import counted, holed
from series import eventful, wandering

from streamrobust import Monitor

HEALTHY = wandering(3000)
ROWS = eventful().drop(columns="at").to_numpy(copy=True)
ROWS[2400:] = holed(ROWS[2400:], 0.1)
# They cut each event at its start, within its first rows, and at its end.
CUTS = [
    0,
    0,
    1,
    3,
    500,
    501,
    503,
    503,
    690,
    700,
    702,
    1200,
    1201,
    1209,
    1210,
    1399,
    1400,
    2005,
    2300,
    3000,
    3000,
]


@pytest.fixture(scope="module")
def untimed():
    return Monitor().fit(HEALTHY)


def stored(rows, form, folder):
    if form == "dask":
        return da.from_array(rows, (tuple(np.diff(CUTS)), 3))
    if form == "dask frame":  # whose chunks have unknown heights
        return dd.from_pandas(pd.DataFrame(rows), 4)
    if form == "zarr":
        return zarr.create_array(folder / "x.zarr", data=rows, chunks=(241, 3))
    pd.DataFrame(rows).add_prefix("c").to_parquet(folder / "x.parquet", row_group_size=173)
    return folder / "x.parquet"


def assert_same_episodes(found, expected):
    assert len(expected) >= 3
    assert_frame_equal(found, expected, rtol=1e-9)


@pytest.mark.parametrize("form", ["dask", "dask frame", "zarr", "parquet"])
def test_scores_and_episodes_do_not_depend_on_the_chunks(form, untimed, tmp_path):
    data = stored(ROWS, form, tmp_path)
    assert_allclose(untimed.score_samples(data).compute(), untimed.score_samples(ROWS), rtol=1e-9)
    assert_array_equal(untimed.predict(data).compute(), untimed.predict(ROWS))
    assert_same_episodes(untimed.episodes(data), untimed.episodes(ROWS))


@pytest.mark.parametrize("form", ["dask", "zarr", "parquet"])
def test_a_fit_does_not_depend_on_the_chunks(form, untimed, tmp_path):
    fitted = Monitor().fit(stored(HEALTHY, form, tmp_path))
    assert fitted.offset_ == untimed.offset_
    assert_allclose(fitted.score_samples(ROWS), untimed.score_samples(ROWS), rtol=1e-9)


def test_the_sample_of_a_long_table_does_not_depend_on_the_chunks():
    rows = wandering(60_000)
    array, reads = counted(rows, (7001, 4))
    one, other = (Monitor(memory_limit="8MB").fit(data) for data in (rows, array))
    assert one._fitted.healthy.calibration.n_rows < one.n_samples_ == 60_000
    assert (other.n_passes_, reads()) == (1, 1)
    assert_array_equal(one.decision_function(ROWS), other.decision_function(ROWS))


@pytest.mark.parametrize("height", [100, 173])
def test_gaps_in_time_count_on_the_edge_of_a_chunk(height, monitor, tmp_path):
    frame = eventful()
    for row in 600, 1205, 1300, 2100:
        frame.loc[row:, "at"] += pd.Timedelta("1D")
    frame.to_parquet(path := tmp_path / "x.parquet", row_group_size=height)
    assert_allclose(monitor.score_samples(path).compute(), monitor.score_samples(frame), rtol=1e-9)
    assert_same_episodes(monitor.episodes(path), monitor.episodes(frame))


def test_a_score_depends_on_no_later_row(untimed):
    scores = untimed.score_samples(ROWS)
    for stop in 1, 502, 1205, 2009:
        assert_allclose(untimed.score_samples(ROWS[:stop]), scores[:stop], rtol=1e-9)


@pytest.mark.parametrize("method", ["score_samples", "decision_function", "predict", "episodes"])
def test_rows_are_read_once(method, untimed):
    array, reads = counted(ROWS, (500, 4))
    np.asarray(getattr(untimed, method)(array))
    assert reads() == 1
