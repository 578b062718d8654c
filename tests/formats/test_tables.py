"""Users' files and objects give the same rows and names as the plain array."""

import io
import re
import zipfile
from datetime import date, time
from decimal import Decimal

import dask.dataframe as dd
import deltalake
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather
from reductions import Summed, assert_reads, read

from streamrobust import RobustCovariance, open_data
from streamrobust._engine.passes import Passes
from streamrobust._formats.arrow import number_type

X = np.random.default_rng(0).normal(size=(30_000, 3)).round(4)
X[7, 1] = np.nan
NAMES = "a", "b c", "é"
FRAME = pd.DataFrame(X, columns=NAMES)
MIXED = FRAME.assign(city="Oslo, 1", day=pd.Timestamp("2020-01-02"))[["city", "a", "b c", "day", "é"]]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")


def folder_of_parts(path):
    path.mkdir()
    for i in range(12):
        MIXED[2500 * i : 2500 * (i + 1)].to_parquet(path / f"part.{i}.parquet")
    (path / "_SUCCESS").touch()


def records(path):
    table = np.zeros(len(X), [("city", "S4"), *((name, "f8") for name in NAMES)])
    for name in NAMES:
        table[name] = FRAME[name]
    with h5py.File(path, "w") as file:
        file.create_dataset("group/table", data=table, chunks=(7000,))


WRITERS = {
    "x.parquet": lambda path: MIXED.set_index(-(np.arange(len(X)) ** 2)).to_parquet(
        path, row_group_size=11_000
    ),
    "parts": folder_of_parts,
    "x.csv": MIXED.to_csv,
    "x.tsv.gz": lambda path: MIXED.to_csv(path, sep="\t", index=False),
    "x.h5": records,
    "x.feather": lambda path: MIXED.to_feather(path, chunksize=7000),
    "x.arrows": lambda path: pl.from_pandas(MIXED).write_ipc_stream(path),
    "x.csv.zip": MIXED.to_csv,
    "delta": lambda path: deltalake.write_deltalake(path, MIXED),
    "x.zarr": lambda path: MIXED.astype({"city": object}).to_xarray().to_zarr(path, zarr_format=2),
}


@pytest.mark.parametrize("name", [*WRITERS, "pandas", "dask", "xarray", "polars", "arrow"])
def test_text_and_dates_are_left_out_and_columns_are_chosen_by_name(name, tmp_path):
    objects = {"pandas": lambda: MIXED, "dask": lambda: dd.from_pandas(MIXED, 4), "xarray": MIXED.to_xarray}
    objects |= {"polars": lambda: pl.from_pandas(MIXED), "arrow": lambda: pa.table(MIXED)}
    data = objects[name]() if name in objects else tmp_path / name
    WRITERS.get(name, id)(data)
    with pytest.warns(UserWarning, match="were left out: 'city'"):
        rows, names = read(data)
    assert names == NAMES
    assert_array_equal(rows, X)
    rows, names = read(data, columns=["é", "a"])
    assert names == ("é", "a")
    assert_array_equal(rows, X[:, [2, 0]])
    with pytest.raises(ValueError, match="do not hold numbers: 'city'"):
        RobustCovariance().fit(open_data(data, columns=["a", "city"]))
    with pytest.raises(ValueError, match="no column 'z'"):
        open_data(data, columns=["z"])


def test_nullable_and_decimal_columns(tmp_path):
    frame = pd.DataFrame({"i": pd.array([1, None], "Int64"), "b": [True, False], "d": [Decimal("0.5"), None]})
    frame.to_parquet(tmp_path / "x.parquet")
    frame.to_csv(tmp_path / "x.csv", index=False)
    for data in frame, tmp_path / "x.parquet", tmp_path / "x.csv":
        assert_array_equal(read(data)[0], [[1, 1, 0.5], [np.nan, 0, np.nan]])


