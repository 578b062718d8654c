"""An image's result lies where the image does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from planted import chained, holed
from rasterio.crs import CRS

from streamrobust import RobustCovariance, load

CUBE = holed(chained(30 * 40, 3).X, 0.01).reshape(30, 40, 3)
SYSTEM = CRS.from_epsg(32633)
MOVE = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
Y = 3_999_995 - 10.0 * np.arange(30)
X = 500_005 + 10.0 * np.arange(40)
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def model(run):
    RobustCovariance(nan_policy="use").fit(CUBE).save("m")
    return load("m")


def raster(path, driver="GTiff", move=MOVE):
    with rasterio.open(path, "w", driver, 40, 30, 3, SYSTEM, move, "float64") as image:
        image.write(CUBE.transpose(2, 0, 1))


def dataset():
    coordinates = {"y": ("y", Y, {"units": "m"}), "x": X, "lat": (("x", "y"), np.add.outer(X, Y) / 1e5)}
    cube = xr.DataArray(CUBE, coordinates, ("y", "x", "band"), attrs={"grid_mapping": "crs"})
    return xr.Dataset({"v": cube, "crs": ((), 0, {"crs_wkt": SYSTEM.to_wkt(), "semi_major_axis": 6378137.0})})


def bands():
    data = dataset()
    return data.drop_vars("v").assign({f"b{j}": data.v[..., j] for j in range(3)})


WRITERS = {
    "x.tif": raster,
    "x.img": lambda path: raster(path, "ENVI"),
    "x.zarr": lambda path: dataset().transpose("band", ...).chunk(16).to_zarr(path),
    "x.zarr/v": lambda path: dataset().to_zarr("x.zarr", zarr_format=2),
    "x.nc": lambda path: dataset().to_netcdf(path),
    "classic.nc": lambda path: dataset().to_netcdf(path, engine="scipy"),
    "bands.nc": lambda path: bands().to_netcdf(path),
}


@pytest.mark.parametrize("data", WRITERS)
def test_results_and_filled_cubes_open_in_xarray_on_their_grid(data, run, model):
    WRITERS[data](data)
    assert (
        run(f"apply m {data} --out r.zarr --explain")[::2]
        == run(f"impute m {data} --out f.zarr")[::2]
        == (0, "")
    )
    score, filled = (
        xr.open_zarr(path, decode_coords="all")[name]
        for path, name in [("r.zarr", "score"), ("f.zarr", "filled")]
    )
    assert_allclose(score.sel(y=Y, x=X).transpose("y", "x"), model.score_samples(CUBE))
    assert_allclose(filled.sel(y=Y, x=X), model.impute(CUBE))
    for array in score, filled:
        assert CRS.from_wkt(array[array.encoding["grid_mapping"]].attrs["crs_wkt"]) == SYSTEM
        if not data.endswith(("tif", "img")):
            assert_array_equal(array.lat, dataset().lat)
            assert array.y.attrs == {"units": "m"}
    assert_allclose(model.score_samples("f.zarr"), model.score_samples(model.impute(CUBE)))


def test_a_turned_grid_keeps_its_transform(run, model):
    turned = MOVE * rasterio.Affine.rotation(30)
    raster("x.tif", move=turned)
    run("apply m x.tif --out r.zarr")
    result = xr.open_zarr("r.zarr")
    assert rasterio.Affine.from_gdal(*map(float, result.spatial_ref.GeoTransform.split())) == turned
    assert "x" not in result.coords
    run("apply m x.tif --out r.tif")
    with rasterio.open("r.tif") as image:
        assert image.transform == turned


@pytest.mark.parametrize("data", WRITERS)
def test_results_and_filled_cubes_are_written_as_geotiff(data, run, model, monkeypatch):
    monkeypatch.setattr("streamrobust._io.writers.CHUNK_BYTES", 2**13)  # several strips, and a short last one
    WRITERS[data](data)
    assert run(f"apply m {data} --out r.tif --explain")[::2] == (0, "")
    assert run(f"impute m {data} --out f.TIFF")[::2] == (0, "")
    with rasterio.open("r.tif") as result, rasterio.open("f.TIFF") as filled:
        assert (result.crs, result.transform) == (filled.crs, filled.transform) == (SYSTEM, MOVE)
        assert result.descriptions[:5] == ("score", "distance", "outlier", "missing", "worst_column")
        assert result.block_shapes[0][0] < 30
        assert_allclose(result.read(1), model.score_samples(CUBE))
        assert_array_equal(result.read(3), model.predict(CUBE) == -1)
        assert json.loads(result.tags()["causes"])[1] == "far"
        assert_allclose(filled.read().transpose(1, 2, 0), model.impute(CUBE))
        assert (filled.descriptions == ("b0", "b1", "b2")) == (data == "bands.nc")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_missing_pixel_is_no_data(run):
    raster("x.tif")
    missing = np.isnan(CUBE).any(2)
    run("covariance x.tif --out m")
    for line in "apply m x.tif", "scan x.tif --reference x.tif":
        assert run(f"{line} --out r.tif --overwrite")[0] == 0
        with rasterio.open("r.tif") as image:
            named = dict(zip(image.descriptions, image.read(masked=True), strict=True))
        assert_array_equal(named.pop("missing"), missing)
        for band in named.values():
            assert_array_equal(band.mask, missing)


def test_a_map_lies_where_the_coordinates_say(run, model):
    stale = dataset()
    stale.crs.attrs["GeoTransform"] = " ".join(map(str, MOVE.to_gdal()))
    stale.isel(x=slice(4, None, 2)).to_netcdf("cropped.nc")
    dataset().transpose("x", "y", "band").to_netcdf("swapped.nc")
    for name in "cropped", "swapped":
        run(f"apply m {name}.nc --out {name}.tif")
        with rasterio.open(f"{name}.tif") as image:
            assert_allclose(image.read(1)[image.index(X[8], Y[3])], model.score_samples(CUBE)[3, 8])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("uneven.nc", "'x' is not evenly spaced"),
        ("swath.nc", "form no even grid"),
        ("table.npy", "the data is a table"),
        ("x.tif --top 3", "Leave --keep and --top out"),
        ("x.tif --keep x", "Leave --keep and --top out"),
    ],
)
def test_what_a_geotiff_cannot_hold_is_refused(arguments, message, run, model):
    raster("x.tif")
    dataset().assign_coords(x=np.arange(40.0) ** 2).to_netcdf("uneven.nc")
    dataset().drop_vars(["x", "y"]).to_netcdf("swath.nc")
    np.save("table.npy", CUBE[0])
    code, _, error = run(f"apply m {arguments} --out r.tif")
    assert code == 2
    assert message in " ".join(error.split())
    assert not Path("r.tif").exists()


def test_a_geotiff_that_is_cut_off_does_not_replace_the_earlier_one(run, model):
    resource = pytest.importorskip("resource")
    raster("x.tif")
    run("apply m x.tif --out r.tif")
    before = Path("r.tif").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 2000, limits[1]))
    try:
        code, _, error = run("apply m x.tif --out r.tif --overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code != 0
    assert "could not be written" in error
    assert Path("r.tif").read_bytes() == before


def test_a_table_of_pixels_can_keep_their_coordinates(run, model):
    dataset().to_netcdf("x.nc")
    for flags, count in ("", 1200), (" --top 5", 5):
        run(f"apply m x.nc --out r.csv --overwrite --keep x,y,lat{flags}")
        table = pd.read_csv("r.csv")
        assert len(table) == count
        x = X[table.column]
        y = Y[table.row]
        assert_allclose(table[["x", "y", "lat"]].T, [x, y, (x + y) / 1e5])
        assert_allclose(table.score, model.score_samples(CUBE)[table.row, table.column])


def test_a_result_of_format_2_still_opens():
    result = xr.open_zarr(
        Path(__file__).parent.parent / "fixtures" / "result-v2.zarr", decode_coords="all"
    ).load()
    assert result.format_version == 2
    assert result.outlier.sel(y=15, x=25).item()
    assert result.outlier.sum() == 1
    assert CRS.from_wkt(result.spatial_ref.crs_wkt) == SYSTEM
