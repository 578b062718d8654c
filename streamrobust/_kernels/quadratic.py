"""Quadratic forms of whitened rows, and the implicit fourth-moment product.

A row y is extended to ỹ = (y, 1), so that one symmetric matrix Q holds a form's quadratic, linear and
constant parts. The rows are whitened and pruned, so float32 is safe within a tile; tiles are summed in
float64.

Only the upper triangles are worked on, which is half of what BLAS would do. The inner loops take four lines
of a triangle and two runs at a time: eight sums keep the processor busy, and with twelve AVX2 runs out of
registers.
"""

from functools import lru_cache

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.jit import kernel
from streamrobust._kernels.lanes import (
    LANES,
    QUAD,
    aligned,
    load,
    multiply_add,
    multiply_add_each,
    round_up,
    spread_down,
    store,
    sums,
    zeros,
)

TILE = 288  # rows handled at once, along a tile's last axis: whole pairs of runs, but no power of two


@kernel
def _sweep(
    rows: np.ndarray,
    kept: np.ndarray,
    triangles: np.ndarray,
    tile: np.ndarray,
    result: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Put the forms' values in `result`, or else add their products to `totals`.

    The triangles lie one below the other. Below the tile come a quad of scratch, and one form's values.
    """
    m = rows.shape[1]
    scratch = len(tile) - QUAD - 1
    for start in range(0, len(kept), TILE):
        size = TILE if start + TILE < len(kept) else len(kept) - start
        for i in range(size):
            row = np.uint64(kept[start + i])
            for j in range(m):
                tile[j, i] = rows[row, j]
        for form in range(len(triangles) // scratch):
            top = form * scratch
            values = scratch + QUAD
            for first in range(0, TILE, 2 * LANES):
                second = first + LANES
                store(zeros(tile), tile, scratch, first)
                store(zeros(tile), tile, scratch, second)
                for j in range(0, m, QUAD):
                    a = zeros(tile)
                    b = zeros(tile)
                    for i in range(j, m):
                        entries = spread_down(triangles, top + j, i)
                        a = multiply_add(a, entries, tile, i, first)
                        b = multiply_add(b, entries, tile, i, second)
                    a = multiply_add_each(load(tile, scratch, first), a, tile, j, first)
                    b = multiply_add_each(load(tile, scratch, second), b, tile, j, second)
                    store(a, tile, scratch, first)
                    store(b, tile, scratch, second)
            for i in range(TILE):
                value = tile[-2, i] + tile[-3, i] + tile[-4, i] + tile[-5, i]
                tile[-1, i] = value if i < size else np.float32(0)
            if len(result):
                for i in range(size):
                    result[form, np.uint64(start + i)] = tile[-1, i]
                continue
            for j in range(0, m, QUAD):
                for column in range(0, TILE, LANES):
                    weighted = multiply_add(zeros(tile), load(tile, j, column), tile, values, column)
                    store(weighted, tile, scratch, column)
                for i in range(j, m, 2):
                    a = zeros(tile)
                    b = zeros(tile)
                    for column in range(0, TILE, LANES):
                        factors = load(tile, scratch, column)
                        a = multiply_add(a, factors, tile, i, column)
                        b = multiply_add(b, factors, tile, i + 1, column)
                    upper = sums(a)
                    lower = sums(b)
                    line = np.uint64(top + i)
                    for k in range(QUAD):
                        totals[line, np.uint64(j + k)] += upper[k]
                        totals[line + np.uint64(1), np.uint64(j + k)] += lower[k]


@lru_cache(2)
def _folding(m: int) -> np.ndarray:
    """The factors that fold a symmetric matrix onto its upper triangle."""
    return np.triu(2 - np.eye(m, dtype=np.float32))


def _run_sweep(
    rows: np.ndarray, kept: np.ndarray, forms: np.ndarray, values: np.ndarray, totals: np.ndarray
) -> None:
    """Fill whichever of `values` and `totals` has any rows."""
    count, m, _ = forms.shape
    padded = round_up(rows.shape[1], QUAD)
    triangles = np.zeros((count, padded, m), np.float32)
    np.multiply(forms, _folding(m), out=triangles[:, :m])
    tile = aligned(padded + QUAD + 1, TILE, np.float32)
    _sweep(as_floats(rows), kept, triangles.reshape(-1, m), tile, values, totals)


def quadratic_forms(rows: np.ndarray, kept: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The (len(kept), k) values of the (k, m, m) forms on those of the float32 rows ỹ."""
    values = np.empty((len(forms), len(kept)))
    _run_sweep(rows, kept, forms, values, totals=np.empty((0, 0)))
    return values.T


def fourth_moment_product(rows: np.ndarray, kept: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """Σ_i (ỹ_iᵀ Q_k ỹ_i) ỹ_i ỹ_iᵀ for each form."""
    count, m, _ = forms.shape
    padded = round_up(rows.shape[1], QUAD)
    totals = np.zeros((count * padded, padded))
    _run_sweep(rows, kept, forms, values=np.empty((0, 0)), totals=totals)
    lower = totals.reshape(count, padded, padded)[:, :m, :m]
    return np.where(_folding(rows.shape[1]), lower.swapaxes(1, 2), lower)
