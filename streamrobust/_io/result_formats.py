"""The format of a result or of a filled table, which the suffix of its path chooses."""

from pathlib import Path

from streamrobust._errors import BadValueError, require
from streamrobust._formats.locations import shown
from streamrobust._io.output import FILE
from streamrobust._io.suffixes import foreign_suffix
from streamrobust._io.tables import output_kind

GEOTIFF_SUFFIXES = ".tif", ".tiff"
WORKBOOK_SUFFIXES = ".xlsx", ".xlsm"


def result_kind(out: str, store_kind: str) -> str:
    """`FILE` for a table or a map, and `store_kind` for Zarr. The suffix of any other format is refused."""
    if is_geotiff(out):
        require("rasterio", "images", "Writing GeoTIFF")
        return FILE
    kind = output_kind(out, store_kind)
    suffix = foreign_suffix(out)
    if kind != FILE and suffix:
        raise BadValueError(
            f"{shown(out)} cannot be written as a {suffix} file. End the name with .parquet, .csv, .tsv or "
            ".zarr, or for an image with .tif."
        )
    return kind


def is_geotiff(out: str) -> bool:
    return Path(out).suffix.lower() in GEOTIFF_SUFFIXES


def is_workbook(data: str) -> bool:
    """Whether the path is that of an Excel workbook, or of a sheet within one."""
    return any(Path(part).suffix.lower() in WORKBOOK_SUFFIXES for part in Path(data).parts)
