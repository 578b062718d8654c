"""Whitening, the rule's scores and the moments.

These are float64: they meet raw rows of any conditioning, decide which rows are kept, and give the
numbers that the user sees.
"""

import numpy as np

from streamrobust._kernels.jit import kernel

TILE = 256  # rows handled at once: the buffers stay in the L2 cache, and BLAS still runs at full speed


@kernel
def complete_rows(rows: np.ndarray) -> np.ndarray:
    """The mask of the rows that hold neither NaN nor infinity."""
    n, d = rows.shape
    complete = np.empty(n, np.bool_)
    for i in range(n):
        finite = True
        for j in range(d):
            finite &= abs(rows[i, j]) < np.inf
        complete[i] = finite
    return complete


@kernel
def whiten(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return y = (rows − centre) @ whitening, and ‖y‖² for each row.

    An incomplete row is NaN in both. A complete row that overflows has an infinite distance.
    """
    n, d = rows.shape
    white = np.empty((n, whitening.shape[1]))
    distances = np.empty(n)
    centred = np.empty((TILE, d))
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        for i in range(size):
            row = rows[start + i]
            for j in range(d):
                centred[i, j] = row[j] - centre[j]
        np.dot(centred[:size], whitening, white[start : start + size])
        for i in range(start, start + size):
            y = white[i]
            total = 0.0
            for j in range(len(y)):
                total += y[j] * y[j]
            if not total < np.inf:
                total = np.inf
                if not complete_rows(rows[i : i + 1])[0]:
                    total = np.nan
                    for j in range(len(y)):
                        y[j] = np.nan
            distances[i] = total
    return white, distances


@kernel
def probe_scores(
    white: np.ndarray,
    distances: np.ndarray,
    axes: np.ndarray,
    curvature: np.ndarray,
    slope: np.ndarray,
    radial: float,
    constant: float,
) -> np.ndarray:
    """constant + radial·‖y‖² + Σ_k (curvature_k·u_k² + slope_k·u_k) for each row, where u = axes @ y."""
    n = len(white)
    scores = np.empty(n)
    for i in range(n):
        scores[i] = constant + radial * distances[i]
    if len(axes) == 0:
        return scores
    for start in range(0, n, TILE):
        tile = scores[start : start + TILE]
        along = np.dot(axes, white[start : start + TILE].T)
        for k in range(len(axes)):
            for i in range(len(tile)):
                tile[i] += (curvature[k] * along[k, i] + slope[k]) * along[k, i]
    return scores


@kernel
def moments(white: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ y and Σ yyᵀ over the rows whose indices are `kept`."""
    d = white.shape[1]
    first, second = np.zeros(d), np.zeros((d, d))
    tile, gram = np.empty((TILE, d)), np.empty((d, d))
    for start in range(0, len(kept), TILE):
        size = min(TILE, len(kept) - start)
        for i in range(size):
            y = white[kept[start + i]]
            for j in range(d):
                tile[i, j] = y[j]
                first[j] += y[j]
        np.dot(tile[:size].T, tile[:size], gram)
        for j in range(d):
            for k in range(d):
                second[j, k] += gram[j, k]
    return first, second
