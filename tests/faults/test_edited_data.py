"""A checkpoint resumes on the same data, and is refused after an edit of any one cell."""

import os

import dask.array as da
import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import zarr
from fsspec.implementations.memory import MemoryFileSystem

from streamrobust import RobustCovariance, open_data
from streamrobust._engine.fingerprint import Hashing

X = np.random.default_rng(0).standard_normal((40_000, 2))
EDITED = X.copy()
EDITED[10_000, 1] += 1
pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


def frame(rows):
    return pd.DataFrame(rows, columns=["a", "b"])


def write_zarr(rows, path):
    zarr.create_array(path, data=rows, chunks=(5000, 2), compressors=None, overwrite=True)


def write_hdf5(rows, path):
    with h5py.File(path, "w") as file:
        file["v"] = rows


def write_tiff(rows, path):
    with rasterio.open(path, "w", "GTiff", 200, 200, 2, dtype="float64") as image:
        image.write(rows.T.reshape(2, 200, 200))


def write_classic(rows, path):
    xr.Dataset({"a": ("time", rows[:, 0]), "b": ("time", rows[:, 1])}).to_netcdf(path, engine="scipy")


WRITERS = {
    "x.zarr": write_zarr,
    "x.h5": write_hdf5,
    "x.tif": write_tiff,
    "x.nc": write_classic,
    "x.npy": lambda rows, path: np.save(path, rows),
    "x.parquet": lambda rows, path: frame(rows).to_parquet(path),
    "x.feather": lambda rows, path: frame(rows).to_feather(path),
}


def fit(data, folder, **options):
    return RobustCovariance(checkpoint=folder / "kept", sample_size=2000).fit(data, **options)


@pytest.mark.parametrize("name", WRITERS)
def test_an_edited_file_is_told_without_a_read(name, monkeypatch, tmp_path):
    monkeypatch.delattr(Hashing, "chunk")
    path = tmp_path / name
    WRITERS[name](X, path)
    written = path.stat()
    first = fit(path, tmp_path)
    assert (fit(path, tmp_path).covariance_ == first.covariance_).all()
    WRITERS[name](EDITED, path)
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    with pytest.raises(ValueError, match="other data"):
        fit(path, tmp_path)


@pytest.mark.parametrize("name", ["x.zarr", "x.parquet"])
def test_an_edited_object_is_told_by_its_etag(name, monkeypatch, tmp_path):
    class Tagged(MemoryFileSystem):
        protocol = "tagged"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("tagged://"))

        def info(self, path, **options):
            info = super().info(path, **options)
            return info | {"ETag": hash(self.cat_file(path))} if info["type"] == "file" else info

        def find(self, path, detail=False, **options):
            paths = super().find(path, **options)
            return {path: self.info(path) for path in paths} if detail else paths

    fsspec.register_implementation("tagged", Tagged, clobber=True)
    monkeypatch.setattr(Tagged, "store", {})
    monkeypatch.delattr(Hashing, "chunk")
    url = f"tagged://bucket/{name}"
    for _ in range(2):
        WRITERS[name](X, url)
        fit(url, tmp_path)
    WRITERS[name](EDITED, url)
    with pytest.raises(ValueError, match="other data"):
        fit(url, tmp_path)


@pytest.mark.parametrize(
    "form",
    [np.array, lambda rows: da.from_array(rows, 5000), lambda rows: zarr.create_array({}, data=rows)],
    ids=["numpy", "dask", "zarr in memory"],
)
def test_data_without_files_is_told_by_its_hash(form, tmp_path):
    def weights(rows):
        return form(rows[:, 1] ** 2)

    for _ in range(2):
        fit(form(X), tmp_path, sample_weight=weights(X))
    for rows, weighed_by in (EDITED, X), (X, EDITED):
        with pytest.raises(ValueError, match="other data"):
            fit(form(rows), tmp_path, sample_weight=weights(weighed_by))


def test_the_same_file_read_in_another_way_is_other_data(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["first"] = X
        file["second"] = EDITED
    fit(open_data(tmp_path / "x.h5/first", missing_values=[9]), tmp_path)
    for name, code in ("second", 9), ("first", 8):
        with pytest.raises(ValueError, match="other data"):
            fit(open_data(tmp_path / "x.h5" / name, missing_values=[code]), tmp_path)
