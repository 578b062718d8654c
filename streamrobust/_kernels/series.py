"""Kernels for rows in time order. `breaks` marks the rows that do not follow on from the one before."""

import numpy as np

from streamrobust._kernels.jit import kernel

STUCK = 1
SILENT = 2


def sensor_states(rows: np.ndarray, breaks: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`STUCK` or `SILENT` for each cell that ends a run of so many equal or empty cells; otherwise 0.

    `limits` has the columns' lengths of run for `STUCK` in its first line, and for `SILENT` in its second.
    """
    states = np.empty(rows.shape, np.int8)
    _mark_states(rows, breaks, limits, np.zeros(limits.shape), states)
    return states


@kernel
def _mark_states(
    rows: np.ndarray, breaks: np.ndarray, limits: np.ndarray, lengths: np.ndarray, states: np.ndarray
) -> None:
    for i in range(len(rows)):
        follows = i > 0 and not breaks[i]
        before = i - 1 if follows else i
        carried = 1.0 if follows else 0.0
        for j in range(rows.shape[1]):
            is_present = abs(rows[i, j]) < np.inf
            n_equal = (lengths[0, j] * carried * (rows[i, j] == rows[before, j]) + 1) * is_present
            n_empty = (lengths[1, j] * carried + 1) * (not is_present)
            lengths[0, j] = n_equal
            lengths[1, j] = n_empty
            states[i, j] = STUCK * (n_equal >= limits[0, j]) + SILENT * (n_empty >= limits[1, j])


def trailing_means(values: np.ndarray, breaks: np.ndarray, count: int, usual: float) -> np.ndarray:
    """The mean of each value and those before it, `count` in all, back to the last break. NaN is passed over.

    The mean of fewer values is drawn toward `usual`, so that it varies no more than a full one.
    """
    means = np.empty(len(values))
    _fill_means(values, breaks, count, usual, means)
    return means


@kernel
def _fill_means(values: np.ndarray, breaks: np.ndarray, count: int, usual: float, means: np.ndarray) -> None:
    for i in range(len(values)):
        total = 0.0
        n_values = 0
        for k in range(i, max(i - count, -1), -1):
            if not np.isnan(values[k]):
                total += values[k] - usual
                n_values += 1
            if breaks[k]:
                break
        means[i] = usual + total / np.sqrt(count * max(n_values, 1))
