"""Columns with many equal values: 0/1 columns, small counts, rounded and mostly-zero ones.

The rows nearest the centre all share such a column's usual value, so their variance there says nothing.
"""

import numpy as np

TIED = 0.4  # a column counts as tied if this share of its values equal its median
DISCRETE = 0.5  # and with more than this share, it is certainly not Gaussian
RARE_ROWS = 3  # show such a column's step
JUMP = 5.0  # deviations this many times larger than the next smaller one are not of the column's own kind
LOG_SPREADS = 4.0  # above the median deviation, the column's own tail ends at the latest


def column_medians(rows: np.ndarray) -> np.ndarray:
    """The lower ones, which are values of the columns. NumPy's own search is several times slower."""
    columns, middle = rows.T.copy(), (len(rows) - 1) // 2
    columns.partition(middle)
    return columns[:, middle].astype(float)


def column_spreads(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's usual deviation from its centre, and the mask of the tied columns."""
    tied = (deviations == 0).mean(0) >= TIED
    spreads = column_medians(deviations) / 2 - column_medians(-deviations) / 2  # the lower and the upper one
    for j in np.flatnonzero(tied):
        spreads[j] = _step(np.sort(deviations[deviations[:, j] > 0, j]))
    return spreads, tied


def _step(others: np.ndarray) -> float:
    """A large but ordinary one of a tied column's other deviations. It rests on the small ones."""
    if not len(others):
        return 0.0
    first = len(others) // 10
    jumps = np.flatnonzero(others[first + 1 :] / JUMP > others[first:-1])
    own = others[: first + 1 + jumps[0]] if len(jumps) else others
    low, median = np.quantile(own, [0.25, 0.5], method="lower")
    end = min(own[-1], median * max(JUMP, (median / low) ** (LOG_SPREADS / 0.6745)))
    return float(max(median, end / 2))


def rare_rows(rows: np.ndarray, pilot: np.ndarray) -> np.ndarray:
    """The numbers of a few rows that differ in the columns that are constant in the pilot."""
    constant = np.flatnonzero((pilot == pilot[0]).all(0))
    return np.unique(
        [i for j in constant for i in np.flatnonzero(rows[:, j] != pilot[0, j])[:RARE_ROWS]]
    ).astype(int)


def has_discrete_column(rows: np.ndarray) -> bool:
    """Whether most rows, but not all, agree in some column."""
    shares = (rows == column_medians(rows)).mean(0)
    return bool(((shares > DISCRETE) & (shares < 1) & (shares * len(rows) > 2)).any())


def duplicate_share(rows: np.ndarray) -> float:
    """The share of the rows that are copies of one row, if that is most of them; else less than a half."""
    return float((rows == column_medians(rows)).all(1).mean())
