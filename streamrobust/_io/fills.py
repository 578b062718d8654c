"""Put fills into stored cells. A column keeps its type, and every other cell stays as it is.

The model sees floats, which cannot hold a long integer. So a cell is replaced only where the filled float
differs from the cell's own float.
"""

from typing import Any

import numpy as np

from streamrobust._formats.arrow import is_list, number_type, numbers, pyarrow


def are_replaced(before: np.ndarray, filled: np.ndarray) -> Any:
    """The mask of the cells that get a fill. A gap that the model could not fill stays as it is."""
    return np.isfinite(filled) & (filled != before)


def in_type(fills: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values of this type. For a type that is not one of NumPy's numbers, they stay floats."""
    if dtype.kind == "b":
        return fills > 0.5
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        # As a float, the largest 64-bit integer is rounded up, and would overflow.
        highest = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
        return np.clip(np.rint(fills.astype(float)), limits.min, highest).astype(dtype)
    return fills.astype(dtype) if dtype.kind == "f" else fills


def arrow_with_fills(cells: Any, filled: np.ndarray, name: str) -> Any:
    """An Arrow column of numbers or of vectors. `filled` has a row for each cell."""
    pa = pyarrow()
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    length = filled.shape[1] if is_list(cells.type) else 0
    replaced = are_replaced(numbers(cells, name, length, np.dtype(float)), filled).any(1)
    if not replaced.any():
        return cells
    fills = _arrow_fills(filled[replaced].ravel(), number_type(pa.field(name, cells.type)))
    if length:
        storage = getattr(cells.type, "storage_type", cells.type)
        fills = pa.FixedSizeListArray.from_arrays(fills, length).cast(storage).cast(cells.type)
    return replace_cells(cells, replaced, fills)


def replace_cells(cells: Any, replaced: np.ndarray, fills: Any) -> Any:
    """`fills` has a cell for each place where `replaced` is true. Arrow's own kernel lacks some types."""
    origins = np.arange(len(cells))
    origins[replaced] = len(cells) + np.arange(len(fills))
    return pyarrow().concat_arrays([cells, fills]).take(origins)


def _arrow_fills(fills: np.ndarray, kind: Any) -> Any:
    pa = pyarrow()
    if not pa.types.is_decimal(kind):
        return pa.array(in_type(fills, np.dtype(kind.to_pandas_dtype())))
    largest = np.nextafter(10.0 ** (kind.precision - kind.scale) - 10.0**-kind.scale, 0)
    return pa.array(np.clip(fills.astype(float), -largest, largest)).cast(kind)
