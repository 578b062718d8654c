"""`impute` changes only the gaps: every other cell comes back as it was, with its column's type."""

from decimal import Decimal
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from streamrobust import PerCategory, RobustCovariance, open_data

N = 400
RNG = np.random.default_rng(0)
COMPLETE = {
    "x": (RNG.normal(size=N).round(2), pa.float64()),
    "single": (RNG.normal(size=N).astype("f4"), pa.float32()),
    "order": (10**17 + RNG.integers(10**16, size=N), pa.int64()),
    "count": (RNG.integers(100, size=N), pa.uint8()),
    "paid": (RNG.random(N) < 0.5, pa.bool_()),
    "price": ([Decimal(int(cents)).scaleb(-2) for cents in RNG.integers(9999, size=N)], pa.decimal128(4, 2)),
}
GAPS = {name: np.arange(N) % 40 == j for j, name in enumerate(COMPLETE)}
TABLE = pa.table({name: pa.array(cells, kind, mask=GAPS[name]) for name, (cells, kind) in COMPLETE.items()})
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint8(): pd.UInt8Dtype(), pa.bool_(): pd.BooleanDtype()}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def model():
    return RobustCovariance(nan_policy="use").fit(TABLE)


def assert_only_gaps_are_filled(result, model):
    expected = model.impute(open_data(TABLE)).astype(float)
    assert result.column_names[:6] == TABLE.column_names
    for j, name in enumerate(COMPLETE):
        assert result[name].filter(~GAPS[name]).to_pylist() == TABLE[name].drop_null().to_pylist()
        fills = np.array(result[name].filter(GAPS[name]).to_pylist(), float)
        assert_allclose(fills, expected[GAPS[name], j], atol=0.5 if name in ("count", "paid") else 0.005)


