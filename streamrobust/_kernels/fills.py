"""Conditional means for a row's gaps, which a wrong cell beside them does not spoil.

The present cells are first shifted by the δ that minimizes D²(z − δ) / 2 + Σ λ|δ|, which is a lasso. Most
rows get δ = 0. The problem is convex, so δ is a continuous function of the row, and the fills are too.
"""

import numpy as np

from streamrobust._kernels.cells import sweep
from streamrobust._kernels.jit import kernel

WILD = 100.0  # deviations from its column's mean: such a cell is a code or a slip, whatever its row says
DOUBTED = 5.0  # deviations from what the row expects; fewer than one Gaussian cell in a million lies farther
STEPS = 3  # for each cell: out, back, and out again. Hardly any cell takes more than one.


@kernel
def _penalty(z: float, p: float) -> float:
    """The λ of a cell with this precision given the other present cells.

    It is divided by the cell's multiple correlation with those, since they cannot contradict a cell of which
    they know nothing. From half of `WILD` on it falls to zero.
    """
    tameness = min(max(2 - 2 * abs(z) / WILD, 0.0), 1.0)
    return tameness * DOUBTED * p / np.sqrt(max(p - 1, (DOUBTED / WILD) ** 2))


@kernel
def _lasso(
    precision: np.ndarray,
    penalties: np.ndarray,
    first: int,
    terms: np.ndarray,
    pivots: np.ndarray,
    g: np.ndarray,
    p: np.ndarray,
    signed: np.ndarray,
) -> None:
    """Principal pivoting, from the row's step `first` on. Where `p` ends below zero, `g` is δ."""
    signed[:] = 0.0  # λ with the sign of δ, for the shifted cells
    for t in range(first, len(terms)):
        best = 0.0
        k = int(np.int64(-1))
        for j in range(len(g)):
            if p[j] > 0:
                merit = (abs(g[j]) - penalties[j]) * abs(abs(g[j]) - penalties[j]) / p[j]
            else:
                merit = np.inf if g[j] * signed[j] < 0 else 0.0
            if merit > best:
                best = merit
                k = j
        if k < 0:
            return
        if p[k] > 0:
            signed[k] = np.sign(g[k]) * penalties[k]
            g[k] -= signed[k]
            sweep(precision, k, t, terms, pivots, g, p)
        else:
            sweep(precision, k, t, terms, pivots, g, p)
            g[k] += signed[k]
            signed[k] = 0.0


@kernel
def robust_means(z: np.ndarray, pulls: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The means of the gaps in standardized rows; the other entries mean nothing.

    `pulls` is P z, with zeros in the gaps and the `WILD` cells. A lasso leaves a wrong cell some of its pull.
    So a second one follows, with less penalty on the cells that the first has shifted: Zou and Li's one-step
    estimate.
    """
    n, d = z.shape
    means = np.empty((n, d))
    terms = np.empty((STEPS * d, d))
    pivots = np.empty(STEPS * d)
    start = np.empty((2, d))
    g = np.empty(d)
    p = np.empty(d)
    penalties = np.empty(d)
    signed = np.empty(d)
    for i in range(n):
        for j in range(d):
            g[j] = pulls[i, j]
            p[j] = precision[j, j]
        t = int(np.int64(0))  # from a literal, the kernels that take it would be compiled twice
        for j in range(d):
            if np.isnan(z[i, j]):
                sweep(precision, j, t, terms, pivots, g, p)
                t += 1
        for j in range(d):
            penalties[j] = _penalty(z[i, j], p[j])
        for j in range(d):
            if abs(z[i, j]) > WILD:
                sweep(precision, j, t, terms, pivots, g, p)
                t += 1
        for j in range(d):
            start[0, j] = g[j]
            start[1, j] = p[j]
        _lasso(precision, penalties, t, terms, pivots, g, p, signed)
        for j in range(d):
            if signed[j]:
                penalties[j] = max(penalties[j] - abs(g[j]) * start[1, j], 0.0)
            g[j] = start[0, j]
            p[j] = start[1, j]
        _lasso(precision, penalties, t, terms, pivots, g, p, signed)
        for j in range(d):
            means[i, j] = -g[j]
    return means
