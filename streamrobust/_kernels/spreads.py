"""Each column's weighted mean and deviation over its finite cells, with no overflow whatever their size."""

import numpy as np

from streamrobust._kernels.jit import kernel

LEAST_EXPONENT = -1000  # of a column's unit, whose inverse must be a float
LEAST_OFFSET = 1e-140  # the square of a smaller one nears underflow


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


@kernel
def _add_offsets(rows: np.ndarray, chosen: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    """The lines of `sums` are those of x − origin, its size and its square. Four rows go together."""
    for i in range(0, len(chosen), 4):
        first = np.uint64(chosen[i])
        second = np.uint64(chosen[i + 1])
        third = np.uint64(chosen[i + 2])
        fourth = np.uint64(chosen[i + 3])
        for j in range(rows.shape[1]):
            a = rows[first, j] - origin[j]
            b = rows[second, j] - origin[j]
            c = rows[third, j] - origin[j]
            d = rows[fourth, j] - origin[j]
            sums[0, j] += a + b + c + d
            sums[1, j] += abs(a) + abs(b) + abs(c) + abs(d)
            sums[2, j] += a * a + b * b + c * c + d * d


@np.errstate(over="ignore", invalid="ignore")
def even_spreads(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`column_spreads` for a weight of 1 on the rows of the mask. Ordinary values take only one sweep."""
    chosen = np.flatnonzero(mask)
    n = len(chosen)
    if n:
        origin = rows[chosen[0]].astype(float)
        sums = np.zeros((3, len(origin)))
        _add_offsets(rows, np.append(chosen, chosen[:1].repeat(-n % 4)), origin, sums)  # that row adds zeros
        shift, size, square = sums / n
        if ((square < np.inf) & ((size == 0) | (size > LEAST_OFFSET))).all():
            counts = np.full(len(origin), float(n))
            return np.array([counts, counts, origin + shift, np.sqrt(square - shift**2)])
    weights = mask.astype(float)
    return column_spreads(rows, weights, weights)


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