FRAMES = {
    "arrow": lambda: TABLE,
    "polars": lambda: pl.from_arrow(TABLE),
    "nullable": lambda: TABLE.to_pandas(types_mapper=NULLABLE.get),
    "objects": lambda: TABLE.to_pandas(integer_object_nulls=True),
    "backed by arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_table_in_memory_keeps_its_cells_and_types(kind, model):
    frame = FRAMES[kind]()
    result = model.impute(frame)
    assert type(result) is type(frame)
    assert pa.table(frame)["order"].null_count == 10
    if isinstance(frame, pd.DataFrame):
        assert result.dtypes.equals(frame.dtypes)
    else:
        assert result.schema == frame.schema
    assert_only_gaps_are_filled(pa.table(result), model)


def test_a_dask_frame_gives_one():
    frame = FRAMES["nullable"]().drop(columns="price")
    model = RobustCovariance(nan_policy="use").fit(frame)
    assert_frame_equal(model.impute(dd.from_pandas(frame, npartitions=3)).compute(), model.impute(frame))


def test_a_gap_in_a_row_without_a_model_stays(run):
    frame = FRAMES["nullable"]().drop(columns="price").assign(site=["new"] * 5 + ["old"] * (N - 5))
    model = PerCategory(RobustCovariance(nan_policy="use"), by="site").fit(frame[5:])
    result = model.impute(frame)
    assert_frame_equal(result[:5], frame[:5])
    assert result[5:].notna().all(axis=None)
    model.save("m")
    frame.to_csv("x.csv", index=False, na_rep="NA")
    run("impute m x.csv --out f.csv")
    assert Path("f.csv").read_text().splitlines()[:6] == Path("x.csv").read_text().splitlines()[:6]
    run("impute m x.csv --out f.parquet")
    orders = pq.read_table("f.parquet")["order"]
    assert orders[:5].to_pylist() == TABLE["order"][:5].to_pylist()
    assert orders.null_count == 1


def test_a_parquet_file_keeps_its_cells_and_types(run, model):
    model.save("m")
    pq.write_table(TABLE, "x.parquet", row_group_size=150)
    for out in "f.parquet", "f.zarr", "f.csv":
        assert run(f"impute m x.parquet --out {out}")[0] == 0
    result = pq.read_table("f.parquet")
    assert result.schema == TABLE.schema
    assert_only_gaps_are_filled(result, model)
    assert zarr.open("f.zarr")["order"][:].tolist() == result["order"].to_pylist()
    assert pd.read_csv("f.csv").order.tolist() == result["order"].to_pylist()


def test_a_column_of_vectors_stays_one(run):
    vectors = RNG.normal(size=(N, 3)).astype("f4")
    table = pa.table({"v": pa.array([None, *vectors[1:]], pa.list_(pa.float32())), "n": np.arange(N) % 9})
    model = RobustCovariance(nan_policy="use").fit(table)
    model.save("m")
    pq.write_table(table, "x.parquet")
    run("impute m x.parquet --out f.parquet")
    results = pq.read_table("f.parquet"), model.impute(table), model.impute(pl.from_arrow(table)).to_arrow()
    for result in *results, pa.table(model.impute(table.to_pandas())):
        assert_array_equal(result["v"].to_pylist()[1:], vectors[1:])
        assert_allclose(result["v"].to_pylist()[0], model.impute(open_data(table))[0, :3], rtol=1e-6)
    assert results[0].schema == table.schema


def texts():
    frame = pd.DataFrame(
        {
            "x": [f"{value:+.3f}" for value in COMPLETE["x"][0]],
            "order": COMPLETE["order"][0].astype(str),
            "serial": [str(10**21 + int(number) * 999) for number in COMPLETE["order"][0][::-1]],
            "zip": [f"{number:05}" for number in COMPLETE["count"][0]],
            "paid": COMPLETE["paid"][0].astype(str),
            "note": np.resize(["+49 30 1", "@me", 'a,"b"'], N),
        }
    )
    return frame.mask(np.arange(N)[:, None] % 40 == [0, 1, 2, 3, 4, -1])


def test_a_text_file_keeps_the_spelling_of_its_cells(run):
    before = texts()
    before.to_csv("x.csv", index=False, na_rep="NA")
    run("covariance x.csv --nan-policy use --out m")
    for out in "f.csv", "f.parquet":
        assert run(f"impute m x.csv --out {out}")[0] == 0
    after = pd.read_csv("f.csv", dtype=str)
    assert after.notna().all(axis=None)
    assert after.mask(before.isna()).equals(before)
    assert Path("f.csv").read_text().splitlines()[6:41] == Path("x.csv").read_text().splitlines()[6:41]
    typed = pq.read_table("f.parquet")
    assert list(map(str, typed.schema.types)) == ["double", "int64", "string", "string", "bool", "string"]
    assert typed["order"].to_pylist() == list(map(int, after.order))
    assert typed["zip"].to_pylist() == after.zip.tolist()


def test_local_spellings_are_written_plainly(run):
    rows = [f"{1000 + 7 * (i % 50):,};{i % 13}:5".replace(",", ".").replace(":", ",") for i in range(N)]
    Path("x.csv").write_text("\n".join(["a;b", *rows, "1.007;"]))
    run("covariance x.csv --nan-policy use --out m")
    run("impute m x.csv --out f.csv")
    assert Path("f.csv").read_text().splitlines()[:3] == ["a,b", "1000,0.5", "1007,1.5"]


def test_a_workbook_s_text_does_not_become_a_formula(run):
    frame = pd.DataFrame({"x": COMPLETE["x"][0], "n": COMPLETE["count"][0], "note": "@me"})
    frame.to_excel("x.xlsx", index=False)
    run("covariance x.xlsx --out m")
    run("impute m x.xlsx --out f.csv")
    assert_frame_equal(pd.read_csv("f.csv"), frame.assign(note="'@me"))


def test_an_array_of_integers_keeps_its_type(run):
    X = np.column_stack([COMPLETE["order"][0], COMPLETE["count"][0]])
    X[::40] = -1
    model = RobustCovariance(nan_policy="use").fit(open_data(X, missing_values=[-1]))
    model.save("m")
    zarr.create_array("x.zarr", data=X, chunks=(150, 2))
    run("impute m x.zarr --out f.zarr")
    run("impute m x.zarr --out f.parquet")
    results = [model.impute(X), model.impute("x.zarr")]
    for result in *results, zarr.open_array("f.zarr")[:], pd.read_parquet("f.parquet"):
        result = np.asarray(result)
        assert result.dtype == X.dtype
        assert_array_equal(result[X != -1], X[X != -1])
        assert_allclose(result[0], model.location_, atol=0.5)
    whole = X[1:40]
    assert RobustCovariance().fit(whole).impute(da.from_array(whole, 15)).compute().tolist() == whole.tolist()


def integers_with_gaps():
    X = np.column_stack([COMPLETE["order"][0], COMPLETE["count"][0]])
    X[::40] = -1
    return X


@pytest.mark.parametrize("form", ["table", "cube", "attribute"])
def test_a_lazy_array_of_integers_keeps_its_type(form):
    X = integers_with_gaps()
    model = RobustCovariance(nan_policy="use").fit(open_data(X, missing_values=[-1]))
    lazy = da.from_array(X, (150, 1))
    forms = {
        "table": lazy,
        "cube": lazy.reshape(20, 20, 2),
        "attribute": xr.DataArray(lazy, attrs={"_FillValue": -1}),
    }
    result = model.impute(forms[form]).compute().reshape(X.shape)
    assert result.dtype == X.dtype
    assert_array_equal(result, model.impute(X))


def test_a_matrix_of_integers_keeps_its_type_beside_its_categories(run):
    X = integers_with_gaps()
    keyed = np.column_stack([np.arange(N) % 2, X])
    estimator = RobustCovariance(nan_policy="use")
    model = PerCategory(estimator, by=0).fit(open_data(keyed, missing_values=[-1]))
    model.save("m")
    np.save("x.npy", keyed)
    run("impute m x.npy --out f.parquet")
    results = [model.impute(data) for data in (keyed, da.from_array(keyed, 150), "x.npy")]
    for result in *results, pd.read_parquet("f.parquet").iloc[:, 1:]:
        result = np.asarray(result)
        assert result.dtype == X.dtype
        assert_array_equal(result[X != -1], X[X != -1])
        assert_allclose(result[0], model.models_[0].location_, atol=0.5)
    keyed[0, 0] = 7
    masked = model.impute(np.ma.masked_equal(keyed, -1))
    assert np.isnan(masked[0].astype(float)).all()
    assert masked[1].tolist() == X[1].tolist()


@pytest.mark.parametrize("name", ["x.parquet", "x.csv"])
def test_the_path_of_a_table_keeps_long_integers(name, tmp_path):
    frame = FRAMES["nullable"]()[["x", "order", "count"]]
    path = tmp_path / name
    write = frame.to_csv if name == "x.csv" else frame.to_parquet
    write(path, index=False)
    model = RobustCovariance(nan_policy="use").fit(path)
    result = model.impute(path).compute()
    assert result[~GAPS["order"], 1].tolist() == frame.order.dropna().tolist()
    assert_allclose(result.astype(float), model.impute(frame.astype(float)))
    short = ["x", "count"]
    assert RobustCovariance(nan_policy="use").fit(frame[short]).impute(path).dtype == float


def test_an_image_keeps_its_type(run):
    bands = RNG.integers(1, 4000, (3, 20, 20), "u2")
    bands[1, 0] = 0
    with rasterio.open("x.tif", "w", "GTiff", 20, 20, 3, dtype="uint16", nodata=0) as image:
        image.write(bands)
    run("covariance x.tif --nan-policy use --out m")
    run("impute m x.tif --out f.tif")
    with rasterio.open("f.tif") as image:
        filled = image.read()
    assert filled.dtype == "u2"
    assert_array_equal(filled[bands > 0], bands[bands > 0])
    assert_allclose(filled[1, 0], 2000, atol=500)


def test_summaries_below_the_rows_come_back_as_they_were(run):
    rows = "".join(f"north,{i % 7},{i * i % 11}.5\n" for i in range(60))
    footer = "Total,174,\nMean,2.90,4.5\n"
    Path("in.csv").write_text("shop,n,x\n" + rows + "south,,1.5\n" + footer)
    RobustCovariance(nan_policy="use").fit("in.csv").save("m.zarr")
    for out in "out.csv", "out.parquet", "out.zarr":
        assert not run(f"impute m.zarr in.csv --out {out}")[0]
    assert Path("out.csv").read_text().endswith("south,3,1.5\n" + footer)
    for table in pd.read_parquet("out.parquet"), zarr.open_group("out.zarr"):
        assert list(table["shop"][61:]) == ["Total", "Mean"]
        assert_array_equal(table["n"][61:], [174, 2.9])
        assert_array_equal(table["x"][61:], [np.nan, 4.5])
