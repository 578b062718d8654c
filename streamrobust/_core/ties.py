"""Columns with many equal values: 0/1 columns, counts, and rounded or mostly-zero ones.

The empty space between such a column's levels is no valley. So the search *dithers* each column: it adds
noise of half its step.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.whitener import Whitener

HANDFUL = 5  # fewer rows make neither a group nor a level of a column
JUMP = 10.0  # a deviation this many times the next smaller one is a code or an error, and no level
RARE = 0.02  # of the rows: if fewer differ from a constant they are its errors, and cost little to lose
JITTER = 0.15  # a meter's readings lie this near to the whole numbers that it counts in
TURNED_ROWS = 128  # are transposed at once, within the cache
BOUND = 0.03  # a column with less of its deviation unexplained is all but a total of others


@dataclass(frozen=True)
class Marginals:
    """Robust figures of each column on its own."""

    medians: np.ndarray
    spreads: np.ndarray  # from the median to the nearer quartile, and at least a step
    steps: np.ndarray  # between the levels of a tied column; 0 for a continuous one
    constant: np.ndarray  # the mask of the columns that have one value, but for a few errors

    @classmethod
    def of(cls, rows: np.ndarray, typical: np.ndarray) -> "Marginals":
        """From the rows with the numbers `typical`; but from all rows for a nearly constant column."""
        table = sorted_columns(rows.take(typical, 0))
        n = np.maximum(np.count_nonzero(~np.isnan(table), axis=1), 1)
        lower, medians, upper = table[np.arange(len(table)), np.arange(1, 4)[:, None] * n // 4]
        n_others = n - np.count_nonzero(table == medians[:, None], axis=1)
        tied = n - n_others >= np.minimum(HANDFUL, n)
        rare = tied & (n_others < np.maximum(RARE * n, HANDFUL))
        # Where many rows have such a rare value, the table is sparse, and those values are its content.
        is_sparse = n_others[rare].sum() >= max(RARE * n.max(), HANDFUL)
        steps = np.zeros(len(table))
        for j in np.flatnonzero(tied | _has_level_beside(table, n)).tolist():
            column = table[j, : n[j]]
            if rare[j]:
                steps[j] = _rare_step(rows[:, j], medians[j], is_sparse)
            else:
                steps[j] = _step(column, medians[j]) if tied[j] else _step_beside(column)
        for j in np.flatnonzero(_are_whole(table, n)).tolist():
            steps[j] = max(steps[j], _counts_in_ones(table[j, : n[j]]))
        spreads = np.maximum(np.minimum(upper - medians, medians - lower), steps)
        return cls(medians=medians, spreads=spreads, steps=steps, constant=rare & (steps == 0) & ~is_sparse)


def sorted_columns(rows: np.ndarray) -> np.ndarray:
    """A line for each column, with its values rising and NaN last."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    for first in range(0, len(rows), TURNED_ROWS):
        columns[:, first : first + TURNED_ROWS] = rows[first : first + TURNED_ROWS].T
    columns.sort()
    return columns


def dithered_whitener(
    mean: np.ndarray, covariance: np.ndarray, steps: np.ndarray, bound: float = BOUND
) -> tuple[Whitener, np.ndarray]:
    """The whitener of the dithered rows; and for each tied column, how its dither moves a row.

    A column that is the total of a tied column and others moves along, by ridge regression. Otherwise the
    total less the others would show the levels undithered. Under an infinite `bound`, every column moves
    along as it regresses on the tied one.
    """
    plain = Whitener.of(mean, covariance)
    free = steps == 0
    if free.all():
        return plain, np.empty((0, len(steps)))
    moves = np.diag(steps / 2)[~free]
    if free.any():
        scales = np.linalg.norm(plain.root[:, free], axis=0)
        left, sizes, right = np.linalg.svd(scales[:, None] * plain.whitening[free], full_matrices=False)
        gains = sizes / (sizes**2 + 1 / bound**2)
        moves[:, free] = -(moves @ plain.whitening @ right.T * gains) @ left.T * scales
    return Whitener.of(mean, covariance + moves.T @ moves), moves


def _rare_step(column: np.ndarray, median: float, is_sparse: bool) -> float:
    """The step of a column that is all but constant; or 0 if its other values are errors.

    They are no errors in a sparse table, in an indicator, and in a column of zeros with positive amounts.
    """
    column = column[~np.isnan(column)]
    others = column[column != median]
    has_amounts = median == 0 and np.count_nonzero(others > 0) >= HANDFUL
    if has_amounts or (is_sparse and len(others) >= HANDFUL):
        return _step(column, median)
    is_indicator = median in (0, 1) and 1 - median in column
    return 1.0 if is_indicator else 0.0


def _has_level_beside(table: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Which of the sorted columns, of `n` values each, repeat their value of rank 0.4·n."""
    below = table[np.arange(len(table)), 4 * n // 10]
    return np.count_nonzero(table == below[:, None], axis=1) >= HANDFUL


def _step_beside(column: np.ndarray) -> float:
    """The step of a sorted column whose median is a stray value between two levels; and 0 for any other."""
    below, above = column[[4 * len(column) // 10, 6 * len(column) // 10]]
    n_beside = min(np.count_nonzero(column == below), np.count_nonzero(column == above))
    return _step(column, below) if n_beside >= max(HANDFUL, len(column) // 10) else 0.0


def _are_whole(table: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Which of the columns, of `n` values each, hold whole numbers."""
    fractions = np.rint(table)
    fractions -= table
    return np.count_nonzero(np.abs(fractions, out=fractions) < JITTER, axis=1) > (1 - RARE) * n


def _counts_in_ones(column: np.ndarray) -> bool:
    """Whether the three commonest of a column's whole numbers are neighbours, as a coarse meter's."""
    whole = np.rint(column)
    levels, counts = np.unique(whole[abs(column - whole) < JITTER], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:3]
    return len(commonest) == 3 and counts[commonest].min() > 1 and np.ptp(levels[commonest]) == 2


def _step(column: np.ndarray, median: float) -> float:
    """How far one must go from the median to meet as many rows as lie on it, or half of the others."""
    levels, counts = np.unique(column, return_counts=True)
    deviations = np.sort(abs(column[column != median] - median))
    jumps = np.flatnonzero(deviations[HANDFUL:] / JUMP > deviations[HANDFUL - 1 : -1])
    n_own = HANDFUL + jumps[0] if len(jumps) else len(deviations)
    step = float(deviations[min(len(column) - len(deviations), n_own // 2)])
    # The commonest levels show the step if they are 0 and 1, or three equally spaced, whatever lies between.
    commonest = np.argsort(-counts, kind="stable")[:3]
    frequent = commonest[counts[commonest] >= HANDFUL]
    if {0, 1} <= set(levels[frequent].tolist()):
        return max(step, 1.0)
    spacings = np.diff(np.sort(levels[commonest]))
    if len(spacings) == 2 and counts[commonest].min() >= HANDFUL and np.ptp(spacings) < spacings[0] / JUMP:
        return max(step, float(spacings[0]))
    return step
