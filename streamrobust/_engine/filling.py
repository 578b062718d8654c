"""Fill the gaps of an array's rows, and keep the type in which the array is stored."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.rowwise import OnStoredRows, RowFunction, RowResult, map_rows
from streamrobust._formats.packing import Packing
from streamrobust._io.fills import are_replaced, in_type
from streamrobust._io.sources import Source
from streamrobust._io.writers import COUNTED, FILLED, as_records
from streamrobust._kernels.floats import as_floats


@dataclass(frozen=True)
class _Filler:
    impute: RowFunction
    packing: Packing | None = None  # marks the gaps of rows that come as they are stored

    def rows(self, stored: np.ndarray) -> np.ndarray:
        return self._fields(stored)[FILLED]

    def records(self, stored: np.ndarray) -> np.ndarray:
        """Each filled row, with the numbers of its gaps and of its bad cells."""
        return as_records(self._fields(stored))

    def _fields(self, stored: np.ndarray) -> dict[str, np.ndarray]:
        floats = as_floats(stored if self.packing is None else self.packing.decode(stored))
        filled = self.impute(floats)
        width = filled.shape[1]  # without a category's number
        gaps = ~np.isfinite(floats[:, :width])
        replaced = are_replaced(floats[:, :width], filled)
        cells = np.ma.getdata(stored)[:, :width].astype(stored.dtype.newbyteorder("="))
        cells[replaced] = in_type(filled[replaced], cells.dtype)
        return {
            FILLED: cells,
            f"{COUNTED}gaps": gaps.sum(1),
            f"{COUNTED}bad_cells": (replaced & ~gaps).sum(1),
        }


def filled_rows(source: Source, impute: RowFunction, memory_limit: int) -> RowResult:
    if not _needs_stored_rows(source):
        return map_rows(source, impute, memory_limit)
    filler = _Filler(impute, source.packing)
    return map_rows(replace(source, packing=None), OnStoredRows(filler.rows), memory_limit)


def filled_records(source: Source, impute: RowFunction) -> tuple[Source, RowFunction]:
    """The source to read, and the function that makes a record of each of its rows."""
    if not _needs_stored_rows(source):
        return source, _Filler(impute).records
    return replace(source, packing=None), OnStoredRows(_Filler(impute, source.packing).records)


def _needs_stored_rows(source: Source) -> bool:
    """Whether the stored numbers are the values, in another type than the floats that the model is given."""
    packing = source.packing or Packing()
    is_scaled = packing.scale != (1.0,) or packing.offset != (0.0,) or bool(packing.kind)
    float_type = as_floats(np.empty((0, 0), source.dtype)).dtype
    return source.features is None and not is_scaled and source.array.dtype != float_type
