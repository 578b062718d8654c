"""Quadratic forms of whitened rows, and the implicit fourth-moment product.

A row y is extended to ỹ = (y, 1), so that one symmetric matrix Q holds a form's quadratic, linear and
constant parts. A block of k forms is stacked as a (k·m, m) array, where m is the length of ỹ. The rows are
whitened and pruned, so float32 is safe within a tile; tiles are summed in float64.
"""

import numpy as np

from streamrobust._kernels.jit import kernel

TILE = 256  # rows handled at once; they run along a tile's last axis, so loops vectorize at any d


@kernel
def _load_tile(white: np.ndarray, rows: np.ndarray, scales: np.ndarray, tile: np.ndarray) -> None:
    """Put scale·y, extended, in a column of `tile` for each of `rows`. Columns left over are zero."""
    d = len(tile) - 1
    for i in range(len(rows)):
        y, scale = white[rows[i]], scales[i]
        for j in range(d):
            tile[j, i] = scale * y[j]
        tile[d, i] = 1.0
    for j in range(d + 1):
        for i in range(len(rows), TILE):
            tile[j, i] = 0.0


@kernel
def _tile_forms(forms: np.ndarray, tile: np.ndarray, work: np.ndarray, values: np.ndarray) -> None:
    """values[k, i] = ỹ_iᵀ Q_k ỹ_i, by one matrix product for all the forms."""
    m = len(tile)
    np.dot(forms, tile, work)
    for k in range(len(values)):
        value = values[k]
        for i in range(TILE):
            value[i] = 0.0
        for j in range(m):
            left, right = work[k * m + j], tile[j]
            for i in range(TILE):
                value[i] += left[i] * right[i]


@kernel
def quadratic_forms(white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The (len(kept), k) values of the forms on the rows `kept`, each first multiplied by its scale."""
    m = forms.shape[1]
    n_forms = len(forms) // m
    result = np.empty((len(kept), n_forms))
    tile = np.empty((m, TILE), np.float32)
    work = np.empty((len(forms), TILE), np.float32)
    values = np.empty((n_forms, TILE), np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        _tile_forms(forms, tile, work, values)
        for i in range(min(TILE, len(kept) - start)):
            for k in range(n_forms):
                result[start + i, k] = values[k, i]
    return result


@kernel
def fourth_moment_product(
    white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray
) -> np.ndarray:
    """Σ_i (ỹ_iᵀ Q_k ỹ_i) ỹ_i ỹ_iᵀ for each form, stacked as `forms` is: two matrix products a tile."""
    m = forms.shape[1]
    n_forms = len(forms) // m
    total = np.zeros(forms.shape)
    part = np.empty(forms.shape, np.float32)
    tile = np.empty((m, TILE), np.float32)
    work = np.empty((len(forms), TILE), np.float32)
    values = np.empty((n_forms, TILE), np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        _tile_forms(forms, tile, work, values)
        for k in range(n_forms):
            for j in range(m):
                weighted, value, column = work[k * m + j], values[k], tile[j]
                for i in range(TILE):
                    weighted[i] = value[i] * column[i]
        np.dot(work, tile.T, part)
        for j in range(len(forms)):
            for k in range(m):
                total[j, k] += part[j, k]
    return total
