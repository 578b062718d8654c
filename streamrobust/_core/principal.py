"""Principal axes, of rows and of a covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from streamrobust._kernels.whitening import whiten

NEGLIGIBLE = 1e-12  # of the largest variance; a smaller one is rounding error
PANEL = 64  # columns that LAPACK works on at once; a smaller matrix is quickest to decompose whole


def principal_axes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' sums of squares along their principal axes, largest first, and those axes as rows.

    They come from the smaller of the two Gram matrices. Axes that no row has a part in are left out.
    """
    is_tall = len(offsets) > offsets.shape[1]
    sums, vectors = eigenpairs(offsets.T @ offsets if is_tall else offsets @ offsets.T)
    rank = np.count_nonzero(sums > NEGLIGIBLE * sums[0])
    sums = sums[:rank]
    axes = vectors[:rank]
    if not is_tall:
        axes = (axes / np.sqrt(sums)[:, None]) @ offsets
    return sums, axes


def leading_axes(offsets: np.ndarray, how_many: Callable[[np.ndarray], int]) -> np.ndarray:
    """The first of the `principal_axes`, as many as a function of the sums says. A few cost half of all."""
    size = min(offsets.shape)
    if size < PANEL:
        sums, axes = principal_axes(offsets)
        return axes[: how_many(sums)]
    is_tall = len(offsets) > offsets.shape[1]
    gram = offsets.T @ offsets if is_tall else offsets @ offsets.T
    scale = gram.diagonal().max() or 1.0  # bisection squares the entries
    gram /= scale
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(gram.T, 1, lwork=PANEL * size, overwrite_a=1)
    sums = scale * scipy.linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1]
    count = how_many(sums[sums > NEGLIGIBLE * sums[0]])
    if not count:
        return np.empty((0, offsets.shape[1]))
    ranks = size - count, size - 1
    _, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside, select="i", select_range=ranks)
    # Back from the coordinates in which the matrix is tridiagonal.
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], factors, vectors[1:], PANEL * size)[0]
    axes = vectors.T[::-1].copy()
    return axes if is_tall else (axes / np.sqrt(sums[:count])[:, None]) @ offsets


def eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, largest first, and the eigenvectors as rows. The symmetric matrix is overwritten."""
    values, vectors = symmetric_eigen(matrix.T, overwrite=True)
    return np.maximum(values[::-1], 0), vectors.T[::-1].copy()


def symmetric_eigen(
    matrix: np.ndarray, vectors: bool = True, overwrite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """As `numpy.linalg.eigh`, whose checks take longer than a small matrix does."""
    solve = lapack.ssyevd if matrix.dtype == np.float32 else lapack.dsyevd
    values, columns, failed = solve(matrix, vectors, lower=True, overwrite_a=overwrite)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, columns


@dataclass(frozen=True)
class Components:
    """The leading principal components of a covariance, as a model of probabilistic PCA."""

    mean: np.ndarray
    axes: np.ndarray  # as rows, each with its largest entry positive
    variances: np.ndarray  # along the axes
    noise: float  # the mean variance along the other axes that the rows span
    total: float  # the sum of the variances along all axes
    n_rows: float

    @classmethod
    def of(
        cls, mean: np.ndarray, covariance: np.ndarray, n_kept: float, n_rows: int, wanted: float | None
    ) -> "Components":
        """`wanted` is a number of components, a share of the variance, or None for all that rows can span."""
        values, axes = eigenpairs(covariance.copy())
        most = min(n_rows, len(mean))
        if wanted is not None and wanted < 1:
            wanted = int(np.searchsorted(np.cumsum(values), wanted * values.sum(), "right")) + 1
        count = min(int(wanted or most), most)
        axes = axes[:count]
        largest_entries = axes[np.arange(count), abs(axes).argmax(1)]
        others = values[count : min(round(n_kept), most)]
        return cls(
            mean=mean,
            axes=axes * np.sign(largest_entries)[:, None],
            variances=values[:count],
            noise=float(others.sum() / max(len(others), 1)),
            total=float(values.sum()),
            n_rows=n_kept,
        )

    @cached_property
    def deviations(self) -> np.ndarray:
        """The standard deviations along the axes, with a floor for axes that the rows do not span."""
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
        """The covariance of probabilistic PCA: `noise` stands for the variance along every other axis."""
        signal = np.maximum(self.variances - self.noise, 0)
        return (self.axes.T * signal) @ self.axes + self.noise * np.eye(len(self.mean))

    @np.errstate(over="ignore")
    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        d = len(self.mean)
        n_others = d - len(self.axes)
        noise = max(self.noise, NEGLIGIBLE * (self.total or 1))
        volume = 2 * np.log(self.deviations).sum() + n_others * np.log(noise) + d * np.log(2 * np.pi)
        rest = self.orthogonal_distances(rows) ** 2 / noise if n_others else 0
        return -(self.score_distances(rows) ** 2 + rest + volume) / 2
