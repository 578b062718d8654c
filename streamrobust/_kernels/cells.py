"""A Gaussian row's cells, given its others: the missing ones are filled in, and the bad ones are flagged.

Both kernels work with the precision P of the standardized columns. Given the other cells, those in a set M
have the covariance C = P_MM⁻¹, and the mean −C (P z)_M, where z is the row with zeros on M.
"""

import numpy as np

from streamrobust._kernels.jit import kernel

FARTHEST = 1e100  # standardized values are cut to this, so that their squares stay finite


@kernel
def _invert(block: np.ndarray, m: int, width: int, pivot_row: np.ndarray) -> float:
    """Gauss and Jordan's method, in place on `m` rows that lie `width` apart. Returns the log determinant.

    Any further columns are right-hand sides, and are solved for.
    """
    product = 1.0
    logarithm = 0.0
    size = np.uint64(width)  # unsigned, so that the loops vectorize
    for k in range(m):
        pivot = max(block[k * width + k], 1.0)  # a variance exceeds a standardized column's only by rounding
        block[k * width + k] = 1.0
        for b in range(size):
            pivot_row[b] = block[np.uint64(k * width) + b] * (1 / pivot)
        for a in range(m):
            start = np.uint64(a * width)
            factor = block[a * width + k]
            block[a * width + k] = 0.0
            for b in range(size):
                block[start + b] -= factor * pivot_row[b]
        for b in range(size):
            block[np.uint64(k * width) + b] = pivot_row[b]
        product *= pivot
        if product > FARTHEST:
            logarithm += np.log(product)
            product = 1.0
    return logarithm + np.log(product)


