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

RESULT_KIND, TABLE_KIND, FILLED_KIND = "result", "converted table", "filled table"
FORMAT_VERSION = 1  # of all three; a field that is written only on request needs no new one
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


class Writer:
    """Writes each field of the rows' records to an array in a group. Or `FILLED` is the one array."""

    def __init__(self, place: Any, attributes: dict[str, Any], shape: Shape, like: np.ndarray) -> None:
        """`like` is an empty block of records."""
        rows, grid = shape.rows, shape.grid
        stored = {name: values for name, values in fields_of(like).items() if not name.startswith(COUNTED)}
        self._line, size = math.prod(rows[1:]), sum(like.dtype[name].itemsize for name in stored)
        lines = max(min(CHUNK_BYTES // max(self._line * size, 1), rows[0]), 1)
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
        """Store a chunk. Returns the sum of each field of counts or flags, and the first gaps by position."""
        first, count = start // self._line, len(block) // self._line
        for name, array in self._arrays.items():
            write_slice(array, (slice(first, first + count),), block[name].reshape(count, *array.shape[1:]))
        names = [name for name, values in fields_of(block).items() if values.dtype.kind in "bi"]
        gaps = np.bincount(block[FIRST_GAP] + 1)[1:].tolist() if FIRST_GAP in names else []
        return {name.removeprefix(COUNTED): int(block[name].sum()) for name in names} | dict(enumerate(gaps))

    def blocks(self) -> Iterator[dict[str, np.ndarray]]:
        """The fields, a chunk at a time and at least once. An image's pixels get their row and column."""
        first = next(iter(self._arrays.values()))
        is_image = first.ndim - (FILLED in self._arrays) == 2
        for start in range(0, max(first.shape[0], 1), first.chunks[0]):
            index = (slice(start, start + first.chunks[0]),)
            fields = {name: read_slice(array, index) for name, array in self._arrays.items()}
            if is_image:
                places = np.indices(np.shape(next(iter(fields.values())))[:2])
                fields = {"row": start + places[0], "column": places[1], **fields}
                fields = {
                    name: values.reshape(places[0].size, *values.shape[2:]) for name, values in fields.items()
                }
            yield fields


def consolidate(group: zarr.Group) -> None:
    """Gather the arrays' metadata in the root, without which xarray warns."""
    with warnings.catch_warnings(action="ignore"):  # that this is not yet part of the standard
        zarr.consolidate_metadata(group.store, group.path or None)
