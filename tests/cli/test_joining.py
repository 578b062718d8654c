"""Results that join back to their input: kept columns, the worst rows, reasons and filled tables."""

import csv
import json
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from deltalake import write_deltalake
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from planted import chained, holed, with_bad_cells

from streamrobust import RobustCovariance, ShallowNetRegressor, load

N = 1500
NUMBERS = pd.DataFrame(holed(with_bad_cells(chained(N, 4), 0.01, 9)[0], 0.03).round(5), columns=list("abcd"))
FRAME = NUMBERS.assign(
    id=2**60 + np.arange(N),
    time=pd.date_range("2020", periods=N, freq="min"),
    name=[f"é{i:04}" for i in range(N)],
)
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*does not have a Zarr V3")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    RobustCovariance(nan_policy="use").fit(NUMBERS).save(folder / "rows")
    RobustCovariance(nan_policy="use", flag_cells=True).fit(NUMBERS).save(folder / "cells")
    return folder


def read(path):
    if path.endswith(".zarr"):
        return xr.open_zarr(path).to_dataframe().reset_index(drop=True)
    return pd.read_csv(path, float_precision="round_trip") if path.endswith(".csv") else pd.read_parquet(path)


def parts(path):
    Path(path).mkdir()
    for number, start in enumerate(range(0, N, 400)):
        FRAME[start : start + 400].to_parquet(f"{path}/{number}.parquet", row_group_size=150, index=False)


def along_time(frame):
    return frame.set_index("time").to_xarray()


def matrix(path):
    rows = {
        "time": FRAME.time.to_numpy(),
        **{name: ("time", FRAME[name].to_numpy()) for name in ("id", "name")},
    }
    xr.DataArray(NUMBERS.to_numpy(), rows | {"column": list("abcd")}, ("time", "column"), "v").to_zarr(path)


WRITERS = {
    "x.csv": lambda path: FRAME.to_csv(path, index=False),
    "x.csv.gz": lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "x.parquet": lambda path: FRAME.set_index("time").to_parquet(path, row_group_size=700),
    "x.feather": lambda path: FRAME.to_feather(path, chunksize=600),
    "parts": parts,
    "delta": lambda path: write_deltalake(path, FRAME),
    "vectors.zarr": lambda path: along_time(FRAME).to_zarr(path, encoding={"a": {"chunks": 400}}),
    "vectors.nc": lambda path: along_time(FRAME).to_netcdf(path),
    "matrix.zarr": matrix,
}


@pytest.mark.parametrize("data", WRITERS)
def test_kept_columns_stay_with_their_rows(data, run, folder):
    WRITERS[data](data)
    scores = load(folder / "rows").score_samples(NUMBERS)
    for out, top in ("r.csv", 0), ("r.zarr", 0), ("r.parquet", 0), ("top.parquet", 7), ("top.zarr", 7):
        flags = f" --top {top}" if top else ""
        code, _, error = run(f"apply {folder}/rows {data} --out {out} --keep name,id,time{flags}")
        assert (code, error) == (0, "")
        result = read(out)
        order = np.argsort(scores)[:top] if top else np.arange(N)
        assert_allclose(result.score, scores[order])
        assert result.name.tolist() == FRAME.name[order].tolist()
        assert list(map(int, result.id)) == FRAME.id[order].tolist()
        assert_array_equal(pd.to_datetime(result.time), FRAME.time[order])
    assert list(pd.read_parquet("top.parquet"))[:5] == ["name", "id", "time", "row", "score"]
    assert_array_equal(pd.read_parquet("top.parquet").row, np.argsort(scores)[:7])


