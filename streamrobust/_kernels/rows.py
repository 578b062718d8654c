"""Whitening, the rule's scores and the moments.

These are float64: they meet raw rows of any conditioning, decide which rows are kept, and give the
numbers that the user sees.
"""

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from streamrobust._kernels.jit import kernel

TILE = 256  # rows handled at once: the buffers stay in the L2 cache, and BLAS still runs at full speed

# Numba's `np.dot` has no symmetric product. A named symbol, unlike a ctypes pointer, can be cached.
llvmlite.binding.add_symbol(
    "streamrobust_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
)
_dsyrk = types.ExternalFunction("streamrobust_dsyrk", types.void(*[types.voidptr] * 10))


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
def _add_gram(tile: np.ndarray, gram: np.ndarray) -> None:
    """Add tileᵀ @ tile to the lower triangle of `gram`, which is the upper one to Fortran."""
    upper, plain = np.array([ord("U")], np.uint8), np.array([ord("N")], np.uint8)
    n, d, one = np.array([len(tile)], np.int32), np.array([len(gram)], np.int32), np.ones(1)
    _dsyrk(
        upper.ctypes,
        plain.ctypes,
        d.ctypes,
        n.ctypes,
        one.ctypes,
        tile.ctypes,
        d.ctypes,
        one.ctypes,
        gram.ctypes,
        d.ctypes,
    )


@kernel
def moments(rows: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean μ, and Σ (x − μ)(x − μ)ᵀ, of the rows whose indices are `kept`.

    Sums are taken about the first of them, which loses nothing to a large mean and is exact for a constant.
    """
    d = rows.shape[1]
    first, second, tile = np.zeros(d), np.zeros((d, d)), np.empty((TILE, d))
    if len(kept) == 0:
        return first, second
    origin = np.empty(d)
    for j in range(d):
        origin[j] = rows[kept[0], j]
    for start in range(0, len(kept), TILE):
        size = min(TILE, len(kept) - start)
        for i in range(size):
            row = rows[kept[start + i]]
            for j in range(d):
                tile[i, j] = row[j] - origin[j]
                first[j] += tile[i, j]
        _add_gram(tile[:size], second)
    for j in range(d):
        origin[j] += first[j] / len(kept)
        for k in range(j + 1):
            second[k, j] = second[j, k] = second[j, k] - first[j] * first[k] / len(kept)
    return origin, second
