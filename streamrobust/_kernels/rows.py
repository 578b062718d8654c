"""Which rows are complete, their extremes and moments, and their float32 form for the fourth moments."""

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.jit import kernel
from streamrobust._kernels.lanes import QUAD, RUN, aligned, load, multiply_add, round_up, spread, store

TILE = 64  # rows at once: a strip of them stays in the L1 cache
STRIP = 2 * RUN  # columns at once
FIRST_ROWS = 32  # give the origin of the sums


@kernel
def _mark_complete(rows: np.ndarray, complete: np.ndarray) -> None:
    for i in range(len(rows)):
        finite = True
        for j in range(rows.shape[1]):
            finite &= abs(rows[i, j]) < np.inf
        complete[i] = finite


def complete_rows(rows: np.ndarray) -> np.ndarray:
    """The mask of the rows that hold neither NaN nor infinity."""
    complete = np.empty(len(rows), bool)
    _mark_complete(rows, complete)
    return complete


@kernel
def _widen(rows: np.ndarray, chosen: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Four rows go together, which saves most of the stores. At the end, the last row makes up the four."""
    last = len(chosen) - 1
    for i in range(0, len(chosen), 4):
        first = np.uint64(chosen[i])
        second = np.uint64(chosen[i + 1 if i + 1 < last else last])
        third = np.uint64(chosen[i + 2 if i + 2 < last else last])
        fourth = np.uint64(chosen[i + 3 if i + 3 < last else last])
        for j in range(rows.shape[1]):
            a, b, c, d = rows[first, j], rows[second, j], rows[third, j], rows[fourth, j]
            low = lows[j]
            low = a if a < low else low
            low = b if b < low else low
            low = c if c < low else low
            lows[j] = d if d < low else low
            high = highs[j]
            high = a if a > high else high
            high = b if b > high else high
            high = c if c > high else high
            highs[j] = d if d > high else high


def column_extremes(rows: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest finite value in the rows of the mask; ∞ and −∞ if it has none."""
    lows = np.full(rows.shape[1], np.inf, rows.dtype)
    highs = -lows
    _widen(rows, np.flatnonzero(mask), lows, highs)
    if lows.min(initial=0) == -np.inf or highs.max(initial=0) == np.inf:  # the kernel passes over NaN only
        return column_extremes(as_floats(np.where(np.isinf(rows), np.nan, rows)), mask)
    return lows.astype(float), highs.astype(float)


def shortened(white: np.ndarray, scales: np.ndarray, width: int) -> np.ndarray:
    """(scale·y, 1) in float32, from each row's first `width` values; but all zero where its scale is."""
    short = np.empty((len(white), width + 1), np.float32)
    _shorten(white, scales, short)
    return short


@kernel
def _shorten(white: np.ndarray, scales: np.ndarray, short: np.ndarray) -> None:
    width = short.shape[1] - 1
    for i in range(len(white)):
        scale = scales[i]
        for j in range(width):
            short[i, j] = scale * white[i, j] if scale > 0 else 0.0
        short[i, width] = scale > 0


@kernel
def _first_mean(rows: np.ndarray, kept: np.ndarray, roots: np.ndarray, mean: np.ndarray) -> None:
    """Of the first few rows. It is exact for a constant."""
    for j in range(rows.shape[1]):
        first = np.float64(rows[kept[0], j])
        total = 0.0
        weight = 0.0
        for i in range(FIRST_ROWS if len(kept) > FIRST_ROWS else len(kept)):
            total += roots[i] * roots[i] * (rows[kept[i], j] - first)
            weight += roots[i] * roots[i]
        mean[j] = first + total / weight


@kernel
def _sum_moments(
    rows: np.ndarray,
    kept: np.ndarray,
    roots: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """`sums` gets moments about a rough mean: the second as a triangle, and the first as its last line."""
    d = rows.shape[1]
    last = len(sums) - 1
    weight = 0.0
    _first_mean(rows, kept, roots, mean)
    for start in range(0, len(kept), TILE):
        size = TILE if start + TILE < len(kept) else len(kept) - start
        for i in range(size):
            row = np.uint64(kept[start + i])
            root = roots[start + i]
            weight += root * root
            for j in range(d):
                value = (rows[row, j] - mean[j]) * root
                tile[i, j] = value
                sums[last, j] += value * root
        for left in range(0, d, STRIP):
            for j in range(0, left + STRIP, QUAD):
                a = load(sums, j, left)
                b = load(sums, j, left + RUN)
                for i in range(size):
                    entries = spread(tile, i, j)
                    a = multiply_add(a, entries, tile, i, left)
                    b = multiply_add(b, entries, tile, i, left + RUN)
                store(a, sums, j, left)
                store(b, sums, j, left + RUN)
    for j in range(d):
        shift = sums[last, j] / weight
        mean[j] += shift
        for k in range(j, d):
            scatter[j, k] = scatter[k, j] = sums[j, k] - shift * sums[last, k]


def moments(
    rows: np.ndarray, kept: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean μ, and Σ w·(x − μ)(x − μ)ᵀ, of the rows whose indices are `kept`. `weights` are theirs.

    Sums are taken about the first few, which loses nothing to a large mean and is exact for a constant.
    """
    d = rows.shape[1]
    if not len(kept):
        return np.zeros(d), np.zeros((d, d))
    roots = np.ones(len(kept)) if weights is None else np.sqrt(weights)
    padded = round_up(d, STRIP)
    # An odd number of runs in a line spreads a column over all sets of the cache.
    tile = aligned(TILE, padded + RUN, np.float64)
    sums = aligned(padded + 1, padded + RUN, np.float64)
    mean = np.empty(d)
    scatter = np.empty((d, d))
    _sum_moments(rows, kept, roots, tile, sums, mean, scatter)
    return mean, scatter
