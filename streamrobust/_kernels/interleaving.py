"""Rows from columns that lie apart in memory, as Arrow's do."""

from collections.abc import Sequence

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.jit import kernel

AT_ONCE = 8, 4  # columns: eight fill a cache line. Each count is compiled by itself, so there are few.


@kernel
def _fill(rows: np.ndarray, first: int, columns: tuple[np.ndarray, ...]) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):  # an unsigned index needs no test for a negative
            rows[i, np.uint64(first + j)] = columns[j][i, 0]


def interleaved(columns: Sequence[np.ndarray]) -> np.ndarray:
    """`np.hstack` of floats of one type and height. For single columns it is several times as fast."""
    step = next((count for count in AT_ONCE if count <= len(columns)), None)
    if step is None or any(column.shape != (len(columns[0]), 1) for column in columns):
        return np.hstack(columns)
    floats = tuple(map(as_floats, columns))
    rows = np.empty((len(floats[0]), len(floats)), floats[0].dtype)
    for start in range(0, len(floats), step):
        first = min(start, len(floats) - step)  # the last ones may overlap those before
        _fill(rows, first, floats[first : first + step])
    return rows
