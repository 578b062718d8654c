"""`apply` writes Parquet and text straight from its pass, wave by wave."""

import os
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import Monitor, RobustCovariance

X = np.random.default_rng(0).standard_normal((40_000, 2))
X[::1000] += 30
X[77::5000, 1] = np.nan
FRAME = pd.DataFrame(X, columns=["a", "b"])
TIGHT = "--memory-limit 2MB"  # a wave holds less than half of the records


@pytest.fixture(autouse=True)
def small_pieces_and_no_store(monkeypatch):
    monkeypatch.setattr("streamrobust._engine.in_order.CHUNK_BYTES", 56_000)
    monkeypatch.setattr("streamrobust._engine.storing.Writer", None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("ordered") / "model"
    fitted = RobustCovariance().fit(FRAME[:3000].dropna())
    fitted.save(path)
    return fitted, path


@pytest.mark.filterwarnings("default:.*hold NaN")
@pytest.mark.parametrize("group_rows", [9000, 40_000], ids=["waves", "a band beyond a wave"])
def test_the_rows_come_in_order_whatever_the_waves(group_rows, model, run):
    fitted, path = model
    FRAME.assign(id=range(len(X))).to_parquet("x.parquet", row_group_size=group_rows)
    with dask.config.set(num_workers=2):
        status, out, _ = run(f"apply {path} x.parquet --out tight.parquet --keep id {TIGHT}")
        assert run(f"apply {path} x.parquet --out roomy.parquet --keep id")[0] == status == 0
    result = pd.read_parquet("tight.parquet")
    assert_array_equal(result.id, range(len(X)))
    assert_allclose(result.distance, fitted.mahalanobis(FRAME), rtol=1e-6)
    assert result.outlier[::1000].all()
    assert f"outliers    {result.outlier.sum()}\n" in out and "incomplete  8\n" in out
    assert pq.ParquetFile("tight.parquet").num_row_groups > 5
    assert Path("tight.parquet").read_bytes() == Path("roomy.parquet").read_bytes()


def test_a_monitor_looks_back_across_waves(run):
    fitted = Monitor().fit(X[1:1000])
    fitted.save("m")
    zarr.create_array("x.zarr", data=X, chunks=(3000, 2))
    assert run("apply m x.zarr --out r.csv --memory-limit 1MB")[0] == 0
    assert_allclose(pd.read_csv("r.csv").score, fitted.score_samples(X), rtol=1e-6)


def test_a_failure_in_the_last_wave_keeps_the_earlier_output(model, run):
    zarr.create_array("x.zarr", data=X, chunks=(4000, 2), attributes={"columns": ["a", "b"]})
    Path("x.zarr/c/9/0").write_bytes(b"damaged")
    Path("r.csv").write_text("earlier")
    status, _, said = run(f"apply {model[1]} x.zarr --out r.csv --overwrite {TIGHT}")
    assert status == 2 and "could not be read" in said
    assert sorted(os.listdir()) == ["r.csv", "x.zarr"]
    assert Path("r.csv").read_text() == "earlier"
