"""Write one entry for each row: to Zarr a chunk at a time, and from there to Parquet or CSV."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamrobust._errors import require
from streamrobust._formats.parquet import SUFFIXES as PARQUET_SUFFIXES
from streamrobust._io.output import ARRAY_OPTIONS, FILE

RESULT_KIND, TABLE_KIND = "result", "converted table"
FORMAT_VERSION = 1  # of both; a field that is written only on request needs no new one
FIRST_GAP = "first gap"  # a field that is counted and not stored: a column's position, or −1
CHUNK_VALUES = 2**18  # 2 MiB of float64
TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*PARQUET_SUFFIXES, *TEXT_SEPARATORS)


class Writer:
    """Writes rows to one array, or each field of their records to an array of its own in a group."""

    def __init__(
        self, place: Any, attributes: dict[str, Any], rows: tuple[int, ...], like: np.ndarray
    ) -> None:
        """`rows` is their number, or their image's shape. `like` is an empty block of them."""
        self._line, tail = math.prod(rows[1:]), like.shape[1:]
        lines = max(min(CHUNK_VALUES // max(self._line * math.prod(tail), 1), rows[0]), 1)
        self.chunk_rows = lines * self._line
        options = {"shape": rows + tail, "chunks": (lines, *rows[1:], *tail), **ARRAY_OPTIONS}
        if like.dtype.names is None:
            self._arrays = {
                "": zarr.create_array(
                    place, dtype=like.dtype, attributes=attributes, zarr_format=3, **options
                )
            }
            return
        group, dimensions = (
            zarr.create_group(place, attributes=attributes, zarr_format=3),
            ["row", "column"][: len(rows)],
        )
        self._arrays = {
            name: group.create_array(name, dtype=like.dtype[name], dimension_names=dimensions, **options)
            for name in like.dtype.names
            if name != FIRST_GAP
        }

    def __call__(self, start: int, block: np.ndarray) -> dict:
        """Store a chunk, and count the rows that are set in each Boolean field, and the first gaps."""
        first, count = start // self._line, len(block) // self._line
        for name, array in self._arrays.items():
            array[first : first + count] = (block[name] if name else block).reshape(count, *array.shape[1:])
        gaps = np.bincount(block[FIRST_GAP] + 1)[1:].tolist() if block.dtype.names else []
        flags = {name: int(block[name].sum()) for name, array in self._arrays.items() if array.dtype == bool}
        return {**flags, **dict(enumerate(gaps))}

    def export(self, path: Path, suffix: str) -> None:
        """Copy the fields to a table. An image's pixels get their row and column."""
        arrow, csv, parquet = (table_module(name) for name in ("", ".csv", ".parquet"))
        first = next(iter(self._arrays.values()))

        def table(start: int) -> Any:
            fields = {name: array[start : start + first.chunks[0]] for name, array in self._arrays.items()}
            if first.ndim == 2:
                row, column = np.indices(np.shape(fields["missing"]))
                fields = {"row": start + row, "column": column, **fields}
            return arrow.table({name: np.ravel(values) for name, values in fields.items()})

        schema = table(0).schema
        if suffix in TEXT_SEPARATORS:
            writer = csv.CSVWriter(
                path, schema, write_options=csv.WriteOptions(delimiter=TEXT_SEPARATORS[suffix])
            )
        else:
            writer = parquet.ParquetWriter(path, schema, write_page_checksum=True)
        with writer:
            for start in range(0, first.shape[0], first.chunks[0]):
                writer.write_table(table(start))


def result_kind(out: str) -> str:
    if Path(out).suffix.lower() not in TABLE_SUFFIXES:
        return RESULT_KIND
    table_module()
    return FILE


def table_module(part: str = "") -> Any:
    return require(f"pyarrow{part}", "tables", "Writing Parquet or CSV")
