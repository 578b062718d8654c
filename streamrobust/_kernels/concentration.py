"""The random search of the minimum covariance determinant, for tables so small that its steps are tiny."""

import numpy as np

from streamrobust._kernels.hashing import row_uniforms
from streamrobust._kernels.jit import kernel

RIDGE = 1e-9  # the rows are roughly white, and this lets tied ones be factored


@kernel
def _distances(columns: np.ndarray, members: np.ndarray, white: np.ndarray, distances: np.ndarray) -> float:
    """Fill in the squared distances from the members' mean and covariance; return its log-determinant."""
    d, n = columns.shape
    total = 0.0
    for i in range(n):
        distances[i] = 0.0
    count = members.sum()
    for j in range(d):  # Gram–Schmidt on the columns, with the members' covariance as the inner product
        mean = 0.0
        for i in range(n):
            mean += members[i] * columns[j, i]
        for i in range(n):
            white[j, i] = columns[j, i] - mean / count
        for k in range(j + 1):
            product = 0.0
            for i in range(n):
                product += members[i] * white[j, i] * white[k, i]
            if k < j:
                for i in range(n):
                    white[j, i] -= product / count * white[k, i]
            else:
                total += np.log(product / count + RIDGE)
                factor = 1 / np.sqrt(product / count + RIDGE)
                for i in range(n):
                    white[j, i] *= factor
                    distances[i] += white[j, i] ** 2
    return total


@kernel
def _take_smallest(values: np.ndarray, count: int, members: np.ndarray) -> None:
    """Set `members` to 1 for the `count` smallest values. Counting vectorizes, which beats sorting here."""
    for i in range(len(values)):
        below = 0
        for k in range(len(values)):
            below += values[k] < values[i]
        members[i] = below < count


@kernel
def tightest_core(columns: np.ndarray, size: int, n_starts: int, n_steps: int) -> np.ndarray:
    """The mask of the tightest core that `n_steps` concentration steps reach from d + 1 random rows."""
    d, n = columns.shape
    white, distances, members = np.empty((d, n)), np.empty(n), np.empty(n)
    best, least = np.ones(n, np.bool_), np.inf
    for start in range(n_starts):
        _take_smallest(row_uniforms(start, 0, n), d + 1, members)
        determinant = _distances(columns, members, white, distances)
        for _ in range(n_steps):
            _take_smallest(distances, size, members)
            determinant = _distances(columns, members, white, distances)
        if determinant < least:
            least = determinant
            for i in range(n):
                best[i] = members[i] > 0
    return best
