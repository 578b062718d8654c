"""Columns with many equal values: 0/1 columns, counts, and rounded or mostly-zero ones.

The empty space between such a column's levels is no valley. So the search blurs each column by half its step.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._stats.whitener import Whitener

HANDFUL = 5  # fewer rows make neither a group nor a level of a column
JUMP = 10.0  # a deviation this many times the next smaller one is a code or an error, and no level
BOUND = 0.03  # a column with less of its deviation unexplained is all but a total of others


@dataclass(frozen=True)
class Marginals:
    medians: np.ndarray
    spreads: np.ndarray  # from the median to the nearer quartile, and at least a step
    steps: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, typical: np.ndarray) -> "Marginals":
        """From the rows with the numbers `typical`; and from all, where those show too few other values."""
        columns = np.sort(rows[typical].T.copy(), axis=1)  # which puts NaN last
        n, steps = (~np.isnan(columns)).sum(1), np.zeros(len(columns))
        lower, medians, upper = (columns[np.arange(len(n)), quarter * n // 4] for quarter in (1, 2, 3))
        n_tied = (columns == medians[:, None]).sum(1)
        for j in np.flatnonzero(n_tied >= np.minimum(HANDFUL, n)):
            column = rows[:, j] if n[j] - n_tied[j] < HANDFUL else columns[j]
            steps[j] = _step(column[~np.isnan(column)], medians[j])
        return cls(medians, np.maximum(np.minimum(upper - medians, medians - lower), steps), steps)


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


def _step(column: np.ndarray, median: float) -> float:
    """How far one must go from the median to meet as many rows as lie on it, or half of the others."""
    levels, counts = np.unique(column, return_counts=True)
    deviations = np.sort(abs(column[column != median] - median))
    if len(deviations) < HANDFUL:  # a constant with a few errors, unless it is an indicator
        return float(median in (0, 1) and 1 - median in levels)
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