def test_a_row_group_larger_than_the_limit_is_streamed(tmp_path):
    table = np.arange(6e6).reshape(-1, 3)
    pd.DataFrame(table, columns=NAMES).to_parquet(tmp_path / "x.parquet", row_group_size=len(table))
    source = open_data(tmp_path / "x.parquet")
    assert (
        Passes(source, 8 * 10**6).reduce(
            Summed(lambda batch: (batch.x[:, 0] == 3 * (batch.first_row + np.arange(len(batch.x)))).sum())
        )
        == 2e6
    )
    assert_array_equal(source.read(1_500_001, 1_500_004), table[1_500_001:1_500_004])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [{"dtype": "i2", "scale_factor": 0.001, "add_offset": 1, "_FillValue": -9999}, {"_FillValue": -9999.0}],
)
def test_xarrays_gaps_and_packing_are_decoded(version, encoding, tmp_path):
    dataset = xr.Dataset({"v": (("time", "kind"), X), "crs": 0}, {"kind": list(NAMES), "time": range(len(X))})
    dataset.to_zarr(tmp_path / "x.zarr", zarr_format=version, encoding={"v": encoding})
    opened = (
        xr.open_zarr(tmp_path / "x.zarr", **how) for how in ({}, {"chunks": None}, {"mask_and_scale": False})
    )
    for data in tmp_path / "x.zarr", tmp_path / "x.zarr" / "v", dataset.v, *opened:
        rows, names = read(data)
        assert names == NAMES
        assert_allclose(rows, X, atol=6e-4)


