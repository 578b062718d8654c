"""Times of every type and format reach a monitor's episodes as the user gave them."""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from streamrobust import Monitor
from streamrobust._formats.text.lines import Lines
from streamrobust._io.clocks import Periods
from streamrobust._io.opening import open_table
from streamrobust._io.times import with_times

pytestmark = pytest.mark.filterwarnings("error:.*left out")
N = 600
ROWS = pd.DataFrame(np.random.default_rng(0).standard_normal((2000 + N, 3)), columns=list("abc"))
HOURS = pd.date_range("2026-03-10", periods=N, freq="h")  # across a change to summer time
LOG = ROWS[-N:].reset_index(drop=True).assign(at=HOURS.tz_localize("UTC").tz_convert("Europe/Berlin"))
LOG.loc[430:499, "b"] = 0.5


@pytest.fixture(scope="module")
def monitor():
    healthy = ROWS[:-N].assign(at=pd.date_range("2025", periods=2000, freq="h"))
    return Monitor(false_alarm_rate=0.005, time="at").fit(healthy)


def saved(frame, form, folder):
    """The frame in another form."""
    path = folder / f"log.{form}"
    if form == "csv":
        frame.to_csv(path, index=not isinstance(frame.index, pd.RangeIndex))
    elif form == "parquet":
        frame.to_parquet(path, row_group_size=250)
    elif form == "feather":
        frame.to_feather(path, chunksize=250)
    elif form == "xlsx":
        frame.to_excel(path, index=False)
    elif form == "folder":
        dd.from_pandas(frame, 3).to_parquet(path)
    elif form == "nc":
        frame.to_xarray().to_netcdf(path)
    elif form == "zarr":
        frame.to_xarray().to_zarr(path, consolidated=False)
    else:
        return {
            "pandas": lambda: frame,
            "backed": lambda: frame.convert_dtypes(dtype_backend="pyarrow"),
            "polars": lambda: pl.from_pandas(frame),
            "arrow": lambda: pa.table(frame),
            "dask": lambda: dd.from_pandas(frame, 3, sort=False),
            "xarray": lambda: frame.to_xarray(),
            "chunked": lambda: frame.to_xarray().chunk(250),
        }[form]()
    return path


def times_of(data, name="at"):
    table = with_times(open_table(data, kept=[name] if name else []), name)
    source = table.source
    is_lazy = hasattr(source.array, "compute")
    rows = source.array.compute() if is_lazy else source.reader()(0, source.n_rows)
    return list(table.clock.times(rows[:, -2:]))


def assert_same_episodes(monitor, data, frame):
    expected = monitor.episodes(frame)
    found = monitor.episodes(data)
    assert "stuck" in set(found["kind"])
    assert found.drop(columns="peak").values.tolist() == expected.drop(columns="peak").values.tolist()
    assert list(found["start_time"]) == list(frame["at"][found["start"]])
    assert_array_equal(monitor.predict(data), monitor.predict(frame))


@pytest.mark.parametrize("form", ["csv", "parquet", "feather", "folder", "dask", "arrow", "pandas"])
@pytest.mark.parametrize("is_index", [False, True])
def test_a_column_or_an_index_gives_the_same_episodes_in_any_form(form, is_index, monitor, tmp_path):
    assert_same_episodes(monitor, saved(LOG.set_index("at") if is_index else LOG, form, tmp_path), LOG)


@pytest.mark.parametrize("form", ["xarray", "chunked", "nc", "zarr", "xlsx", "polars"])
def test_times_without_a_zone_give_the_same_episodes(form, monitor, tmp_path):
    log = LOG.assign(at=HOURS)
    is_column = form in ("xlsx", "polars")
    assert_same_episodes(monitor, saved(log if is_column else log.set_index("at"), form, tmp_path), log)


def test_a_shuffled_dask_frame_keeps_its_rows_with_their_times(monitor):
    assert_same_episodes(monitor, dd.from_pandas(LOG.sample(frac=1), 3, sort=False).set_index("at"), LOG)


def test_a_zone_and_results_in_memory_are_kept(monitor):
    assert str(monitor.episodes(LOG)["start_time"].dt.tz) == "Europe/Berlin"
    assert isinstance(monitor.predict(LOG), np.ndarray)


def test_a_pandas_frame_needs_no_arrow(monitor, monkeypatch):
    expected = monitor.predict(LOG)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert_array_equal(monitor.predict(LOG), expected)


TYPED = {
    "nanoseconds": pd.date_range("1969-12-31 23:59:59.999999998", periods=4, freq="ns"),
    "centuries ago": pd.DatetimeIndex(np.arange("1500-01-01", "1500-01-05", dtype="M8[D]").astype("M8[s]")),
    "durations": pd.to_timedelta([-1, 0, 1.5, 90_000], "s"),
    "long integers": 2**62 + np.arange(4),
    "elapsed": np.array([-0.1, 0, 1e-12, 0.1 + 0.2]),
}