@kernel
def fill_gaps(
    rows: np.ndarray, weights: np.ndarray, centre: np.ndarray, scales: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The rows with conditional means for NaN and infinity, and each one's number of such gaps.

    Then come the weighted sum of the rows' C, and the plain one of their log det P_MM.
    """
    n, d = rows.shape
    filled = np.empty((n, d))
    counts = np.zeros(n, np.int64)
    spread = np.zeros((d, d))
    logarithm = 0.0
    gaps = np.empty(d + 1, np.uint64)
    block = np.zeros(d * (d + 4))
    units = 1 / scales
    z = np.empty(d)
    pivot_row = np.empty(d + 4)
    for i in range(n):
        m = int(np.int64(0))  # from a literal, the kernels that take it would be compiled twice
        for j in range(d):
            filled[i, j] = rows[i, j]
            gaps[m] = j
            m += not abs(rows[i, j]) < np.inf
        if m == 0:
            continue
        counts[i] = m
        width = m // 4 * 4 + 4
        for j in range(d):
            z[j] = min(max((filled[i, j] - centre[j]) * units[j], -FARTHEST), FARTHEST)
        for a in range(m):
            z[gaps[a]] = 0.0
        for a in range(m):
            pull = 0.0
            for j in range(d):
                pull += precision[gaps[a], j] * z[j]
            for b in range(width):
                block[np.uint64(a * width + b)] = precision[gaps[a], gaps[b]] if b < m else pull
        logarithm += _invert(block, m, width, pivot_row)
        for a in range(m):
            for b in range(m):
                spread[gaps[a], gaps[b]] += weights[i] * block[np.uint64(a * width + b)]
            filled[i, gaps[a]] = centre[gaps[a]] - scales[gaps[a]] * block[a * width + m]
    return filled, counts, (spread + spread.T) / 2, logarithm


@kernel
def sweep(
    precision: np.ndarray, k: int, t: int, terms: np.ndarray, pivots: np.ndarray, g: np.ndarray, p: np.ndarray
) -> None:
    """Move the cell `k` into M, or out of it, as the row's step `t`: Goodnight's reversible sweep.

    The swept matrix is P less a term of rank one for each step, and only its diagonal `p` is formed. It is
    −C on M. The vector `g` is P z, swept along: on M, it is z less its conditional mean.
    """
    d = len(g)
    column = terms[t]
    pivot = p[k]
    pull = g[k]
    for j in range(d):
        column[j] = precision[k, j]
    for s in range(t):
        factor = terms[s, k] / pivots[s]
        for j in range(d):
            column[j] -= factor * terms[s, j]
    for j in range(d):
        g[j] -= column[j] * (pull / pivot)
        p[j] -= column[j] * column[j] * (1 / pivot)
    pivots[t] = pivot
    column[k] = pivot - np.sign(pivot)
    g[k] = pull / abs(pivot)
    p[k] = -1 / pivot


@kernel
def _mean(held: float, g: float, p: float) -> float:
    """A cell's mean given the other cells outside M, from its entries in the sweep."""
    return held - (g if p < 0 else g / p)


@kernel
def _grow(
    growth: np.ndarray, held: np.ndarray, g: np.ndarray, p: np.ndarray, precision: np.ndarray, usual: float
) -> None:
    """By what factor each cell's variance grows: the square of its size over `usual`, or else 1.

    A cell's size is that of its mean, or of a far cell outside M times their partial correlation. So a large
    bill allows for a large tip, but not for a crowd of passengers.
    """
    d = len(g)
    for j in range(d):
        growth[j] = max((_mean(held[j], g[j], p[j]) / usual) ** 2, 1.0)
    for k in range(d):
        if p[k] > 0 and abs(held[k]) > usual:
            excess = (held[k] / usual) ** 2 / precision[k, k]
            for j in range(d):
                if j != k:
                    growth[j] = max(growth[j], excess * precision[k, j] ** 2 / precision[j, j])


@kernel
def flag_cells(
    z: np.ndarray, aside: np.ndarray, pulls: np.ndarray, precision: np.ndarray, cuts: np.ndarray, usual: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each standardized row, the cells F that locally minimize D²(the other cells) + Σ_F cut².

    M starts as the mask `aside`, with all gaps in it, and `pulls` is P z with zeros there. Each step then
    flags or releases a cell that lowers that sum. Flags are weighed by their residuals alone, so that a
    column with a low cut does not take the blame for its neighbour. Returns the mask of F, and each cell's
    mean and variance given the row's other unflagged cells. That variance grows in a row with cells beyond
    ±`usual`, as the noise in large prices and long delays does.
    """
    n, d = z.shape
    flagged = np.empty((n, d), np.bool_)
    means = np.empty((n, d))
    variances = np.empty((n, d))
    terms = np.empty((2 * d, d))
    pivots = np.empty(2 * d)
    g = np.empty(d)
    p = np.empty(d)
    held = np.empty(d)
    growth = np.ones(d)
    for i in range(n):
        for j in range(d):
            g[j] = pulls[i, j]
            p[j] = precision[j, j]
            held[j] = z[i, j]
        t = int(np.int64(0))  # from a literal, the kernels that take it would be compiled twice
        for j in range(d):
            if aside[i, j]:
                sweep(precision, j, t, terms, pivots, g, p)
                held[j] = 0.0
                t += 1
        while True:
            if usual < np.inf:
                _grow(growth, held, g, p, precision, usual)
            best = 0.0
            k = int(np.int64(-1))
            for j in range(d):
                excess = (g[j] + (z[i, j] - held[j])) ** 2 - cuts[j] ** 2 * growth[j] * abs(p[j])
                merit = (excess if p[j] < 0 else g[j] ** 2) / p[j]  # NaN for a gap
                if excess * p[j] > 0 and merit > best:
                    best = merit
                    k = j
            if k < 0 or t == 2 * d:
                break
            g[k] += z[i, k] - held[k]
            held[k] = z[i, k]
            sweep(precision, k, t, terms, pivots, g, p)
            t += 1
        for j in range(d):
            out = p[j] < 0
            flagged[i, j] = out and z[i, j] == z[i, j]
            means[i, j] = _mean(held[j], g[j], p[j])
            variances[i, j] = (-p[j] if out else 1 / p[j]) * growth[j]
    return flagged, means, variances
