"""Write a table that comes in pieces, in order: to Parquet, to text, or to a Zarr group's vectors."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamrobust._formats.zarr_loops import write_slice
from streamrobust._io.kept import as_text
from streamrobust._io.output import ARRAY_OPTIONS, check_array_name
from streamrobust._io.result_formats import TEXT_SEPARATORS, is_text, table_module

FORMULA = r"^([\t\r]|\s*([=@]|[-+][\s\S]))"
NEGATIVE = r"^-[\d.,]+([eE][-+]?\d+)?$"
UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
CHUNK_ROWS = 2**16

Pieces = Callable[[], Iterator[list[Any]]]  # gives Arrow's arrays, one for each column


def write_file(
    path: Path, out: str, names: Sequence[str], pieces: Pieces, distinct: Sequence[str] = ()
) -> None:
    """In the format that the suffix of `out` names. There is at least one piece.

    The columns `distinct` hardly repeat a value. Parquet's dictionary would take most of the time for them,
    and make the file larger.
    """
    arrow = table_module()

    def as_table(columns: list[Any]) -> Any:
        if is_text(out):
            columns = [_inert(column) for column in columns]
        return arrow.table(columns, list(names))

    if is_text(out):
        names = _inert(arrow.array(names, "string")).to_pylist()
    tables = map(as_table, pieces())
    first = next(tables)
    if is_text(out):
        csv = table_module(".csv")
        options = csv.WriteOptions(delimiter=TEXT_SEPARATORS[Path(out).suffix.lower()])
        writer = csv.CSVWriter(path, first.schema, write_options=options)
    else:
        repeating = [name for name in names if name not in distinct] if distinct else True
        writer = table_module(".parquet").ParquetWriter(
            path, first.schema, use_dictionary=repeating, write_page_checksum=True
        )
    with writer:
        for table in chain([first], tables):
            writer.write_table(table)
            arrow.default_memory_pool().release_unused()  # it would keep five times what it needs


def _inert(column: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    types = table_module(".types")
    pc = table_module(".compute")
    kind = column.type
    if (types.is_primitive(kind) and not types.is_duration(kind)) or types.is_decimal(kind):
        return column
    text = as_text(column)
    risky = pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, NEGATIVE))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def write_vectors(group: zarr.Group, n_rows: int, names: Sequence[str], pieces: Pieces) -> None:
    """An array for each column, along the dimension `row`. The pieces are read twice."""
    gappy = np.zeros(len(names), bool)
    for piece in pieces():
        gappy |= [column.null_count > 0 for column in piece]
    arrays: list[zarr.Array] = []
    start = 0
    for piece in pieces():
        for j, column in enumerate(piece):
            values, attributes = _for_zarr(column, gappy[j])
            if j == len(arrays):  # the first piece tells the types
                arrays.append(_create_vector(group, names[j], n_rows, values.dtype, attributes))
            write_slice(arrays[j], (slice(start, start + len(values)),), values)
        start += len(piece[0])


def _create_vector(
    group: zarr.Group, name: str, n_rows: int, dtype: np.dtype, attributes: dict
) -> zarr.Array:
    check_array_name(name, group)
    return group.create_array(
        name,
        shape=(n_rows,),
        chunks=(int(np.clip(n_rows, 1, CHUNK_ROWS)),),
        dtype=str if dtype.kind == "O" else dtype,
        dimension_names=["row"],
        attributes=attributes,
        **ARRAY_OPTIONS,
    )


def _for_zarr(column: Any, gappy: bool) -> tuple[np.ndarray, dict[str, str]]:
    """Times are counted as xarray reads them. What Zarr has no type for, gappy integers too, is text."""
    types = table_module(".types")
    kind = column.type
    if types.is_timestamp(kind) or types.is_date(kind):
        unit = getattr(kind, "unit", "s")
        times = column.cast(table_module().timestamp(unit)).to_numpy(zero_copy_only=False)
        attributes = {"units": f"{UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}
        return times.view("i8"), attributes
    if types.is_floating(kind) or ((types.is_integer(kind) or types.is_boolean(kind)) and not gappy):
        return column.to_numpy(zero_copy_only=False), {}
    return as_text(column).fill_null("").to_numpy(zero_copy_only=False), {}