def test_hdf5_datasets_are_found_or_listed(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("in/x", data=np.nan_to_num(X, nan=-99), chunks=(999, 2)).attrs["_FillValue"] = -99
    assert_array_equal(read(tmp_path / "x.h5")[0], X)
    with h5py.File(tmp_path / "x.h5", "a") as file:
        file["y"] = X[:, 0]
        assert_array_equal(read(file["in/x"])[0], X)
    assert_array_equal(read(tmp_path / "x.h5" / "in" / "x")[0], X)
    with pytest.raises(ValueError, match="its arrays: 'in/x', 'y'"):
        open_data(tmp_path / "x.h5")


def test_a_cube_is_its_pixels_and_results_have_its_shape(tmp_path):
    cube = np.nan_to_num(X).reshape(200, 150, 3)
    cube[5, 6] = 50
    np.save(tmp_path / "x.npy", cube)
    banded = xr.DataArray(cube, dims=("y", "x", "band")).transpose("band", ...).chunk({"y": 33, "x": 70})
    banded.to_zarr(tmp_path / "x.zarr")
    model = RobustCovariance(random_state=0).fit(cube)
    assert (model.support_.shape, model.support_[5, 6], model.n_samples_) == ((200, 150), False, 30_000)
    for data in cube, tmp_path / "x.npy", tmp_path / "x.zarr", banded, banded.compute():
        assert_array_equal(read(data)[0], cube.reshape(-1, 3))
        assert_array_equal(np.asarray(model.predict(data)) == 1, model.support_)
        assert model.transform(data).shape == (200, 150, 3)


def test_a_model_takes_its_own_columns_from_a_file(tmp_path):
    MIXED.to_parquet(tmp_path / "x.parquet")
    model = RobustCovariance(random_state=0).fit(FRAME[["é", "a"]])
    assert_array_equal(model.score_samples(tmp_path / "x.parquet"), model.score_samples(X[:, [2, 0]]))


TIMES = pd.DataFrame(
    {
        "a": [1.5, 2.5],
        "moment": pd.date_range("2020", periods=2, tz="UTC"),
        "day": [date(2020, 1, 1), None],
        "hour": [time(1), time(2)],
        "span": pd.to_timedelta([1, 2], "D"),
    }
)


@pytest.mark.parametrize(
    "kind", ["pandas", "backed", "objects", "polars", "arrow", "parquet", "feather", "csv"]
)
def test_times_are_never_numbers(kind, tmp_path):
    frame, path = TIMES.assign(month=pd.period_range("2020", periods=2, freq="M")), tmp_path / f"x.{kind}"
    spans = pd.Series([np.timedelta64(1, "ns")] * 2, dtype=object)
    objects = {
        "pandas": frame,
        "backed": pa.table(TIMES).to_pandas(types_mapper=pd.ArrowDtype),
        "objects": frame.astype(object).assign(span=spans),
        "polars": pl.from_pandas(TIMES),
        "arrow": pa.table(frame),
    }
    getattr(frame, f"to_{kind}", id)(path)
    with pytest.warns(UserWarning, match="left out: 'moment', 'day', 'hour', 'span'"):
        assert_reads(objects.get(kind, path), [[1.5], [2.5]], ("a",))


def test_periods_are_no_numbers_before_pandas_has_taught_arrow_their_type():
    period = pa.field("month", "int64", metadata={"ARROW:extension:name": "pandas.period"})
    assert (number_type(period), number_type(period.remove_metadata())) == (None, pa.int64())


VECTORS = pa.table(
    {
        "tags": [[1], [1, 2], [], [3]],
        "v": pa.array([None, [1, 2, 3], [4, None, 6], []], pa.list_(pa.float32())),
        "n": [7, 8, 9, 10],
    }
)
SPREAD = np.array([[np.nan] * 3 + [7], [1, 2, 3, 8], [4, np.nan, 6, 9], [np.nan] * 3 + [10]])


@pytest.mark.parametrize("kind", ["arrow", "pandas", "lists", "backed", "polars", "parquet", "feather"])
def test_vectors_in_a_list_column(kind, tmp_path):
    pq.write_table(VECTORS, tmp_path / "x.parquet", row_group_size=3)
    feather.write_feather(VECTORS, tmp_path / "x.feather", chunksize=3)
    data = {
        "arrow": VECTORS,
        "pandas": VECTORS.to_pandas(),
        "lists": pd.DataFrame(VECTORS.to_pydict()),
        "backed": VECTORS.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_arrow(VECTORS),
    }.get(kind, tmp_path / f"x.{kind}")
    with pytest.warns(UserWarning, match="left out: 'tags'"):
        assert_reads(data, SPREAD, ("v[0]", "v[1]", "v[2]", "n"))
    assert_reads(data, SPREAD[:, [3, 0, 1, 2]], ("n", "v[0]", "v[1]", "v[2]"), columns=[2, "v"])
    assert_reads(data, SPREAD[:, [2, 3, 0]], ("v[2]", "n", "v[0]"), columns=["v[2]", "n", "v[0]"])


def test_a_model_finds_its_vectors_again_and_no_others(tmp_path):
    rows = np.nan_to_num(X[:500])
    frame = pd.DataFrame({"v": list(rows[:, :2]), "n": rows[:, 2]})
    fixed = pa.FixedSizeListArray.from_arrays(rows[:, :2].ravel(), 2)
    pq.write_table(pa.table({"n": rows[:, 2], "w": fixed, "v": fixed}), tmp_path / "x.parquet")
    model = RobustCovariance().fit(frame)
    assert_array_equal(model.mahalanobis(tmp_path / "x.parquet"), model.mahalanobis(rows))
    with pytest.warns(UserWarning, match="left out: 'w'"):
        assert_array_equal(model.mahalanobis(frame.assign(w=frame.v)), model.mahalanobis(rows))


def test_a_list_of_another_length_is_an_error(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2.0]] * 2000 + [[3.0]]}), tmp_path / "x.parquet")
    with pytest.raises(ValueError, match="'v' have 2 numbers, but one has 1"):
        read(tmp_path / "x.parquet")


