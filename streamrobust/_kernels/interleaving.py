"""Rows from columns that lie apart in memory, as Arrow's do."""

from collections.abc import Sequence

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.jit import kernel


@kernel
def _fill_four(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, rows: np.ndarray, at: int) -> None:
    for i in range(len(rows)):  # an unsigned index needs no test for a negative
        rows[i, np.uint64(at)] = a[i, 0]
        rows[i, np.uint64(at + 1)] = b[i, 0]
        rows[i, np.uint64(at + 2)] = c[i, 0]
        rows[i, np.uint64(at + 3)] = d[i, 0]


def interleaved(columns: Sequence[np.ndarray]) -> np.ndarray:
    """`np.hstack` of floats of one type and height. For single columns it is several times as fast."""
    if len(columns) < 4 or any(column.shape != (len(columns[0]), 1) for column in columns):
        return np.hstack(columns)
    columns = [as_floats(column) for column in columns]
    rows = np.empty((len(columns[0]), len(columns)), columns[0].dtype)
    for first in range(0, len(columns), 4):
        at = min(first, len(columns) - 4)  # the last four may overlap those before
        a, b, c, d = columns[at : at + 4]
        _fill_four(a, b, c, d, rows, at)
    return rows
