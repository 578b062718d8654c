"""Compare a batch with trusted rows that the whitener has not seen: by a permutation test, and row by row."""

import numpy as np

from streamrobust._core.principal import eigenpairs
from streamrobust._core.sample import LARGEST

ALPHA = 4.0  # of the quantum-entropy scores: 0 gives the distance, and ∞ the top eigenvector's projection
PERMUTATIONS = 999
AT_ONCE = 125  # of them
POWER_STEPS = 8  # the test is exact after any number, as the batch and its permutations all get the same
LONGEST = 2.0  # times the median length: longer rows are shortened, or one would decide the second moment


def radius2_of(distances: np.ndarray) -> float:
    return LONGEST**2 * float(np.clip(np.median(distances), 1 / LARGEST, LARGEST))


def short_rows(white: np.ndarray, distances: np.ndarray, radius2: float) -> np.ndarray:
    """In place. A row that is incomplete, or too long to have a length, becomes zero."""
    with np.errstate(invalid="ignore"):
        white /= np.sqrt(np.maximum(distances / radius2, 1))[:, None]
    white[~np.isfinite(distances)] = 0
    return white


def entropy_root(second: np.ndarray) -> np.ndarray:
    """R such that ‖yR‖² is Dong, Hopkins and Li's score yᵀUy, with U ∝ exp(α·second/‖second‖) of trace 1.

    The eigenvalues count from their mean.
    """
    values, vectors = eigenpairs(second)
    weights = np.exp(ALPHA * (values - values[0]) / (values[0] - values.mean() or 1))
    return np.ascontiguousarray(vectors.T * np.sqrt(weights / weights.sum()))


def p_value(white: np.ndarray, distances: np.ndarray, n_new: int, rng: np.random.Generator) -> float:
    """For the first `n_new` rows being like the others, by Westfall and Young's minimum of three p-values.

    Those test the top eigenvalue of their second moment, their mean, and their mean log distance.
    """
    rows = short_rows(white, distances, radius2_of(distances)).astype(np.float32)
    logs = np.log(np.clip(distances, 1 / LARGEST, LARGEST))
    start, statistics = eigenpairs((rows.T @ rows).astype(float))[1][0].astype(np.float32), []
    for first in range(0, PERMUTATIONS + 1, AT_ONCE):
        masks = np.tile(np.arange(len(rows)) < n_new, (AT_ONCE, 1))
        shuffled = masks[int(first == 0) :]  # the very first is the batch itself
        rng.permuted(shuffled, axis=1, out=shuffled)
        vectors = np.tile(start, (AT_ONCE, 1))
        for _ in range(POWER_STEPS):
            vectors = (masks * (vectors @ rows.T)) @ rows
            vectors /= np.maximum(values := np.linalg.norm(vectors, axis=1), np.finfo("f4").tiny)[:, None]
        shifts = np.linalg.norm(masks.astype(np.float32) @ rows - n_new * rows.mean(0), axis=1)
        statistics.append(np.column_stack([values, shifts, abs(masks @ (logs - logs.mean()))]))
    every = np.vstack(statistics).astype(np.float32)
    ranks = (every[None] >= every[:, None]).sum(1).min(1)
    return float(np.mean(ranks <= ranks[0]))