@pytest.mark.parametrize("form", ["pandas", "backed", "parquet", "csv", "polars"])
@pytest.mark.parametrize("kind", TYPED)
def test_times_come_back_exactly(kind, form, tmp_path):
    frame = ROWS[:4].assign(at=TYPED[kind])
    assert times_of(saved(frame, form, tmp_path)) == list(TYPED[kind])


@pytest.mark.parametrize("form", ["pandas", "parquet", "polars"])
def test_dates_come_back_as_dates(form, tmp_path):
    dates = list(HOURS[::24].date)
    assert times_of(saved(ROWS[:25].assign(at=dates), form, tmp_path)) == dates


@pytest.mark.parametrize("form", ["pandas", "parquet", "feather", "dask", "csv", "xarray", "nc"])
def test_an_index_of_times_is_used_by_itself(form, tmp_path):
    assert times_of(saved(ROWS[:N].set_index(HOURS), form, tmp_path), None) == list(HOURS)
    assert with_times(open_table(saved(ROWS[:N], form, tmp_path)), None).clock is None


@pytest.mark.parametrize("form", ["pandas", "parquet", "dask"])
def test_an_index_of_periods_is_used_by_itself(form, tmp_path):
    months = pd.period_range("2026-01", periods=6, freq="M")
    assert times_of(saved(ROWS[:6].set_index(months), form, tmp_path), None) == list(months)
    assert list(Periods("M").times(Periods("M")(pa.array(months.asi8)))) == list(months)


@pytest.mark.parametrize("form", ["pandas", "csv", "parquet", "dask"])
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M", "%-m/%-d/%Y %-I:%M %p", "%d.%m.%y %H:%M:%S", "%d-%b-%Y %H:%M"],
)
def test_text_is_read_as_the_whole_column_tells(spelling, form, tmp_path):
    frame = ROWS[:N].assign(at=HOURS.strftime(spelling))
    assert times_of(saved(frame, form, tmp_path)) == list(HOURS)


@pytest.mark.parametrize(
    ("texts", "times"),
    [
        (
            ["2026-01-01T01:00Z", "2026-01-01 03:00:00.5+0100"],
            ["2026-01-01 01:00Z", "2026-01-01 02:00:00.5Z"],
        ),
        (["2026-01-01 01:00:00 UTC", "2026-01-01 02:00 GMT"], ["2026-01-01 01:00Z", "2026-01-01 02:00Z"]),
        (["31.12.2026", "31.12.2026 00:10"], ["2026-12-31", "2026-12-31 00:10"]),
        (["12/01/2026", "01/02/2026"], ["2026-01-12", "2026-02-01"]),  # in order only with the day first
        (["01/01/2026 10:00", "01/01/2026 11:00"], ["2026-01-01 10:00", "2026-01-01 11:00"]),
    ],
)
def test_other_spellings(texts, times):
    assert times_of(ROWS[:2].assign(at=texts)) == list(map(pd.Timestamp, times))


def test_dates_that_could_have_the_day_or_the_month_first_are_refused(monitor):
    with pytest.raises(ValueError, match=r"'10/03/2026 00:00' could have the day or the month.*2026-12-31"):
        monitor.episodes(LOG[:60].assign(at=HOURS[:60].strftime("%d/%m/%Y %H:%M")))


@pytest.mark.parametrize("form", ["csv", "parquet", "dask"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soon", "row 432 .*cannot be read"),
        ("2026-03-28 00:00Z", "row 432 .*offset"),
        (None, "Row 432 has no"),
    ],
)
def test_a_bad_time_names_its_row(text, cause, form, monitor, tmp_path):
    log = LOG.assign(at=HOURS.astype(str))
    log.loc[432, "at"] = text
    with pytest.raises(ValueError, match=cause):
        monitor.episodes(saved(log, form, tmp_path))


def test_a_wrong_name_and_an_image_are_refused():
    with pytest.raises(ValueError, match="no column 'when'"):
        Monitor(time="when").fit(ROWS)
    with pytest.raises(ValueError, match="an image, whose pixels have no column 'at'"):
        Monitor(time="at").fit(np.ones((9, 9, 3)))
    with pytest.raises(ValueError, match="pixels have no times"):
        Monitor(time="at").fit(ROWS.rename_axis("at").to_xarray().expand_dims(x=2))


def test_a_text_file_is_parsed_once_for_its_rows_and_its_times(monkeypatch, tmp_path):
    parses = []
    batches = Lines.batches
    monkeypatch.setattr(Lines, "batches", lambda lines: parses.append(lines) or batches(lines))
    assert Monitor(time="at").fit(saved(LOG, "csv", tmp_path)).n_features_in_ == 3
    assert len(parses) == 1
