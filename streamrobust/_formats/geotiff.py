"""GeoTIFF and plain TIFF images."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, require
from streamrobust._formats.contents import Index, Stored, Variable, check_member
from streamrobust._formats.files import File, opening
from streamrobust._formats.locations import check_unchanged
from streamrobust._formats.stamps import joined_stamp, local_stamp

CACHE_MB = 16  # GDAL would take a twentieth of the machine's memory
ALPHA_SIDE = 1024  # pixels of an alpha band, each way, tell whether the band is a mask
GRID_MAPPING = {"grid_mapping": "spatial_ref"}


@contextmanager
def _opened(location: str, driver: str = "GTiff") -> Iterator[Any]:
    rasterio = require("rasterio", "images", "Reading GeoTIFF")
    # Filters are shared by all threads, so `catch_warnings` would not do.
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    warnings.filterwarnings("ignore", category=rasterio.errors.NodataShadowWarning)
    with rasterio.Env(GDAL_CACHEMAX=CACHE_MB * 2**20), rasterio.open(location, driver=driver) as image:
        yield image


@dataclass(frozen=True)
class Raster(Stored):
    """Bands × lines × pixels. The file is opened anew for each read, so that it travels as a path."""

    file: File
    location: str  # of the page, for GDAL
    bands: tuple[int, ...]
    mask_bands: tuple[int, ...]  # a pixel is missing where one of these is 0
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    remedy = "save it in smaller tiles or strips"

    def __getitem__(self, index: Index) -> np.ndarray:
        """All bands of some lines, masked where the file says that there is no data."""
        window = index[1].indices(self.shape[1])[:2], (0, self.shape[2])
        try:
            with _opened(self.location) as image:
                return self._read(image, window)
        except OSError as error:
            raise StorageError(f"{self.file.name} could not be read ({error}). Restore the file.") from error

    def _read(self, image: Any, window: Any) -> np.ndarray:
        """A mask, a no-data code and an alpha band all count. GDAL heeds only the first that a file has."""
        masks_by_alpha = any(flag.name == "alpha" for flags in image.mask_flag_enums for flag in flags)
        values = image.read(self.bands, window=window, masked=not masks_by_alpha)
        is_gap = np.ma.getmaskarray(values)
        if image.nodata is not None:
            is_gap |= np.ma.getdata(values) == image.nodata
        for band in self.mask_bands:
            is_gap |= image.read(band, window=window) == 0
        return np.ma.masked_array(values, is_gap)

    def stamp(self) -> str | None:
        """An image's mask and its no-data code may lie in files beside it."""
        self.verify()
        with _opened(self.location) as image:
            paths = [self.file.path, *image.files]
        return joined_stamp([*map(local_stamp, paths), self.file.inner])

    def verify(self) -> None:
        now = None
        if Path(self.file.path).exists():
            with _opened(self.location) as image:
                now = image.shape
        check_unchanged(self.file.name, self.shape[1:], now)

    def warn_of_gaps(self) -> None:
        with _opened(self.location) as image:
            fill = image.nodata or 0
            share_blocks = image.profile.get("interleave") == "pixel"
            count = sum(
                image.get_tag_item(f"BLOCK_OFFSET_{j}_{i}", "TIFF", band) is None
                for band in (self.bands[:1] if share_blocks else self.bands)
                for (i, j), _ in image.block_windows(band)
            )
        if count:
            warnings.warn(
                f"{count:,} chunk(s) of {self.file.name} are not stored, and read as {fill}. If they were "
                "lost or never written, restore them.",
                stacklevel=2,
            )


def open_geotiff(file: File) -> Variable:
    with opening(file, "TIFF"):
        with _opened(file.path) as image:
            pages = {str(number): page for number, page in enumerate(image.subdatasets, 1)}
        check_member(file.name, file.inner, pages)
        if pages and not file.inner:
            raise BadValueError(
                f"{file.name} has {len(pages):,} pages. Add a page's number to the path, as in 'data.tif/1', "
                "or save them as the bands of one image."
            )
        location = pages.get(file.inner, file.path)
        with _opened(location) as image:
            mask_bands = _mask_bands(image, file.name)
            used = [j for j in range(image.count) if j + 1 not in mask_bands]
            raster = Raster(
                file=file,
                location=location,
                bands=tuple(j + 1 for j in used),
                mask_bands=mask_bands,
                shape=(len(used), *image.shape),
                dtype=np.dtype(image.dtypes[0]),
                chunks=(len(used), *image.block_shapes[0]),
            )
            packing = {
                "scale_factor": np.take(image.scales, used),
                "add_offset": np.take(image.offsets, used),
            }
            labels = [image.descriptions[j] for j in used]
            coordinates = _coordinates(image, "y", "x")
    return Variable(raster, ("band", "y", "x"), packing | GRID_MAPPING, coordinates, labels)


def _mask_bands(image: Any, name: str) -> tuple[int, ...]:
    """The numbers, from 1, of the alpha bands that hold a mask and no measurements.

    GDAL marks the fourth of four 8-bit bands as alpha whatever it holds, so only the values can tell. In a
    mask, most pixels that are not transparent have one value, which stands for opaque.
    """
    mask_bands = []
    for band, role in enumerate(image.colorinterp, 1):
        if role.name != "alpha":
            continue
        alpha = image.read(band, out_shape=tuple(min(side, ALPHA_SIDE) for side in image.shape))
        _, counts = np.unique(alpha[alpha != 0], return_counts=True)
        if 2 * counts.max(initial=0) < counts.sum():
            continue
        mask_bands.append(band)
        if len(counts) > 1:
            warnings.warn(
                f"Band {band} of {name} is marked as alpha, and was taken for a mask with partly transparent "
                "pixels. If it holds measurements, save the image with ALPHA=UNSPECIFIED.",
                stacklevel=2,
            )
    return tuple(mask_bands)


def coordinates_of(location: str, driver: str, dimensions: tuple[str, str]) -> dict[str, Variable]:
    """Those of an image in another of GDAL's formats."""
    with _opened(location, driver) as image:
        return _coordinates(image, *dimensions)


def _coordinates(image: Any, y: str, x: str) -> dict[str, Variable]:
    """The reference system as GDAL and rioxarray read it; and the pixels' centres, if the grid is upright."""
    move = image.transform
    if image.crs is None and move.is_identity:
        return {}
    system = dict.fromkeys(("crs_wkt", "spatial_ref"), image.crs.to_wkt()) if image.crs else {}
    system["GeoTransform"] = " ".join(map(repr, move.to_gdal()))
    coordinates = {GRID_MAPPING["grid_mapping"]: Variable(np.asarray(0), (), system)}
    if move.b == move.d == 0:
        coordinates[y] = Variable(move.f + move.e * (np.arange(image.height) + 0.5), (y,), {"axis": "Y"})
        coordinates[x] = Variable(move.c + move.a * (np.arange(image.width) + 0.5), (x,), {"axis": "X"})
    return coordinates