@pytest.mark.parametrize("index", [None, "Date", False])
@pytest.mark.parametrize("labels", [["A", "B"], [2019, 2020]])
def test_two_levels_of_names_are_kept_and_checked(index, labels, tmp_path):
    columns = pd.MultiIndex.from_product(
        [["Close", "Open"], labels], names=["Price", "Kind"] if index else None
    )
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)).round(3), columns=columns)
    frame = frame.rename_axis(index or None)
    names = tuple(f"('{top}', '{label}')" for top in ("Close", "Open") for label in labels)
    frame.to_parquet(tmp_path / "x.parquet")
    frame.to_csv(tmp_path / "x.csv", index=index is not False)
    frame.to_excel(tmp_path / "x.xlsx")
    files = ["x.parquet"] + ["x.csv", "x.xlsx"] * (labels[0] == "A") + ["x.csv"] * (index is not False)
    for data in frame, *(tmp_path / name for name in files):
        assert_reads(data, frame, names)
        assert_reads(data, frame.iloc[:, [2]], names[2:3], columns=[("Open", labels[0])])
    with pytest.raises(ValueError, match="feature names should match"):
        RobustCovariance().fit(frame).predict(frame.iloc[:, [1, 0, 2, 3]])


def test_a_workbook_is_read_by_sheet(tmp_path):
    path = tmp_path / "x.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Readings, 2024"]]).to_excel(book, sheet_name="one", header=False, index=False)
        MIXED[:40].to_excel(book, sheet_name="one", index=False, startrow=2, startcol=1)
        FRAME.a[40:50].to_excel(book, sheet_name="two b", index=False)
        pd.DataFrame().to_excel(book, sheet_name="empty")
    with pytest.raises(ValueError, match=r"several sheets: 'one', 'two b'\."):
        open_data(path)
    with pytest.warns(UserWarning, match="left out: 'city', 'day'"):
        assert_reads(path / "one", X[:40], NAMES)
    assert_reads(path / "two b", X[40:50, :1], ("a",))
    with pytest.raises(FileNotFoundError, match="holds no 'three'"):
        open_data(path / "three")


def workbook_with_results(path, results, asks_for_calculation):
    """Its column `b` holds formulas, for which these results are stored."""
    written = io.BytesIO()
    pd.DataFrame({"a": [1.5, 2.5], "b": ["=A2*2", "=A3*2"]}).to_excel(written, index=False)
    stored = iter(results)
    with zipfile.ZipFile(written) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            text = re.sub(r"</f>(<v ?/>|<v></v>)", lambda _: f"</f>{next(stored)}", old.read(name).decode())
            new.writestr(name, text if asks_for_calculation else text.replace('fullCalcOnLoad="1"', ""))
    return path


@pytest.mark.parametrize(("result", "asks"), [("<v/>", True), ("<v>0</v>", True), ("", False)])
def test_formulas_that_were_never_calculated_are_no_numbers(result, asks, tmp_path):
    path = workbook_with_results(tmp_path / "x.xlsx", [result] * 2, asks)
    with pytest.warns(UserWarning, match="without their results"), pytest.warns(match="left out: 'b'"):
        assert_reads(path, [[1.5], [2.5]], ("a",))


@pytest.mark.parametrize(("last", "asks"), [(5, True), (0, False)])
def test_calculated_formulas_give_their_results(last, asks, tmp_path):
    path = workbook_with_results(tmp_path / "x.xlsx", ["<v>0</v>", f"<v>{last}</v>"], asks)
    assert_reads(path, [[1.5, 0], [2.5, last]], ("a", "b"))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("cells", [["$12", "$3"], ["1.5", "n/a"]])
def test_a_frames_numbers_that_are_text_are_quoted(library, cells):
    with (
        pytest.warns(UserWarning, match="left out: 'p'"),
        pytest.warns(UserWarning, match=re.escape(f"such as {cells[0]!r}")),
    ):
        assert_reads(library.DataFrame({"a": [1, 2], "p": cells}), [[1], [2]], ("a",))
