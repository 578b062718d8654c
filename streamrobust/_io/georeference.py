"""Where an image lies, as GeoTIFF states it: a reference system, and an affine transform of the pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, listed, require
from streamrobust._formats.contents import Variable, decode_bytes
from streamrobust._io.grids import Grid, coordinate_values

X_NAMES = {"x", "lon", "longitude", "easting", "rlon", "projection_x_coordinate", "grid_longitude"}
TOLERANCE = 0.05  # of a pixel, by which coordinates may be off their grid: float32 rounds them that much
REMEDY = "Write Zarr, which keeps any coordinates, or Parquet."


@dataclass(frozen=True)
class Georeference:
    crs: Any = None  # rasterio's CRS
    transform: Any = None  # an Affine, from a pixel's column and line to its x and y

    @classmethod
    def of(cls, grid: Grid | None) -> "Georeference":
        """Refuses a grid that a GeoTIFF cannot describe."""
        if grid is None:
            return cls()
        mapping = grid.coordinates[grid.mapping].attributes if grid.mapping else {}
        return cls(_reference_system(mapping), _transform(grid, mapping))


def _rasterio() -> Any:
    return require("rasterio", "images", "Writing GeoTIFF")


def _reference_system(mapping: Any) -> Any:
    for key in "crs_wkt", "spatial_ref":
        if key in mapping:
            return _rasterio().CRS.from_user_input(decode_bytes(mapping[key]))
    if "grid_mapping_name" in mapping:
        raise BadValueError(
            f"The image's reference system has no attribute crs_wkt, which GeoTIFF needs. {REMEDY}"
        )
    return None


def _transform(grid: Grid, mapping: Any) -> Any:
    """The coordinates decide, since a stated transform goes stale when an image is cropped."""
    stated = None
    if "GeoTransform" in mapping:
        numbers = decode_bytes(mapping["GeoTransform"]).split()
        stated = _rasterio().Affine.from_gdal(*map(float, numbers))
    if not all(name in grid.coordinates for name in grid.dimensions):
        others = [name for name, variable in grid.coordinates.items() if variable.dimensions]
        if stated is None and others:
            raise BadValueError(f"The coordinates {listed(others)} form no even grid for GeoTIFF. {REMEDY}")
        return stated
    lines, columns = (_centres(name, grid.coordinates[name]) for name in grid.dimensions)
    if stated is not None and _agrees(stated, columns, lines):
        return stated
    line_edge, line_step = _edge_and_step(grid.dimensions[0], lines)
    column_edge, column_step = _edge_and_step(grid.dimensions[1], columns)
    if _is_x(grid.dimensions[0], grid.coordinates[grid.dimensions[0]]):
        return _rasterio().Affine(0, line_step, line_edge, column_step, 0, column_edge)
    return _rasterio().Affine(column_step, 0, column_edge, 0, line_step, line_edge)


def _centres(name: str, coordinate: Variable) -> np.ndarray:
    values = coordinate_values(coordinate)
    if values.dtype.kind not in "iuf":
        raise BadValueError(f"The coordinate {name!r} does not hold numbers, as GeoTIFF needs. {REMEDY}")
    return values.astype(float)


def _agrees(transform: Any, x: np.ndarray, y: np.ndarray) -> bool:
    is_upright = transform.b == transform.d == 0
    return is_upright and _is_even(x, transform.c, transform.a) and _is_even(y, transform.f, transform.e)


def _edge_and_step(name: str, centres: np.ndarray) -> tuple[float, float]:
    """The outer edge of the first pixel along a side, and a pixel's size."""
    step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    edge = centres[0] - step / 2
    if not _is_even(centres, edge, step):
        raise BadValueError(f"The coordinate {name!r} is not evenly spaced, as GeoTIFF needs. {REMEDY}")
    return edge, step


def _is_even(centres: np.ndarray, edge: float, step: float) -> bool:
    expected = edge + step * (np.arange(len(centres)) + 0.5)
    return bool((abs(centres - expected) < TOLERANCE * abs(step)).all())


def _is_x(name: str, coordinate: Variable) -> bool:
    words = [name, coordinate.attributes.get("axis"), coordinate.attributes.get("standard_name")]
    return any(str(decode_bytes(word)).lower() in X_NAMES for word in words)
