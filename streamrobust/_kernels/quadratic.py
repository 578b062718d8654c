"""Quadratic forms of whitened rows, and the implicit fourth-moment product.

A row y is extended to ỹ = (y, 1), so that one symmetric matrix Q holds a form's quadratic, linear and
constant parts. A block of k forms is stacked as a (k·m, m) array, where m is the length of ỹ. The rows are
whitened and pruned, so float32 is safe within a tile; tiles are summed in float64.

Only the upper triangles are worked on, which is half of what BLAS would do. The inner loops take four forms
and two runs at a time: eight sums keep the processor busy, and with twelve AVX2 runs out of registers.
"""

import numpy as np

from streamrobust._kernels.jit import kernel
from streamrobust._kernels.lanes import LANES, QUAD, aligned, load, multiply_add, spread, store, sums, zeros

TILE = 288  # rows handled at once, along a tile's last axis: whole pairs of runs, but no power of two
SPARE = 1  # a row of zeros below a tile, so that its rows can be taken two at a time


@kernel
def _load_tile(white: np.ndarray, rows: np.ndarray, scales: np.ndarray, tile: np.ndarray) -> None:
    """Put scale·y, extended, in a column of `tile` for each of `rows`. Columns left over are zero."""
    d = len(tile) - SPARE - 1
    for i in range(len(rows)):
        row, scale = rows[i], scales[i]
        for j in range(d):
            tile[j, i] = scale * white[row, j]
        tile[d, i] = 1.0
    for j in range(d + 1):
        for i in range(len(rows), TILE):
            tile[j, i] = 0.0


@kernel
def _triangles(forms: np.ndarray) -> np.ndarray:
    """A row for each four forms: their upper triangles side by side, with the lower ones folded over."""
    m = forms.shape[1]
    n_forms = len(forms) // m
    triangles = np.zeros((-(-n_forms // QUAD), QUAD * m * (m + 1) // 2), np.float32)
    for k in range(n_forms):
        at = k % QUAD
        for j in range(m):
            for i in range(j, m):
                triangles[k // QUAD, at] = forms[k * m + j, i] * (1 if i == j else 2)
                at += QUAD
    return triangles


@kernel
def _tile_forms(triangles: np.ndarray, group: int, tile: np.ndarray, values: np.ndarray) -> None:
    """values[k, i] = ỹ_iᵀ Q_k ỹ_i, for the four forms of a group."""
    m = len(tile) - SPARE
    for first in range(0, TILE, 2 * LANES):
        second, at = first + LANES, 0
        store(zeros(tile), values, 0, first)
        store(zeros(tile), values, 0, second)
        for j in range(m):
            a = b = zeros(tile)
            for i in range(j, m):
                entries = spread(triangles, group, at)
                a = multiply_add(a, entries, tile, i, first)
                b = multiply_add(b, entries, tile, i, second)
                at += QUAD
            store(multiply_add(load(values, 0, first), a, tile, j, first), values, 0, first)
            store(multiply_add(load(values, 0, second), b, tile, j, second), values, 0, second)


@kernel
def _add_weighted(values: np.ndarray, tile: np.ndarray, weighted: np.ndarray, total: np.ndarray) -> None:
    """total[j, i, k] += Σ values[k]·tile[j]·tile[i] over the tile's columns, for i ≥ j."""
    m = len(tile) - SPARE
    for j in range(m):
        for column in range(0, TILE, LANES):
            store(multiply_add(zeros(tile), load(values, 0, column), tile, j, column), weighted, 0, column)
        for i in range(j, m, 2):
            a = b = zeros(tile)
            for column in range(0, TILE, LANES):
                factors = load(weighted, 0, column)
                a = multiply_add(a, factors, tile, i, column)
                b = multiply_add(b, factors, tile, i + 1, column)
            first, second = sums(a), sums(b)
            for k in range(QUAD):
                total[j, i, k] += first[k]
                total[j, i + 1, k] += second[k]


@kernel
def quadratic_forms(white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The (len(kept), k) values of the forms on the rows `kept`, each first multiplied by its scale."""
    m = forms.shape[1]
    n_forms, triangles = len(forms) // m, _triangles(forms)
    result = np.empty((len(kept), n_forms))
    tile, values = aligned(m + SPARE, TILE, np.float32), aligned(QUAD, TILE, np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        for group in range(len(triangles)):
            _tile_forms(triangles, group, tile, values)
            for k in range(QUAD * group, min(QUAD * group + QUAD, n_forms)):
                for i in range(min(TILE, len(kept) - start)):
                    result[start + i, k] = values[k % QUAD, i]
    return result


@kernel
def fourth_moment_product(
    white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray
) -> np.ndarray:
    """Σ_i (ỹ_iᵀ Q_k ỹ_i) ỹ_i ỹ_iᵀ for each form, stacked as `forms` is."""
    m, triangles = forms.shape[1], _triangles(forms)
    totals = np.zeros((len(triangles), m, m + SPARE, QUAD))
    tile = aligned(m + SPARE, TILE, np.float32)
    values, weighted = aligned(QUAD, TILE, np.float32), aligned(QUAD, TILE, np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        for group in range(len(triangles)):
            _tile_forms(triangles, group, tile, values)
            _add_weighted(values, tile, weighted, totals[group])
    result = np.empty(forms.shape)
    for k in range(len(forms) // m):
        for j in range(m):
            for i in range(m):
                result[k * m + j, i] = totals[k // QUAD, min(i, j), max(i, j), k % QUAD]
    return result
