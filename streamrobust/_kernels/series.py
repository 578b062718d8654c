"""Kernels for rows in time order. `breaks` marks the rows that do not follow on from the one before."""

import numpy as np

from streamrobust._kernels.jit import kernel

STUCK = 1
SILENT = 2


def sensor_states(rows: np.ndarray, breaks: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`STUCK` or `SILENT` for each cell that ends a run of so many equal or empty cells; otherwise 0.

    `limits` has the columns' lengths of run for `STUCK` in its first line, and for `SILENT` in its second.
    Each is at least 2.
    """
    states = np.zeros(rows.shape, np.int8)
    lengths = np.minimum(limits, len(rows) + 1).astype(np.int64)
    _mark_runs(rows, breaks, lengths[0], STUCK, states)
    _mark_runs(rows, breaks, lengths[1], SILENT, states)
    return states


@kernel
def _mark_runs(
    rows: np.ndarray, breaks: np.ndarray, lengths: np.ndarray, kind: int, states: np.ndarray
) -> None:
    """As in Boyer and Moore's search, look back from where a run could end, and so skip most cells."""
    for j in range(rows.shape[1]):
        length = lengths[j]
        end = length - 1
        n_unknown = length - 1  # of the cells up to `end`, which may not repeat the one before them
        while end < len(rows):
            i = end
            while i > end - n_unknown and _repeats(rows[i, j], rows[i - 1, j], kind) and not breaks[i]:
                i -= 1
            if i == end - n_unknown:
                states[end, j] = kind
                end += 1
                n_unknown = 1
            else:
                n_unknown = i + length - 1 - end
                end = i + length - 1


@kernel
def _repeats(cell: float, before: float, kind: int) -> bool:
    if abs(cell) < np.inf:
        return kind == STUCK and cell == before
    return kind == SILENT and not abs(before) < np.inf


def trailing_means(values: np.ndarray, breaks: np.ndarray, count: int, usual: float) -> np.ndarray:
    """The mean of each value and those before it, `count` in all, back to the last break. NaN is passed over.

    The mean of fewer values is drawn toward `usual`, so that it varies no more than a full one.
    """
    means = np.convolve(values, np.full(count, 1 / count))[: len(values)] if len(values) else np.empty(0)
    _mend_short_means(values, breaks, count, usual, means)
    return means


@kernel
def _mend_short_means(
    values: np.ndarray, breaks: np.ndarray, count: int, usual: float, means: np.ndarray
) -> None:
    first = 0  # of the rows since the last break
    for i in range(len(values)):
        if breaks[i]:
            first = i
        if i - first + 1 >= count and not np.isnan(means[i]):
            continue
        total = 0.0
        n_values = 0
        for k in range(max(i - count + 1, first), i + 1):
            if not np.isnan(values[k]):
                total += values[k] - usual
                n_values += 1
        means[i] = usual + total / np.sqrt(count * max(n_values, 1))
