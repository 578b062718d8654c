"""The format of a result or of a filled table, which the suffix of its path chooses."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamrobust._errors import BadValueError, require
from streamrobust._formats.locations import shown
from streamrobust._formats.suffixes import PARQUET_SUFFIXES, foreign_suffix
from streamrobust._io.output import FILE, check_target

RESULT_KIND = "result"
TABLE_KIND = "converted table"
FILLED_KIND = "filled table"
TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t"}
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


def check_episodes_target(out: str, overwrite: bool, inputs: Sequence[str]) -> None:
    if output_kind(out, "") != FILE:
        raise BadValueError(
            f"Episodes cannot be written to {shown(out)}. End the name with .csv, .tsv or .parquet; or for "
            "JSON, use --json."
        )
    check_target(out, FILE, overwrite, inputs)


def table_module(part: str = "") -> Any:
    return require(f"pyarrow{part}", "tables", "Writing Parquet or CSV")


def output_kind(out: str, kind: str) -> str:
    """That of a file if the suffix names a table, or else the `kind` of Zarr store."""
    if Path(out).suffix.lower() not in (*PARQUET_SUFFIXES, *TEXT_SEPARATORS):
        return kind
    table_module()
    return FILE


def is_text(out: str) -> bool:
    return Path(out).suffix.lower() in TEXT_SEPARATORS


def is_geotiff(out: str) -> bool:
    return Path(out).suffix.lower() in GEOTIFF_SUFFIXES


def is_workbook(data: str) -> bool:
    """Whether the path is that of an Excel workbook, or of a sheet within one."""
    return any(Path(part).suffix.lower() in WORKBOOK_SUFFIXES for part in Path(data).parts)
