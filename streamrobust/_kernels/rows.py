"""Whitening, the rule's scores and the moments.

These are float64: they meet raw rows of any conditioning, decide which rows are kept, and give the
numbers that the user sees.
"""

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from streamrobust._kernels.jit import INTERPRETED, kernel
from streamrobust._kernels.lanes import LANES, QUAD, aligned, multiply_add, spread_down, store, zeros

TILE = 256  # rows handled at once: the buffers stay in the L2 cache, and BLAS still runs at full speed
WHITENED = 64  # rows at once, for the L1 cache
RUN = LANES // 2
STRIP = 2 * RUN  # columns at once: a whitening is mostly triangular, and a strip ends where its zeros begin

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
def _strips(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix's strips, one below the other, and each one's height without the zeros at its foot.

    Zero columns fill up the first strip, where they cost least.
    """
    d, width = matrix.shape
    count = -(-width // STRIP)
    strips, heights = aligned(count * d, STRIP, np.float64), np.zeros(count, np.int64)
    for strip in range(count):
        first = width - (count - strip) * STRIP
        for j in range(d):
            for k in range(max(-first, 0), STRIP):
                strips[strip * d + j, k] = matrix[j, first + k]
                if matrix[j, first + k] != 0 or strip == count - 1:  # so that any NaN in a row shows
                    heights[strip] = j + 1
    return strips, heights


@kernel
def _multiply(tile: np.ndarray, strips: np.ndarray, heights: np.ndarray, product: np.ndarray) -> None:
    for strip in range(len(heights)):
        top = strip * tile.shape[1]
        for i in range(0, WHITENED, QUAD):
            a = b = zeros(tile)
            for j in range(heights[strip]):
                entries = spread_down(tile, i, j)
                a = multiply_add(a, entries, strips, top + j, 0)
                b = multiply_add(b, entries, strips, top + j, RUN)
            store(a, product, i, strip * STRIP)
            store(b, product, i, strip * STRIP + RUN)


@kernel
def whiten(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return y = (rows − centre) @ whitening, and ‖y‖² for each row.

    An incomplete row is NaN in both. A complete row that overflows has an infinite distance.
    """
    (n, d), width = rows.shape, whitening.shape[1]
    if len(whitening) != d or len(centre) != d:  # nothing below checks bounds
        raise ValueError("The rows and the whitening differ in width.")
    white, distances = np.empty((n, width)), np.empty(n)
    strips, heights = _strips(whitening)
    centred, product = aligned(WHITENED, d, np.float64), aligned(WHITENED, len(heights) * STRIP, np.float64)
    filler = np.uint64(product.shape[1] - width)  # unsigned, or the test for a negative index stops SIMD
    for start in range(0, n, WHITENED):
        size = min(WHITENED, n - start)
        for i in range(size):
            for j in range(d):
                centred[i, j] = rows[start + i, j] - centre[j]
        _multiply(centred, strips, heights, product)
        for i in range(size):
            total = 0.0
            for j in range(width):
                white[start + i, j] = y = product[i, filler + np.uint64(j)]
                total += y * y
            distances[start + i] = total
    for i in range(n):
        if not distances[i] < np.inf:
            distances[i] = np.inf
            if not complete_rows(rows[i : i + 1])[0]:
                distances[i] = np.nan
                for j in range(width):
                    white[i, j] = np.nan
    return white, distances


@kernel
def discriminant_scores(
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
def shortened(white: np.ndarray, scales: np.ndarray, width: int) -> np.ndarray:
    """(scale·y, 1) in float32, from each row's first `width` values; but all zero where its scale is."""
    short = np.zeros((len(white), width + 1), np.float32)
    for i in range(len(white)):
        if scales[i] > 0:
            for j in range(width):
                short[i, j] = scales[i] * white[i, j]
            short[i, width] = 1
    return short


@kernel
def _add_gram(tile: np.ndarray, gram: np.ndarray) -> None:
    """Add tileᵀ @ tile to the lower triangle of `gram`, which is the upper one to Fortran."""
    if INTERPRETED:  # which cannot call a symbol
        gram += np.tril(tile.T @ tile)
        return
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
