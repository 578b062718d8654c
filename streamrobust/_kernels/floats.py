"""The one form of rows that the kernels are compiled for."""

import numpy as np


def as_floats(rows: np.ndarray, columns: tuple[int, ...] | None = None) -> np.ndarray:
    """Rows as the kernels take them: float32 or float64, C-ordered and read-only, with NaN where masked."""
    if columns is not None:
        rows = rows[:, columns]
    elif type(rows) is np.ndarray and rows.dtype == np.float64 and _is_laid_out(rows):
        return rows
    dtype = np.float32 if rows.dtype != np.float64 and np.can_cast(rows.dtype, np.float32) else np.float64
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(dtype), np.nan)
    floats = np.asarray(rows, dtype, order="C")
    floats = floats.view() if floats.flags.aligned else floats.copy()
    floats.flags.writeable = False  # Numba would compile each kernel again for the other case
    return floats


def _is_laid_out(rows: np.ndarray) -> bool:
    flags = rows.flags
    return flags.c_contiguous and flags.aligned and not flags.writeable
