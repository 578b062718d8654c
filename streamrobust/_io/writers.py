"""Write one entry for each row to Zarr, a chunk at a time, and read them back in order."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from streamrobust._formats.zarr_loops import read_slice, write_slice
from streamrobust._io.grids import Grid
from streamrobust._io.output import ARRAY_OPTIONS

FORMAT_VERSION = 1  # of all three kinds; a field that is written only on request needs no new one
GRID_VERSION = 2  # of a result on an image's own grid
CHUNK_BYTES = 2**21  # of all fields together; writing a chunk to a table takes several copies of it

# Fields of a record that are treated specially
COUNTED = "number of "  # begins those that are summed, and not stored
FIRST_GAP = f"{COUNTED}first gap"  # a column's position or −1, and each position is counted
FILLED = "filled"  # a whole row
WORST_COLUMN = "worst_column"  # a position among the columns, or −1
CAUSE = "cause"  # a position in `CAUSES`
CAUSES = "none", "far", "group", "alarm"  # why a row is an outlier


@dataclass(frozen=True)
class Shape:
    """How the entries are laid out."""

    rows: tuple[int, ...]  # their number, or their image's shape
    grid: Grid | None = None
    columns: Sequence[str | int] = ()  # the labels of the data's


def as_records(fields: Mapping[str, np.ndarray]) -> np.ndarray:
    kinds = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    records = np.empty(len(next(iter(fields.values()))), kinds)
    for name, values in fields.items():
        records[name] = values
    return records


def fields_of(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name] for name in records.dtype.names or ()}


def stored_fields(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values for name, values in fields_of(records).items() if not name.startswith(COUNTED)}


class Writer:
    """Writes each field of the rows' records to an array in a group. Or `FILLED` is the one array."""

    def __init__(self, place: Any, attributes: dict[str, Any], shape: Shape, like: np.ndarray) -> None:
        """`like` is an empty block of records."""
        rows = shape.rows
        grid = shape.grid
        stored = stored_fields(like)
        record_bytes = sum(like.dtype[name].itemsize for name in stored)
        self._line = math.prod(rows[1:])  # the pixels in an image's line; 1 for a table
        line_bytes = max(self._line * record_bytes, 1)
        lines = max(min(CHUNK_BYTES // line_bytes, rows[0]), 1)
        self.chunk_rows = lines * self._line

        def options(name: str) -> dict[str, Any]:
            tail = stored[name].shape[1:]
            sizes = {"shape": rows + tail, "chunks": (lines, *rows[1:], *tail)}
            return {"dtype": stored[name].dtype, **sizes, **ARRAY_OPTIONS}

        named = {"columns": list(shape.columns)} if any(isinstance(j, str) for j in shape.columns) else {}
        if FILLED in stored and grid is None:
            array = zarr.create_array(place, attributes=attributes | named, zarr_format=3, **options(FILLED))
            self._arrays = {FILLED: array}
            return
        self.group = zarr.create_group(place, attributes=attributes, zarr_format=3)
        own: dict[str, Any] = {
            FILLED: named,
            WORST_COLUMN: {"columns": list(shape.columns)},
            CAUSE: {"causes": list(CAUSES)},
        }
        dimensions = [*(grid.dimensions if grid else ["row", "column"][: len(rows)]), "band"]
        self._arrays = {
            name: self.group.create_array(
                name,
                dimension_names=dimensions[: len(rows) + values.ndim - 1],
                attributes=own.get(name, {}) | (grid.attributes() if grid else {}),
                **options(name),
            )
            for name, values in stored.items()
        }
        if grid:
            grid.write(self.group)

    def __call__(self, start: int, block: np.ndarray) -> dict:
        """Store a chunk, and return its counts."""
        first_line = start // self._line
        n_lines = len(block) // self._line
        index = (slice(first_line, first_line + n_lines),)
        for name, array in self._arrays.items():
            write_slice(array, index, block[name].reshape(n_lines, *array.shape[1:]))
        return counts_of(block)

    @property
    def names(self) -> list[str]:
        return list(self._arrays)

    def chunks(self) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """Each chunk's first row or line, and its fields as they are stored; at least one chunk."""
        first = next(iter(self._arrays.values()))
        for start in range(0, max(first.shape[0], 1), first.chunks[0]):
            index = (slice(start, start + first.chunks[0]),)
            yield start, {name: read_slice(array, index) for name, array in self._arrays.items()}

    def blocks(self) -> Iterator[dict[str, np.ndarray]]:
        """The fields, a chunk at a time and at least once. An image's pixels get their row and column."""
        first = next(iter(self._arrays.values()))
        n_row_axes = first.ndim - 1 if FILLED in self._arrays else first.ndim
        for start, fields in self.chunks():
            yield _as_pixels(fields, start) if n_row_axes == 2 else fields


def counts_of(block: np.ndarray) -> dict:
    """The sum of each field of counts or flags, and the first gaps by position."""
    summed = {name: values for name, values in fields_of(block).items() if values.dtype.kind in "bi"}
    counts: dict = {name.removeprefix(COUNTED): int(values.sum()) for name, values in summed.items()}
    if FIRST_GAP in summed:
        first_gaps = summed[FIRST_GAP]
        counts.update(enumerate(np.bincount(first_gaps[first_gaps >= 0]).tolist()))
    return counts


def _as_pixels(fields: Mapping[str, np.ndarray], first_line: int) -> dict[str, np.ndarray]:
    """Lines of an image as a table of their pixels, each with its row and column."""
    rows, columns = np.indices(next(iter(fields.values())).shape[:2])
    located: dict[str, Any] = {"row": first_line + rows, "column": columns, **fields}
    return {name: values.reshape(rows.size, *values.shape[2:]) for name, values in located.items()}


def consolidate(group: zarr.Group) -> None:
    """Gather the arrays' metadata in the root, without which xarray warns."""
    with warnings.catch_warnings(action="ignore"):  # that this is not yet part of the standard
        zarr.consolidate_metadata(group.store, group.path or None)
