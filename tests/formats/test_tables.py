"""Users' files and objects give the same rows and names as the plain array."""

import gzip
from decimal import Decimal

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from reductions import Summed, rows_of

from streamrobust import RobustCovariance, open_data
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import map_rows

X = np.random.default_rng(0).normal(size=(30_000, 3)).round(4)
X[7, 1] = np.nan
NAMES = "a", "b c", "é"
FRAME = pd.DataFrame(X, columns=NAMES)
MIXED = FRAME.assign(city="Oslo, 1", day=pd.Timestamp("2020-01-02"))[["city", "a", "b c", "day", "é"]]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")


def read(data, **options):
    source = open_data(data, **options)
    rows = rows_of(source)
    assert_array_equal(np.asarray(map_rows(source, np.array, 10**8)).reshape(rows.shape), rows)
    return rows, source.names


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
    "x.zarr": lambda path: MIXED.astype({"city": object}).to_xarray().to_zarr(path, zarr_format=2),
}


@pytest.mark.parametrize("name", [*WRITERS, "pandas", "dask", "xarray"])
def test_text_and_dates_are_left_out_and_columns_are_chosen_by_name(name, tmp_path):
    objects = {"pandas": lambda: MIXED, "dask": lambda: dd.from_pandas(MIXED, 4), "xarray": MIXED.to_xarray}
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
        open_data(data, columns=["a", "city"])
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


CLEAN = [[1234.5, -2, 0.25], [0.5, np.nan, 1e-3], [7, 8, 9]]


@pytest.mark.parametrize(
    "content",
    [
        "a,b c,é\n1234.5,-2,0.25\n.5,,1e-3\n7,8,9".encode(),
        "\ufeffa;b c;é\r\n1.234,5;-2;0,25\r\n0,5;NA;1E-3\r\n7;8;9\r\n;;\r\n".encode(),
        "Report, 2024\n\na\tb c\té\n\n1234.5\t−2\t0.25\n0.5\t#N/A\t0.001\n7\t8\t9\n".encode("utf-16"),
        'Title,,\n,,\na, b c, é\nm,s,kg\n"1,234.5", -2, 0.25\n0.5, n/a, 0.001\n+7, 8, 9\n'.encode("cp1252"),
        'sep=;\n"a";"b c";"é";\n"1 234,5";-2;0,25;\n0,5;;0,001;\n7;8;9;\n'.encode(),
        '"a" "b c" "é"\n"r1" 1234.5 -2 0.25\n"r2" 0.5 NA 0.001\n"r3" 7 8 9\n'.encode(),
    ],
)
def test_a_csv_as_people_save_it(content, tmp_path):
    (tmp_path / "x.csv").write_bytes(content)
    rows, names = read(tmp_path / "x.csv")
    assert names == NAMES
    assert_array_equal(rows, CLEAN)


@pytest.mark.parametrize(
    ("text", "expected", "names"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]], None),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]], None),
        ("0,1\n5.5,6\n7,8\n", [[5.5, 6], [7, 8]], None),
        ("0,1\n1,0\n0,1\n", [[0, 1], [1, 0], [0, 1]], None),
        ("y\n1,5\n2\n-3,25\n", [[1.5], [2], [-3.25]], ("y",)),
        ('y\n""\n2\n', [[np.nan], [2]], ("y",)),
        ("id,2019\n1,2\n3,4\n", [[1, 2], [3, 4]], ("id", "2019")),
        ("1.0e+00  -2.0\n 3.5   4.0\n", [[1, -2], [3.5, 4]], None),
    ],
)
def test_headers_and_single_columns(text, expected, names, tmp_path):
    (tmp_path / "x.txt").write_text(text)
    rows, found = read(tmp_path / "x.txt")
    assert found == names
    assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a;b\n1,234;5\n2,345;6\n", "'1,234' could have a decimal mark or a thousands separator"),
        ("a,b\n1,2\n3,4\n5,x6\n7,8\n", "'b' holds numbers, but row 3 of the data has 'x6'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "a row has 2 cells"),
        ("a,b\nx,y\nz,w\n", "No column holds numbers"),
        ("", "has no rows"),
    ],
)
def test_a_file_that_cannot_be_read_surely_says_why(text, words, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        open_data(tmp_path / "x.csv")


def test_skipped_rows_are_noticed_and_text_is_parsed_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n,\n3,4\nSource: us\n"))
    with (
        pytest.warns(UserWarning, match="1 rows of empty cells"),
        pytest.warns(UserWarning, match="Source: us"),
    ):
        source = open_data(tmp_path / "x.csv.gz")
    (tmp_path / "x.csv.gz").unlink()
    assert_array_equal(source.read(0, 2), [[1, 2], [3, 4]])
    del source
    assert not list(tmp_path.iterdir())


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
