"""What to add to the diagonal of a scatter matrix, so that few rows can whiten many columns."""

import numpy as np

from streamrobust._core.principal import NEGLIGIBLE, principal_axes
from streamrobust._core.shrinkage import centred, moderated
from streamrobust._kernels.hashing import value_hashes

RIDGES = 2.0 ** np.arange(-20, 10.1, 0.5)  # in variances: from smooth spectra to pure noise
LONGEST = 2.0  # times the median length: longer rows are shortened, or a few would choose the ridge
ENOUGH = 8  # rows for each column; the best ridge of a scatter matrix hardly changes with more


def fitted_ridge(rows: np.ndarray, steps: np.ndarray | float = 0.0) -> np.ndarray:
    """The ridge for each column: the multiple of its variance that leave-one-out likelihood chooses.

    The likelihood is that of the rows' directions. The rows must be in random order. Copies of a row count
    once, since they would predict one another. Tied columns are also dithered by half of their `steps`.
    """
    dither = np.square(steps) / 4
    some = rows[: ENOUGH * rows.shape[1]]
    _, distinct = np.unique(value_hashes(some), return_index=True)
    offsets = centred(some[distinct])
    n, d = offsets.shape
    variances = moderated(np.einsum("ij,ij->j", offsets, offsets) / n + dither, n)
    if n < 3:
        return len(rows) * (variances + dither)
    offsets /= np.sqrt(variances)
    lengths = np.linalg.norm(offsets, axis=1)
    offsets /= np.maximum(lengths / (LONGEST * np.median(lengths)), 1)[:, None]
    offsets -= offsets.mean(0)
    sums, axes = principal_axes(offsets)
    ridges = n * RIDGES
    # By Sherman and Morrison, a row that is left out lies at h/(1 − h), where h is its leverage.
    leverages = np.square(offsets @ axes.T) @ (1 / np.add.outer(sums, ridges)) * (n / (n - 1))
    stays = np.maximum(1 - leverages, NEGLIGIBLE)
    volumes = np.log1p(np.divide.outer(sums, ridges)).sum(0) + d * np.log(ridges) + np.log(stays).mean(0)
    deviances = volumes + d * np.log(leverages / stays + NEGLIGIBLE).mean(0)
    return ridges[deviances.argmin()] * variances + len(rows) * dither


def add_ridge(covariance: np.ndarray, ridge: np.ndarray) -> float:
    """Add the ridge in place, and scale the variances back to about their own. Returns the scale factor.

    Among uncorrelated columns the best ridge is many times the variances. That does not change which rows lie
    far out, but a law that fills gaps must have the rows' own scale.
    """
    scale = ridge_scale(covariance.diagonal(), ridge)
    covariance[np.diag_indices(len(covariance))] += ridge
    covariance *= scale
    return scale


def ridge_scale(variances: np.ndarray, ridge: np.ndarray) -> float:
    """The factor that brings the variances back to about their own, once the ridge is added."""
    varying = variances > 0
    ratios = variances[varying] / (variances + ridge)[varying]
    return float(np.median(ratios)) if varying.any() else 1.0