def test_columns_of_any_type_keep_it_in_parquet_and_have_a_form_elsewhere(run, folder):
    others = {
        "price": [Decimal("1.10"), None],
        "tags": [["x", "y"], []],
        "blob": [b"\xff", b""],
        "count": [None, 2**62 + 1],
        "zoned": pa.array([0, None], pa.timestamp("ms", "Asia/Tokyo")),
        "day": pa.array([0, 9], pa.date32()),
        "kind": pa.array(["u", "v"]).dictionary_encode(),
    }
    table = pa.table({**NUMBERS[:2].to_dict("list"), **others})
    pq.write_table(table, "x.parquet")
    for out in "r.parquet", "r.csv", "r.zarr":
        assert run(f"apply {folder}/rows x.parquet --out {out} --keep {','.join(others)}")[0] == 0
    assert pq.read_table("r.parquet", columns=list(others)).equals(table.select(list(others)))
    first = next(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [first[name] for name in ("price", "tags", "count", "kind")] == ["1.10", "['x', 'y']", "", "u"]
    assert zarr.open("r.zarr")["count"][:].tolist() == ["", str(2**62 + 1)]
    assert read("r.zarr").zoned.isna().tolist() == [False, True]


def test_folder_keys_records_and_unnamed_columns_can_be_kept(run, folder):
    FRAME.assign(site=np.repeat(["a/b", "c"], N // 2)).to_parquet("sites", partition_cols=["site"])
    run(f"apply {folder}/rows sites --out sites.csv --keep site")
    assert read("sites.csv").site.tolist() == ["a/b"] * 750 + ["c"] * 750
    with h5py.File("x.h5", "w") as file:
        file["t"] = FRAME.drop(columns=["time", "name"]).to_records(index=False)
    run(f"apply {folder}/rows x.h5 --out h5.csv --keep id")
    assert_array_equal(read("h5.csv").id, FRAME.id)
    np.save("x.npy", np.column_stack([np.arange(N), NUMBERS]))
    run(f"apply {folder}/rows x.npy --out npy.csv --keep 0")
    assert_array_equal(read("npy.csv")["0"], np.arange(N))


def test_text_is_copied_as_it_is_but_never_as_a_formula(run):
    texts = ["007", "-3.5", "=1+1", "@a", "-2+3", "+4912", " =x", "\t1", 'a,"b"\nc', "-"]
    frame = NUMBERS.rename(columns={"b": "=b"}).assign(**{"=id": np.resize(texts, N), "n": range(N)})
    frame.to_csv("x.csv", index=False)
    assert run("covariance x.csv --out m --nan-policy use --keep =id,n")[::2] == (0, "")
    frame.to_parquet("x.parquet")
    for line in (
        "apply m x.csv --out r.csv --keep =id --explain",
        "impute m x.parquet --out r.csv --overwrite",
    ):
        assert run(line)[0] == 0
        result = pd.read_csv("r.csv", dtype=str)
        assert result["'=id"][:10].tolist() == [f"'{t}" if t in texts[2:8] else t for t in texts]
        assert "'=b" in set(result.get("worst_column", result))
    run("apply m x.csv --out r.parquet --keep =id,n")
    assert_frame_equal(read("r.parquet")[["=id", "n"]], frame[["=id", "n"]])


def test_reasons_are_the_first_lines_of_explain(run, folder):
    FRAME.to_parquet("x.parquet")
    summary = json.loads(run(f"apply {folder}/cells x.parquet --out r.parquet --explain --json")[1])
    model = load(folder / "cells")
    result = read("r.parquet")
    first = model.explain(NUMBERS).groupby("row").first()
    assert result.worst_column[first.index].tolist() == first.column.tolist()
    assert_allclose(
        *(table[["value", "expected", "deviations"]] for table in (result.loc[first.index], first))
    )
    assert_array_equal(result.bad_cells, model.bad_cells(NUMBERS).sum(axis=1))
    assert result.worst_column.notna().all()
    assert summary["n_bad_cells"] == model.n_bad_cells_
    run(f"apply {folder}/cells x.parquet --out r.zarr --explain")
    stored = zarr.open("r.zarr")["worst_column"]
    assert_array_equal(np.take(stored.attrs["columns"], stored[:]), result.worst_column)


@pytest.mark.filterwarnings("always::UserWarning")
def test_a_name_that_the_result_has_too_is_changed(run, folder):
    FRAME.assign(distance=1).to_parquet("x.parquet")
    assert "own 'distance'" in run(f"apply {folder}/rows x.parquet --out r.csv --keep distance")[2]
    assert list(read("r.csv"))[:3] == ["input_distance", "score", "distance"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("apply {m}/rows ragged.csv --out r.csv --keep nope", "no column 'nope'. Choose from: 'a', 'b'"),
        ("covariance ragged.csv --out r.zarr --keep nope", "no column 'nope'"),
        ("impute {m}/rows x.parquet --out r.csv --keep nope", "no column 'nope'"),
        ("apply {m}/rows x.parquet --out r.zarr --keep ../up", "cannot name an array"),
        ("impute {m}/rows x.parquet --out r.zarr", "cannot name an array"),
        ("apply {m}/rows absent.csv --out r.xlsx", "cannot be written as a .xlsx file. End the name with"),
        ("impute {m}/rows absent.csv --out r.csv.gz", "cannot be written as a .gz file"),
        ("scan absent.csv --reference absent.csv --out r.NC", "cannot be written as a .NC file"),
        ("apply {m}/rows x.parquet --out r.csv --top 0", "top must be"),
        ("impute {m}/rows x.parquet --out x.parquet --overwrite", "overlaps the input"),
    ],
)
def test_a_mistake_is_refused_and_nothing_written(line, message, run, folder):
    FRAME.assign(**{"../up": 1}).to_parquet("x.parquet")
    Path("ragged.csv").write_text("a,b,c,d\n" + "1,2,3,4\n" * 5000 + "1,2\n")
    code, _, error = run(line.format(m=folder))
    assert code == 2
    assert message in error
    assert sorted(path.name for path in Path().iterdir()) == ["ragged.csv", "x.parquet"]


def test_a_network_keeps_columns_and_refuses_the_rest(run):
    frame = FRAME.dropna()
    ShallowNetRegressor(1).fit(frame[["a", "b"]], frame.a.clip(frame.a.median())).save("net")
    frame.to_parquet("x.parquet")
    run("apply net x.parquet --out r.csv --keep id")
    assert_array_equal(read("r.csv").id, frame.id)
    for line in "apply net x.parquet --top 3", "apply net x.parquet --explain", "impute net x.parquet":
        assert "A network" in run(f"{line} --out other.csv")[2]


@pytest.mark.parametrize("data", ["x.csv", "x.feather", "vectors.nc"])
@pytest.mark.parametrize("out", ["f.csv", "f.parquet", "f.zarr"])
def test_impute_writes_the_whole_table(data, out, run, folder):
    WRITERS[data](data)
    model = load(folder / "cells")
    summary = json.loads(run(f"impute {folder}/cells {data} --out {out} --json")[1])
    assert summary["n_gaps"] == NUMBERS.isna().sum(axis=None)
    assert summary["n_bad_cells"] == model.n_bad_cells_
    result = read(out)
    assert_allclose(result[list("abcd")], model.impute(NUMBERS))
    assert result.name.tolist() == FRAME.name.tolist()
    assert set(result) == set(FRAME)
    assert list(result) == list(FRAME) or "zarr" in out or "nc" in data


def test_impute_with_chosen_columns_and_of_a_plain_array(run, folder):
    FRAME[["id", "d", "name", "a", "c", "b"]].to_parquet("x.parquet")
    run(f"impute {folder}/rows x.parquet --out f.csv --keep name")
    assert list(read("f.csv")) == ["d", "name", "a", "c", "b"]
    np.save("x.npy", NUMBERS)
    run(f"impute {folder}/rows x.npy --out f.zarr")
    assert_allclose(zarr.open_array("f.zarr")[:], read("f.csv")[list("abcd")])


def test_a_table_without_rows(run, folder):
    FRAME[:0].to_parquet("x.parquet")
    for line in "apply {} --keep id --explain", "apply {} --keep id --top 3", "impute {}":
        for out in "r.csv", f"{len(line)}.zarr":
            assert run(line.format(f"{folder}/rows x.parquet") + f" --overwrite --out {out}")[0] == 0
            assert "id" in read(out)
