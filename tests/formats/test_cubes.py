"""Every form of an image gives its pixels, line by line."""

import dask.array as da
import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from reductions import assert_reads, read
from spectral.io import envi

from streamrobust import RobustCovariance, open_data

CUBE = np.random.default_rng(0).integers(1, 1000, (130, 90, 3)).astype("i2")
CUBE[2, 3, 1] = -9
PIXELS = CUBE.reshape(-1, 3)
GAPPY, NAMES = np.where(PIXELS == -9, np.nan, PIXELS), ("red", "green", "near")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Dataset has no geotransform")


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "dimensions", [("a", "b", "Wavelength"), ("a", "b", "variable"), ("lat", "lon", "time")]
)
def test_bands_are_found_by_name_on_any_axis(axis, dimensions, tmp_path):
    order = list(dimensions[:2])
    order.insert(axis, dimensions[2])
    array = xr.DataArray(CUBE, dims=dimensions, name="v").transpose(*order)
    array.chunk(40).to_zarr(tmp_path / "x.zarr")
    array.to_netcdf(tmp_path / "x.nc")
    array.to_netcdf(tmp_path / "classic.nc", engine="scipy")
    for data in array, array.chunk(40), *tmp_path.iterdir():
        assert_reads(data, PIXELS)


@pytest.mark.parametrize("axis", [0, 1, -3])
def test_unnamed_bands_that_are_not_last_are_warned_of(axis):
    moved = np.moveaxis(CUBE, 2, axis)
    for data in (
        moved,
        da.from_array(moved, 50),
        zarr.create_array({}, data=moved, chunks=(50, 50, 50)),
        xr.DataArray(moved),
    ):
        with pytest.warns(UserWarning, match=f"Set band_axis={axis % 3}"):
            open_data(data)
        assert_reads(data, PIXELS, band_axis=axis)


@pytest.mark.parametrize(
    "shape", [(145, 145, 200), (512, 217, 204), (64, 64, 224), (80, 100, 175), (610, 340, 103)]
)
def test_the_shapes_of_usual_scenes_give_no_warning(shape):
    assert open_data(np.broadcast_to(0.0, shape)).n_columns == shape[2]


def test_a_dataset_with_a_variable_for_each_band(tmp_path):
    dataset = xr.Dataset({name: (("y", "x"), GAPPY[:, j].reshape(130, 90)) for j, name in enumerate(NAMES)})
    dataset = dataset.assign(crs=0).assign_coords(y=range(130))
    for data in dataset, dataset.chunk(50), dataset.drop_vars("crs").to_dataarray():
        assert_reads(data, GAPPY, NAMES)
    encoding = {name: {"dtype": "i2", "_FillValue": -9} for name in NAMES}
    dataset.chunk(50).to_zarr(tmp_path / "x.zarr", encoding=encoding)
    dataset.to_netcdf(tmp_path / "x.nc", encoding=encoding)
    for path in tmp_path.iterdir():  # whose columns are in the order of their names
        assert_reads(path, GAPPY[:, [1, 2, 0]], ("green", "near", "red"))
        assert open_data(path).image_shape == (130, 90)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("byteorder", [0, 1])
def test_envi(interleave, byteorder, tmp_path):
    metadata = {"data ignore value": -9, "band names": NAMES, "data gain values": [1, 2, 4]}
    envi.save_image(
        str(tmp_path / "x.hdr"), CUBE, interleave=interleave, byteorder=byteorder, metadata=metadata
    )
    for name in "x.hdr", "x.img":
        assert_reads(tmp_path / name, GAPPY * [1, 2, 4], NAMES)


def test_an_envi_image_must_match_its_header(tmp_path):
    envi.save_image(str(tmp_path / "x.hdr"), CUBE, metadata={"bbl": [1, 0, 1]})
    with pytest.warns(UserWarning, match="marks the bands 1 as bad"):
        assert_reads(tmp_path / "x.hdr", PIXELS)
    (tmp_path / "x.img").write_bytes(b"12")
    with pytest.raises(ValueError, match="has 2 bytes, and its header describes 70,200"):
        open_data(tmp_path / "x.hdr")
    (tmp_path / "x.img").unlink()
    with pytest.raises(FileNotFoundError, match="header without its image"):
        open_data(tmp_path / "x.hdr")


