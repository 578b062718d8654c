"""Shrink an estimated covariance toward common factors and uncorrelated remainders."""

from dataclasses import dataclass

import numpy as np
from scipy.special import polygamma

from streamrobust._core.principal import leading_axes

FACTOR_GAP = 2.0  # the weakest common factor has this many times the variance of the next axis
MOST_WEIGHT = 100  # times the number of rows: no sample proves a target exact, and later rows may refute it
LEAST_LEFT = 1e-6  # of a variance; rows that the factors fit exactly would leave nothing


@dataclass(frozen=True)
class Target:
    """The covariance that some factors explain, and on the diagonal what they leave of each variance."""

    factors: np.ndarray  # (d, k): the columns' weights in each factor
    weight: float  # as a number of rows, so that it carries over from a sample

    @classmethod
    def of(cls, rows: np.ndarray) -> "Target":
        """The weight is Ledoit and Wolf's, for what the factors leave. With no factor, so is the target."""
        n, d = rows.shape
        offsets = centred(rows)
        factors = _factors(offsets)
        scores = np.linalg.qr(offsets @ factors)[0]
        offsets -= scores @ (scores.T @ offsets)
        offsets /= np.sqrt(n * moderated(np.einsum("ij,ij->j", offsets, offsets) / n, n))
        gram = offsets.T @ offsets if n > d else offsets @ offsets.T
        lengths2 = np.einsum("ij,ij->i", offsets, offsets)
        size = np.vdot(gram, gram)  # the squared Frobenius norm of the remainders' correlations
        noise = lengths2 @ lengths2 - size / n  # their expected squared error
        misfit = size - 2 * lengths2.sum() + d - factors.shape[1]  # their squared distance from the identity
        weight = n * noise / (misfit - noise) if misfit > noise else np.inf
        return cls(factors, float(np.clip(weight, 1, MOST_WEIGHT * n)))

    def shrunk(self, covariance: np.ndarray, n_rows: float) -> tuple[np.ndarray, float]:
        """The covariance of `n_rows` rows, shrunk; and the amount. A constant column stays constant."""
        amount = self.weight / (self.weight + n_rows)
        loadings = covariance @ self.factors
        result = loadings @ np.linalg.pinv(self.factors.T @ loadings, hermitian=True) @ loadings.T
        left = np.maximum(covariance.diagonal() - result.diagonal(), LEAST_LEFT * covariance.diagonal())
        result += result.T
        result *= amount / 2
        result += (1 - amount) * covariance
        remainders = np.where(left > 0, moderated(left, n_rows), 0)
        result[np.diag_indices(len(result))] += amount * remainders
        return result, amount


def shrunk(covariance: np.ndarray, amount: float) -> np.ndarray:
    """The covariance shrunk toward its mean variance, as by scikit-learn's `shrunk_covariance`."""
    result = (1 - amount) * covariance
    result[np.diag_indices(len(result))] += amount * covariance.diagonal().mean()
    return result


def centred(rows: np.ndarray) -> np.ndarray:
    """The rows less their mean. A constant column becomes exactly zero."""
    offsets = rows - rows[0].astype(float)
    offsets -= offsets.mean(0)
    return offsets


def moderated(variances: np.ndarray, n_rows: float) -> np.ndarray:
    """The variances of `n_rows` rows, drawn together by James and Stein's rule for their logarithms.

    So columns that are alike get one variance, and those in other units keep their own. A constant column
    gets a middling one.
    """
    varying = variances > 0
    if not varying.any():
        return np.ones(len(variances))
    logs = np.log(variances[varying])
    noise = float(polygamma(1, max(n_rows - 1, 1) / 2))
    signal_share = 1 - noise / max(logs.var(), noise)
    drawn = np.exp(logs.mean() + (logs - logs.mean()) * signal_share)
    result = np.full(len(variances), np.median(drawn))
    result[varying] = drawn
    return result * (variances[varying] / drawn).mean()


def _factors(offsets: np.ndarray) -> np.ndarray:
    """The axes up to the last gap in the spectrum of the rows' directions, which long rows do not sway."""
    n, d = offsets.shape
    scales = np.sqrt(moderated(np.einsum("ij,ij->j", offsets, offsets) / n, n))
    units = offsets / scales
    units /= np.maximum(np.linalg.norm(units, axis=1), np.finfo(float).tiny)[:, None]

    def up_to_last_gap(sums: np.ndarray) -> int:
        sums = sums[: min(n, d) // 4 + 1]
        gaps = np.flatnonzero(sums[:-1] > FACTOR_GAP * sums[1:])
        return int(gaps[-1]) + 1 if len(gaps) else 0

    return leading_axes(units, up_to_last_gap).T / scales[:, None]
