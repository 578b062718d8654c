"""Quadratic forms of whitened rows, and the implicit fourth-moment product.

A row y is extended to ỹ = (y, 1), so that one symmetric matrix Q holds a form's quadratic, linear and
constant parts. A block of k forms is stacked as a (k·m, m) array, where m is the length of ỹ. The rows are
whitened and pruned, so float32 is safe within a tile; tiles are summed in float64.
"""

import numpy as np

from streamrobust._kernels.jit import kernel

TILE = 256  # rows handled at once; they run along a tile's last axis, so loops vectorize at any d
STRIPS = 4  # of a symmetric matrix, each taken from its diagonal on: that saves 3/8 of the arithmetic,
NARROWEST = 8  # but thinner strips would slow BLAS down by more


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
def _strips(forms: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The strips' bounds, and for each the forms' rows in it, with the part left of it folded over."""
    m = forms.shape[1]
    n_forms, count = len(forms) // m, min(max(m // NARROWEST, 1), STRIPS)
    bounds, strips = np.empty(count + 1, np.int64), []
    bounds[count] = m
    for s in range(count):
        low, high = s * m // count, (s + 1) * m // count
        bounds[s], strip = low, np.empty((n_forms * (high - low), m - low), np.float32)
        for k in range(n_forms):
            for j in range(low, high):
                for i in range(low, m):
                    strip[k * (high - low) + j - low, i - low] = forms[k * m + j, i] * (1 if i < high else 2)
        strips.append(strip)
    return bounds, strips


@kernel
def _tile_forms(
    bounds: np.ndarray, strips: list[np.ndarray], tile: np.ndarray, work: np.ndarray, values: np.ndarray
) -> None:
    """values[k, i] = ỹ_iᵀ Q_k ỹ_i, by one matrix product a strip for all the forms."""
    for k in range(len(values)):
        for i in range(TILE):
            values[k, i] = 0.0
    for s in range(len(strips)):
        low, height = bounds[s], bounds[s + 1] - bounds[s]
        np.dot(strips[s], tile[low:], work[: len(strips[s])])
        for k in range(len(values)):
            value = values[k]
            for j in range(height):
                left, right = work[k * height + j], tile[low + j]
                for i in range(TILE):
                    value[i] += left[i] * right[i]


@kernel
def quadratic_forms(white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """The (len(kept), k) values of the forms on the rows `kept`, each first multiplied by its scale."""
    m = forms.shape[1]
    n_forms = len(forms) // m
    bounds, strips = _strips(forms)
    result = np.empty((len(kept), n_forms))
    tile = np.empty((m, TILE), np.float32)
    work = np.empty((len(forms), TILE), np.float32)
    values = np.empty((n_forms, TILE), np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        _tile_forms(bounds, strips, tile, work, values)
        for i in range(min(TILE, len(kept) - start)):
            for k in range(n_forms):
                result[start + i, k] = values[k, i]
    return result


@kernel
def fourth_moment_product(
    white: np.ndarray, kept: np.ndarray, scales: np.ndarray, forms: np.ndarray
) -> np.ndarray:
    """Σ_i (ỹ_iᵀ Q_k ỹ_i) ỹ_i ỹ_iᵀ for each form, stacked as `forms` is: two matrix products a strip."""
    m = forms.shape[1]
    n_forms = len(forms) // m
    bounds, strips = _strips(forms)
    total = np.zeros(forms.shape)
    parts = [np.empty_like(strip) for strip in strips]
    tile = np.empty((m, TILE), np.float32)
    work = np.empty((len(forms), TILE), np.float32)
    values = np.empty((n_forms, TILE), np.float32)
    for start in range(0, len(kept), TILE):
        _load_tile(white, kept[start : start + TILE], scales[start : start + TILE], tile)
        _tile_forms(bounds, strips, tile, work, values)
        for s in range(len(strips)):
            low, height, part = bounds[s], bounds[s + 1] - bounds[s], parts[s]
            for k in range(n_forms):
                for j in range(height):
                    weighted, value, column = work[k * height + j], values[k], tile[low + j]
                    for i in range(TILE):
                        weighted[i] = value[i] * column[i]
            np.dot(work[: len(part)], tile[low:].T, part)
            for k in range(n_forms):
                for j in range(height):
                    summed, added = total[k * m + low + j, low:], part[k * height + j]
                    for i in range(m - low):
                        summed[i] += added[i]
    for k in range(n_forms):
        for j in range(m):
            for i in range(j):
                total[k * m + j, i] = total[k * m + i, j]
    return total