def geotiff(path, count=3, dtype="int16", **options):
    return rasterio.open(path, "w", "GTiff", 90, 130, count, dtype=dtype, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"tiled": True, "blockxsize": 32, "blockysize": 48, "compress": "lzw", "interleave": "band"}],
)
def test_geotiff(options, tmp_path):
    with geotiff(tmp_path / "x.tif", nodata=-9, **options) as image:
        image.write(np.moveaxis(CUBE, 2, 0))
        image.descriptions, image.scales, image.offsets = NAMES, (1, 2, 4), (5, 5, 5)
    assert_reads(tmp_path / "x.tif", GAPPY * [1, 2, 4] + 5, NAMES)
    with pytest.warns(UserWarning, match=r"gaps are in the columns 'green' \(1\)"):
        assert RobustCovariance().fit(tmp_path / "x.tif").predict(tmp_path / "x.tif").shape == (130, 90)


def test_a_tiffs_alpha_band_is_a_mask(tmp_path):
    alpha = np.full((1, 130, 90), 255)
    alpha[0, 0, 0] = 0
    with geotiff(tmp_path / "x.tif", 4, "uint8", photometric="RGB", alpha="YES") as image:
        image.write(np.vstack([np.moveaxis(CUBE % 200, 2, 0), alpha]))
    assert_reads(tmp_path / "x.tif", np.vstack([[np.nan] * 3, PIXELS[1:] % 200]))


@pytest.mark.parametrize(
    ("count", "dtype", "opaque"),
    [(2, "uint8", 255), (4, "uint8", 1), (4, "uint16", 65535), (6, "float32", 255)],
)
def test_an_alpha_band_a_code_and_a_mask_all_count(count, dtype, opaque, tmp_path):
    bands = np.random.default_rng(0).integers(10, 200, (count, 130, 90)).astype(dtype)
    bands[-1] = opaque
    bands[-1, :100] = 0
    bands[0, 110] = 7
    expected = np.moveaxis(bands[:-1], 0, 2).astype(float)
    expected[:100] = np.nan
    expected[110, :, 0] = np.nan
    with geotiff(tmp_path / "x.tif", count, dtype, nodata=7) as image:
        image.colorinterp = [*image.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
        image.write(bands)
    assert_reads(tmp_path / "x.tif", expected.reshape(-1, count - 1))

    is_valid = np.ones((130, 90), bool)
    is_valid[120] = False
    expected[120] = np.nan
    with rasterio.open(tmp_path / "x.tif", "r+") as image:
        image.write_mask(is_valid)
    assert_reads(tmp_path / "x.tif", expected.reshape(-1, count - 1))


def test_a_fourth_band_of_measurements_is_data_though_gdal_calls_it_alpha(tmp_path):
    bands = np.random.default_rng(0).integers(0, 256, (4, 130, 90), "uint8")
    bands[3, :100] = 0
    with geotiff(tmp_path / "x.tif", 4, "uint8") as image:
        image.write(bands)
    with rasterio.open(tmp_path / "x.tif") as image:
        assert image.colorinterp[3].name == "alpha"
    assert_reads(tmp_path / "x.tif", bands.reshape(4, -1).T)


def test_a_mask_with_soft_edges_is_a_mask_and_is_named(tmp_path):
    bands = np.full((4, 130, 90), 255, "uint8")
    bands[3, 0] = np.arange(90)
    with geotiff(tmp_path / "x.tif", 4, "uint8") as image:
        image.write(bands)
    with pytest.warns(UserWarning, match="Band 4 .* was taken for a mask"):
        assert_reads(tmp_path / "x.tif", np.vstack([[np.nan] * 3, np.full((130 * 90 - 1, 3), 255)]))


def test_a_tiffs_pages_and_unwritten_tiles_are_named(tmp_path):
    with geotiff(tmp_path / "x.tif", sparse_ok=True, tiled=True, blockxsize=96, blockysize=96) as image:
        image.write(np.moveaxis(CUBE[:96], 2, 0), window=((0, 96), (0, 90)))
    with pytest.warns(UserWarning, match=r"1 chunk\(s\) of .* are not stored"):
        read(tmp_path / "x.tif")
    with geotiff(tmp_path / "x.tif", append_subdataset=True) as image:
        image.write(np.moveaxis(CUBE, 2, 0))
    with pytest.raises(ValueError, match="has 2 pages"):
        open_data(tmp_path / "x.tif")
    assert_reads(tmp_path / "x.tif" / "2", PIXELS)


def test_band_axis_is_not_silently_ignored_on_a_table():
    assert_reads(PIXELS, PIXELS, band_axis=-1)
    with pytest.raises(ValueError, match="band_axis is for cubes"):
        open_data(PIXELS.T, band_axis=0)
