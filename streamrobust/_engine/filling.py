"""Fill the gaps of an array's rows, and keep the type in which the array is stored."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._engine.rowwise import OnStoredRows, RowFunction, RowResult, map_rows
from streamrobust._formats.packing import Packing
from streamrobust._io.fills import are_replaced, in_type
from streamrobust._io.sources import DaskSource, Source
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
    if source.keyed is not None and _can_keep_gaps(source.keyed.source):
        impute_keyed = partial(_impute_keyed, impute, source.keyed.label)
        return filled_rows(source.keyed.source, impute_keyed, memory_limit)
    if not _needs_stored_rows(source):
        return map_rows(source, impute, memory_limit)
    stored, packing = source.as_stored()
    return map_rows(stored, OnStoredRows(_Filler(impute, packing).rows), memory_limit)


def filled_records(source: Source, impute: RowFunction) -> tuple[Source, RowFunction]:
    """The source to read, and the function that makes a record of each of its rows."""
    if not _needs_stored_rows(source):
        return source, _Filler(impute).records
    stored, packing = source.as_stored()
    return stored, OnStoredRows(_Filler(impute, packing).records)


def _impute_keyed(impute: RowFunction, label: RowFunction, rows: np.ndarray) -> np.ndarray:
    """For rows that end with their category, where `impute` wants the category's number."""
    return impute(as_floats(label(as_floats(rows))))


def _can_keep_gaps(source: Source) -> bool:
    """Whether a gap that stays unfilled, in a row without a model, still reads as one in the stored type.

    The model knows a user's codes. A mask, or a file's own marks, would be lost.
    """
    stored, packing = source.as_stored()
    array = stored.array
    if isinstance(stored, DaskSource):
        from dask.array.utils import meta_from_array

        array = meta_from_array(array)
    is_masked = np.ma.isMaskedArray(array)
    return not is_masked and (packing is None or packing == Packing(codes=packing.codes))


def _needs_stored_rows(source: Source) -> bool:
    """Whether the stored numbers are the values, in another type than the floats that the model is given."""
    stored, packing = source.as_stored()
    packing = packing or Packing()
    is_scaled = packing.scale != (1.0,) or packing.offset != (0.0,) or bool(packing.kind)
    float_type = as_floats(np.empty((0, 0), source.dtype)).dtype
    return source.features is None and not is_scaled and stored.array.dtype != float_type
