"""Write an image's results as the named bands of a GeoTIFF, a strip of lines at a time."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamrobust._errors import require
from streamrobust._formats.geotiff import CACHE_MB
from streamrobust._io.georeference import Georeference

# Each band is stored by itself, and none is taken for a colour or for alpha.
CREATION = {"compress": "deflate", "interleave": "band", "photometric": "minisblack", "bigtiff": "if_safer"}

Strips = Callable[[], Iterator[np.ndarray]]  # gives arrays of bands × lines × pixels, from the top


@dataclass(frozen=True)
class Map:
    """An image to write. All strips but the last have the same number of lines."""

    shape: tuple[int, ...]
    georeference: Georeference
    band_names: Sequence[str]
    strips: Strips
    tags: Mapping[str, Any] = field(default_factory=dict)


def write_geotiff(path: Path, content: Map) -> None:
    """Bands of floats have NaN as their no-data value."""
    rasterio = require("rasterio", "images", "Writing GeoTIFF")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    first = next(content.strips())
    profile = {
        "height": content.shape[0],
        "width": content.shape[1],
        "count": len(content.band_names),
        "dtype": first.dtype,
        "nodata": np.nan if first.dtype.kind == "f" else None,
        "crs": content.georeference.crs,
        "transform": content.georeference.transform,
        "blockysize": first.shape[1],
    }
    with rasterio.Env(GDAL_CACHEMAX=CACHE_MB * 2**20):
        with rasterio.open(path, "w", driver="GTiff", **profile, **CREATION) as image:
            image.descriptions = content.band_names
            image.update_tags(**content.tags)
            for window, strip in _windows(content):
                image.write(strip, window=window)
        with rasterio.open(path, driver="GTiff") as image:
            _check_written(image, content)


def _windows(content: Map) -> Iterator[tuple[Any, np.ndarray]]:
    start = 0
    for strip in content.strips():
        stop = start + strip.shape[1]
        yield ((start, stop), (0, content.shape[1])), strip
        start = stop


def _check_written(image: Any, content: Map) -> None:
    """GDAL writes its last strips as the file is closed, and rasterio raises no error if that fails."""
    for window, strip in _windows(content):
        if not np.array_equal(image.read(window=window), strip, equal_nan=True):
            raise OSError("a part of the image was not stored")
