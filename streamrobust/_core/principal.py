"""Principal axes, of rows and of a covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from streamrobust._kernels.whitening import whiten

NEGLIGIBLE = 1e-12  # of the largest variance; a smaller one is rounding error


def principal_axes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' sums of squares along their principal axes, largest first, and those axes as rows.

    They come from the smaller of the two Gram matrices. Axes that no row has a part in are left out.
    """
    is_tall = len(offsets) > offsets.shape[1]
    sums, vectors = eigenpairs(offsets.T @ offsets if is_tall else offsets @ offsets.T)
    rank = np.count_nonzero(sums > NEGLIGIBLE * sums[0])
    sums, vectors = sums[:rank], vectors[:rank]
    return sums, vectors if is_tall else (vectors / np.sqrt(sums)[:, None]) @ offsets


def eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, largest first, and the eigenvectors as rows. The symmetric matrix is overwritten."""
    values, vectors = scipy.linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(values[::-1], 0), vectors.T[::-1].copy()


@dataclass(frozen=True)
class Components:
    mean: np.ndarray
    axes: np.ndarray  # as rows, each with its largest entry positive
    variances: np.ndarray
    noise: float  # the mean variance along the other axes that the rows span
    total: float  # along all
    n_rows: float

    @classmethod
    def of(
        cls, mean: np.ndarray, covariance: np.ndarray, n_kept: float, n_rows: int, wanted: float | None
    ) -> "Components":
        """`wanted` is their number, a share of the variance, or None for all that `n_rows` rows can have."""
        (values, axes), most = eigenpairs(covariance.copy()), min(n_rows, len(mean))
        if wanted is not None and wanted < 1:
            wanted = int(np.searchsorted(np.cumsum(values), wanted * values.sum(), "right")) + 1
        count = min(int(wanted or most), most)
        axes = axes[:count] * np.sign(axes[np.arange(count), abs(axes[:count]).argmax(1)])[:, None]
        others = values[count : min(round(n_kept), most)]
        return cls(
            mean, axes, values[:count], float(others.sum() / max(len(others), 1)), float(values.sum()), n_kept
        )

    @cached_property
    def deviations(self) -> np.ndarray:
        """With a floor, for axes that the rows do not span."""
        return np.sqrt(np.maximum(self.variances, NEGLIGIBLE * (self.total or 1)))

    def _along(self, rows: np.ndarray, scales: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        return whiten(rows, self.mean, np.ascontiguousarray(self.axes.T / scales))

    def coordinates(self, rows: np.ndarray, whiten: bool = False) -> np.ndarray:
        return self._along(rows, self.deviations if whiten else 1)[0]

    def score_distances(self, rows: np.ndarray) -> np.ndarray:
        return np.sqrt(self._along(rows, self.deviations)[1])

    @np.errstate(over="ignore", invalid="ignore")
    def orthogonal_distances(self, rows: np.ndarray) -> np.ndarray:
        along, lengths2 = self._along(rows, 1)
        rest = rows - self.mean - along @ self.axes
        return np.where(np.isinf(lengths2), np.inf, np.sqrt(np.einsum("ij,ij->i", rest, rest)))

    def covariance(self) -> np.ndarray:
        """That of probabilistic PCA: the `noise` stands for the variance along every other axis."""
        return (self.axes.T * np.maximum(self.variances - self.noise, 0)) @ self.axes + self.noise * np.eye(
            len(self.mean)
        )

    @np.errstate(over="ignore")
    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        n_others, noise = len(self.mean) - len(self.axes), max(self.noise, NEGLIGIBLE * (self.total or 1))
        volume = (
            2 * np.log(self.deviations).sum() + n_others * np.log(noise) + len(self.mean) * np.log(2 * np.pi)
        )
        rest = self.orthogonal_distances(rows) ** 2 / noise if n_others else 0
        return -(self.score_distances(rows) ** 2 + rest + volume) / 2
