"""Columns with many equal values: 0/1 columns, counts, and rounded or mostly-zero ones.

The empty space between such a column's levels is no valley. So the search blurs each column by half its step.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._stats.whitener import Whitener

HANDFUL = 5  # fewer rows make neither a group nor a level of a column
JUMP = 10.0  # a deviation this many times the next smaller one is a code or an error, and no level
RARE = 0.02  # of the rows: fewer that leave a constant are its errors, and to lose them costs little
JITTER = 0.15  # a meter's readings lie this near to the whole numbers that it counts in
BOUND = 0.03  # a column with less of its deviation unexplained is all but a total of others


@dataclass(frozen=True)
class Marginals:
    medians: np.ndarray
    spreads: np.ndarray  # from the median to the nearer quartile, and at least a step
    steps: np.ndarray
    constant: np.ndarray  # the mask of the columns that have one value, but for a few errors

    @classmethod
    def of(cls, rows: np.ndarray, typical: np.ndarray) -> "Marginals":
        """From the rows with the numbers `typical`; and from all, where those show too few other values."""
        columns = np.sort(rows[typical].T.copy(), axis=1)  # which puts NaN last
        n, steps = (~np.isnan(columns)).sum(1), np.zeros(len(columns))
        lower, medians, upper = (columns[np.arange(len(n)), quarter * n // 4] for quarter in (1, 2, 3))
        n_others = n - (columns == medians[:, None]).sum(1)
        tied = n - n_others >= np.minimum(HANDFUL, n)
        rare = tied & (n_others < np.maximum(RARE * n, HANDFUL))
        # Where many rows have such a rare value, the table is sparse, and those values are its content.
        is_sparse = n_others[rare].sum() >= max(RARE * n.max(), HANDFUL)
        for j in np.flatnonzero(tied):
            column = rows[:, j] if rare[j] else columns[j]
            column = column[~np.isnan(column)]
            if rare[j] and (not is_sparse or np.count_nonzero(column != medians[j]) < HANDFUL):
                steps[j] = _is_indicator(column, medians[j])
            else:
                steps[j] = _step(column, medians[j])
        below, above = (columns[np.arange(len(n)), tenths * n // 10] for tenths in (4, 6))
        n_beside = np.minimum((columns == below[:, None]).sum(1), (columns == above[:, None]).sum(1))
        for j in np.flatnonzero(~tied & (n_beside >= np.maximum(HANDFUL, n // 10))):  # a stray between levels
            steps[j] = _step(columns[j, : n[j]], below[j])
        for j in np.flatnonzero((abs(columns - np.rint(columns)) < JITTER).sum(1) > (1 - RARE) * n):
            steps[j] = max(steps[j], _counts_in_ones(columns[j, : n[j]]))
        return cls(
            medians,
            np.maximum(np.minimum(upper - medians, medians - lower), steps),
            steps,
            rare & (steps == 0) & ~is_sparse,
        )


def blurred_whitener(
    mean: np.ndarray, covariance: np.ndarray, steps: np.ndarray
) -> tuple[Whitener, np.ndarray]:
    """That of the blurred rows; and a row for each tied column, which tells how its blur moves a row.

    A total of that column and others moves along, by ridge regression. Otherwise the total less the others
    would show the levels unblurred.
    """
    plain, free = Whitener.of(mean, covariance), steps == 0
    if not len(moves := np.diag(steps / 2)[~free]):
        return plain, moves
    if free.any():
        scales = np.linalg.norm(plain.root[:, free], axis=0)
        left, sizes, right = np.linalg.svd(scales[:, None] * plain.whitening[free], full_matrices=False)
        gains = sizes / (sizes**2 + 1 / BOUND**2)
        moves[:, free] = -(moves @ plain.whitening @ right.T * gains) @ left.T * scales
    return Whitener.of(mean, covariance + moves.T @ moves), moves


def _is_indicator(column: np.ndarray, median: float) -> bool:
    """Any other column that is all but constant is a constant with a few errors."""
    return median in (0, 1) and 1 - median in column


def _counts_in_ones(column: np.ndarray) -> bool:
    """Whether the three commonest whole numbers are neighbours, as those of a coarse meter are."""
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
    if {0, 1} <= set(levels[commonest[counts[commonest] >= HANDFUL]].tolist()):
        return max(step, 1.0)
    spacings = np.diff(np.sort(levels[commonest]))
    if len(spacings) == 2 and counts[commonest].min() >= HANDFUL and np.ptp(spacings) < spacings[0] / JUMP:
        return max(step, float(spacings[0]))
    return step
