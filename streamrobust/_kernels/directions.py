"""The directions in which groups of whitened rows lie."""

import math

import numpy as np

from streamrobust._kernels.jit import kernel


@kernel
def shorten(white: np.ndarray, radius2: float, short: np.ndarray, products: np.ndarray) -> None:
    """`short` gets the rows, none longer than the radius, and `products` their products with the rows."""
    for i in range(len(white)):
        length2 = 0.0
        for j in range(white.shape[1]):
            length2 += white[i, j] * white[i, j]
        factor = math.sqrt(radius2 / length2) if length2 > radius2 else 1.0
        for j in range(white.shape[1]):
            short[i, j] = white[i, j] * factor
        products[i] = length2 * factor


@kernel
def project_on_mean(
    white: np.ndarray,
    short: np.ndarray,
    weights: np.ndarray,
    leverages: np.ndarray,
    group: np.ndarray,
    axis: np.ndarray,
    values: np.ndarray,
) -> float:
    """Return the length of the weighted sum of a group's `short` rows.

    `axis`, which must be zero, gets that sum's direction. `values` get the `white` rows' coordinates along
    it, less the members' own parts in the sum, their `leverages`.
    """
    d = len(axis)
    for i in range(len(group)):
        if group[i]:
            for j in range(d):
                axis[j] += weights[i] * short[i, j]
    length2 = 0.0
    for j in range(d):
        length2 += axis[j] * axis[j]
    length = math.sqrt(length2)
    for j in range(d):
        axis[j] /= length
    for i in range(len(group)):
        value = -leverages[i] / length if group[i] else 0.0
        for j in range(d):
            value += white[i, j] * axis[j]
        values[i] = value
    return length


@kernel
def first_directions(vectors: np.ndarray, cosine: float, lengths: np.ndarray, firsts: np.ndarray) -> None:
    """Divide the vectors by their `lengths`, and mark those that have no larger cosine with an earlier one.

    A vector of zeros stays so, and is not marked.
    """
    for k in range(len(vectors)):
        length2 = 0.0
        for j in range(vectors.shape[1]):
            length2 += np.float64(vectors[k, j]) * vectors[k, j]
        lengths[k] = math.sqrt(length2)
        firsts[k] = lengths[k] > 0
        if not firsts[k]:
            continue
        for j in range(vectors.shape[1]):
            vectors[k, j] /= lengths[k]
        for earlier in range(k):
            product = np.float32(0)
            for j in range(vectors.shape[1]):
                product += vectors[k, j] * vectors[earlier, j]
            if product > cosine:
                firsts[k] = False
                break
