"""Compare a batch with trusted rows that the whitener has not seen: by a permutation test, and row by row."""

import numpy as np

from streamrobust._core.principal import eigenpairs
from streamrobust._core.sample import LARGEST

ALPHA = 4.0  # of the quantum-entropy scores: 0 gives the distance, and ∞ the top eigenvector's projection
PERMUTATIONS = 999
AT_ONCE = 125  # permutations
POWER_STEPS = 8  # the test is exact after any number, as the batch and its permutations all get the same
LONGEST = 2.0  # times the median length: longer rows are shortened, or one would decide the second moment


def radius2_of(distances: np.ndarray) -> float:
    """The squared radius to which rows with these squared distances are shortened."""
    return LONGEST**2 * float(np.clip(np.median(distances), 1 / LARGEST, LARGEST))


def short_rows(white: np.ndarray, distances: np.ndarray, radius2: float) -> np.ndarray:
    """Shorten the rows to the radius, in place. A row without a finite length becomes zero."""
    with np.errstate(invalid="ignore"):
        white /= np.sqrt(np.maximum(distances / radius2, 1))[:, None]
    white[~np.isfinite(distances)] = 0
    return white


def entropy_root(second: np.ndarray) -> np.ndarray:
    """R such that ‖yR‖² is Dong, Hopkins and Li's score yᵀUy, with U ∝ exp(α·second/‖second‖) of trace 1.

    The eigenvalues count from their mean.
    """
    values, vectors = eigenpairs(second)
    span = (values[0] - values.mean()) or 1
    weights = np.exp(ALPHA * (values - values[0]) / span)
    return np.ascontiguousarray(vectors.T * np.sqrt(weights / weights.sum()))


def p_value(white: np.ndarray, distances: np.ndarray, n_new: int, rng: np.random.Generator) -> float:
    """The p-value of the hypothesis that the first `n_new` rows are like the others.

    It is Westfall and Young's minimum of three p-values. Those test the top eigenvalue of the new rows'
    second moment, their mean, and their mean log distance.
    """
    rows = short_rows(white, distances, radius2_of(distances)).astype(np.float32)
    logs = np.log(np.clip(distances, 1 / LARGEST, LARGEST))
    _, axes = eigenpairs((rows.T @ rows).astype(float))
    start = axes[0].astype(np.float32)
    statistics = []
    for first in range(0, PERMUTATIONS + 1, AT_ONCE):
        masks = np.tile(np.arange(len(rows)) < n_new, (AT_ONCE, 1))
        shuffled = masks[1:] if first == 0 else masks  # the very first mask is the batch itself
        rng.permuted(shuffled, axis=1, out=shuffled)
        vectors = np.tile(start, (AT_ONCE, 1))
        for _ in range(POWER_STEPS):
            vectors = (masks * (vectors @ rows.T)) @ rows
            eigenvalues = np.linalg.norm(vectors, axis=1)
            vectors /= np.maximum(eigenvalues, np.finfo("f4").tiny)[:, None]
        shifts = np.linalg.norm(masks.astype(np.float32) @ rows - n_new * rows.mean(0), axis=1)
        log_shifts = abs(masks @ (logs - logs.mean()))
        statistics.append(np.column_stack([eigenvalues, shifts, log_shifts]))
    every = np.vstack(statistics).astype(np.float32)
    ranks = (every[None] >= every[:, None]).sum(1)  # of each permutation, under each of the three tests
    best_ranks = ranks.min(1)
    return float(np.mean(best_ranks <= best_ranks[0]))
