"""Each column's weighted mean and deviation over its finite cells, with no overflow whatever their size."""

import numpy as np

from streamrobust._kernels.jit import kernel

LEAST_EXPONENT = -1000  # of a column's unit, whose inverse must be a float


@kernel
def _add_firsts(rows: np.ndarray, shares: np.ndarray, squares: np.ndarray, sums: np.ndarray) -> None:
    """The lines of `sums` are those of the shares, the squares and share·x; and the least and largest x."""
    for i in range(len(rows)):
        share = shares[i]
        square = squares[i]
        if share > 0:
            for j in range(rows.shape[1]):
                value = rows[i, j]
                if abs(value) < np.inf:
                    sums[0, j] += share
                    sums[1, j] += square
                    sums[2, j] += share * value
                    sums[3, j] = value if value < sums[3, j] else sums[3, j]
                    sums[4, j] = value if value > sums[4, j] else sums[4, j]


@kernel
def _add_seconds(
    rows: np.ndarray, shares: np.ndarray, factors: np.ndarray, origins: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(rows)):
        share = shares[i]
        if share > 0:
            for j in range(rows.shape[1]):
                offset = rows[i, j] * factors[j] - origins[j]
                sums[j] += share * offset * offset if abs(offset) < np.inf else 0.0


@np.errstate(over="ignore", invalid="ignore")
def column_spreads(rows: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Four lines: each column's sums of `weights` and of `squares`, its mean, and its biased deviation.

    A column without a value gets zeros. Cells are squared about the mean, in units of the column's largest.
    """
    d = rows.shape[1]
    total = float(weights.sum())
    shares = weights / (total or 1)
    sums = np.repeat([[0.0], [0.0], [0.0], [np.inf], [-np.inf]], d, 1)
    _add_firsts(rows, shares, squares, sums)
    present, summed_squares, firsts, least, largest = sums
    has_values = present > 0
    means = np.where(has_values, np.clip(firsts / present, least, largest), 0)  # so a constant is exact

    _, exponents = np.frexp(np.where(has_values, np.maximum(-least, largest), 1))
    factors = np.ldexp(1.0, -np.maximum(exponents, LEAST_EXPONENT))
    seconds = np.zeros(d)
    _add_seconds(rows, shares, factors, means * factors, seconds)
    deviations = np.where(has_values, np.sqrt(seconds / present) / factors, 0)
    return np.array([present * total, summed_squares, means, deviations])
