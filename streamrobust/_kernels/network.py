"""A block's share of a network's moments, and of its loss and gradient.

The moments are of whitened rows and standardized residuals, so float32 is safe within a tile; tiles are
summed in float64. The loss and gradient are float64 throughout, so that exact data is fitted exactly.
"""

import numpy as np

from streamrobust._kernels.jit import kernel

TILE = 256  # rows handled at once, so that the buffers stay in the L2 cache
SQUARES, HUBER, TUKEY = range(3)  # the kinds of loss
HUGE = 1e100  # a standardized target is cut to this, so that its square is finite


@kernel
def usable_rows(
    rows: np.ndarray, targets: np.ndarray, kept: np.ndarray, centre: np.ndarray, level: float, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows `kept`: x − centre, and the target less `level` in units of `spread`."""
    d = len(centre)
    x = np.empty((len(kept), d))
    y = np.empty(len(kept))
    for i in range(len(kept)):
        row = rows[kept[i]]
        for j in range(d):
            x[i, j] = row[j] - centre[j]
        y[i] = min(max((targets[kept[i]] - level) / spread, -HUGE), HUGE)
    return x, y


@kernel
def _add(total: np.ndarray, part: np.ndarray) -> None:
    for j in range(len(total)):
        for k in range(total.shape[1]):
            total[j, k] += part[j, k]


@kernel
def second_moments(white: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Σ r·x̃x̃ᵀ for x̃ = (x, 1), which holds the sums for M1 and M2, and Σ r²‖x‖⁴ for their noise."""
    n, d = white.shape
    total = np.zeros((d + 1, d + 1))
    part = np.empty((d + 1, d + 1), np.float32)
    tile = np.empty((TILE, d + 1), np.float32)
    weighted = np.empty((TILE, d + 1), np.float32)
    noise = 0.0
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        for i in range(size):
            x = white[start + i]
            r = residuals[start + i]
            length2 = 0.0
            for j in range(d):
                value = x[j]
                tile[i, j] = value
                weighted[i, j] = r * value
                length2 += value * value
            tile[i, d] = 1.0
            weighted[i, d] = r
            noise += (r * length2) ** 2
        np.dot(weighted[:size].T, tile[:size], part)
        _add(total, part)
    return total, noise


@kernel
def projected_moments(z: np.ndarray, residuals: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """Σ r·p z̃ᵀ and Σ r·exp(−damping·‖z‖²/2)·ppᵀ, where p is the upper triangle of z̃z̃ᵀ and z̃ = (z, 1).

    They hold the raw moments of z up to the third order, and the damped ones up to the fourth.
    """
    n = len(z)
    m = z.shape[1] + 1
    n_pairs = m * (m + 1) // 2
    third = np.zeros((n_pairs, m))
    fourth = np.zeros((n_pairs, n_pairs))
    part3 = np.empty((n_pairs, m), np.float32)
    part4 = np.empty((n_pairs, n_pairs), np.float32)
    tile = np.empty((m, TILE), np.float32)
    weighted = np.empty((m, TILE), np.float32)
    pairs = np.empty((n_pairs, TILE), np.float32)
    damped = np.empty((n_pairs, TILE), np.float32)
    factors = np.empty(TILE, np.float32)
    for start in range(0, n, TILE):
        for i in range(TILE):
            inside = start + i < n
            length2 = 0.0
            r = residuals[start + i] if inside else 0.0
            for j in range(m - 1):
                value = z[start + i, j] if inside else 0.0
                tile[j, i] = value
                weighted[j, i] = r * value
                length2 += value * value
            tile[m - 1, i] = 1.0
            weighted[m - 1, i] = r
            factors[i] = r * np.exp(-damping * length2 / 2)
        pair = 0
        for j in range(m):
            for k in range(j, m):
                for i in range(TILE):
                    pairs[pair, i] = tile[j, i] * tile[k, i]
                    damped[pair, i] = pairs[pair, i] * factors[i]
                pair += 1
        np.dot(pairs, weighted.T, part3)
        np.dot(damped, pairs.T, part4)
        _add(third, part3)
        _add(fourth, part4)
    return third, fourth


@kernel
def _penalty(residual: float, kind: int, cut: float) -> tuple[float, float]:
    """The loss of one residual, and its weight: the loss's derivative over the residual."""
    size = abs(residual)
    if kind == TUKEY:
        ratio2 = min(size / cut, 1.0) ** 2
        return cut * cut * ratio2 * (3 - 3 * ratio2 + ratio2 * ratio2) / 6, (1 - ratio2) ** 2
    if kind == HUBER and size > cut:
        return cut * (size - cut / 2), cut / size
    return size * size / 2, 1.0


@kernel
def penalties(residuals: np.ndarray, kind: int, cut: float) -> tuple[np.ndarray, np.ndarray]:
    """Each residual's loss and weight."""
    losses = np.empty(len(residuals))
    weights = np.empty(len(residuals))
    for i in range(len(residuals)):
        losses[i], weights[i] = _penalty(residuals[i], kind, cut)
    return losses, weights


@kernel
def loss_and_gradient(
    x: np.ndarray,
    y: np.ndarray,
    layer: np.ndarray,
    outputs: np.ndarray,
    slope: float,
    squared: bool,
    kind: int,
    cuts: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """For f(x) = outputs[K] + Σ_j outputs[j]·φ(layer[j]·(x, 1)), and the residuals f(x) − y:

    the summed loss at each of `cuts`; at the first cut, its gradient in `layer` and in the intercept; and the
    number of rows that have no weight.
    """
    n, d = x.shape
    k = len(layer)
    weights = np.ascontiguousarray(layer[:, :d].T)
    losses = np.zeros(2)
    gradient = np.zeros((k, d + 1))
    intercept = 0.0
    n_trimmed = 0
    inputs = np.empty((TILE, k))
    part = np.empty((k, d))
    for start in range(0, n, TILE):
        tile = x[start : start + TILE]
        pulls = inputs[: len(tile)]
        np.dot(tile, weights, pulls)
        for i in range(len(tile)):
            residual = outputs[k] - y[start + i]
            for j in range(k):
                t = pulls[i, j] + layer[j, d]
                leaky_slope = 1.0 if t > 0 else slope
                gain = (max(t, 0.0) if squared else leaky_slope) * outputs[j]
                residual += gain * t
                pulls[i, j] = 2 * gain if squared else gain
            loss, weight = _penalty(residual, kind, cuts[0])
            losses[0] += loss
            losses[1] += _penalty(residual, kind, cuts[1])[0]
            n_trimmed += weight == 0
            intercept += weight * residual
            for j in range(k):
                pulls[i, j] *= weight * residual
                gradient[j, d] += pulls[i, j]
        np.dot(pulls.T, tile, part)
        for j in range(k):
            for i in range(d):
                gradient[j, i] += part[j, i]
    return losses, gradient, intercept, n_trimmed
