"""Whitened coordinates for a given centre and covariance."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.whitening import Terms, swept

RIDGE = 1e-13  # lets a singular correlation matrix be factored; just above its rounding error
DEPENDENT = 1e-11  # a column with less of its variance unexplained depends on the columns before it
OFF_SUBSPACE = 1e-5  # the unit, in a column's deviations, for departures from such a dependence
CONSTANT_SCALE = 1e-6  # stands in for a constant column's deviation, relative to its value


@dataclass(frozen=True)
class Whitener:
    """y = (x − centre) @ whitening, and x − centre = y @ root.

    The first `rank` coordinates of y have unit variance. Any others measure how far a row lies off the
    data's subspace, in a unit so small that such a row is far away.
    """

    centre: np.ndarray
    whitening: np.ndarray
    root: np.ndarray
    rank: int

    @classmethod
    def of(cls, centre: np.ndarray, covariance: np.ndarray) -> "Whitener":
        """The columns' units do not matter: each pivot is set against its own column's variance."""
        d = len(centre)
        lower, failed = scipy.linalg.lapack.dpotrf(covariance.T, lower=True)
        if not failed and (lower.diagonal() ** 2 > DEPENDENT * covariance.diagonal()).all():
            inverse, _ = scipy.linalg.lapack.dtrtri(lower, lower=True)
            return cls(centre=np.array(centre), whitening=inverse.T, root=lower.T, rank=d)

        # Some columns depend on others. The free ones are put first, and factored alone.
        variances = np.maximum(covariance.diagonal(), 0)
        scales = np.where(variances > 0, np.sqrt(variances), CONSTANT_SCALE * np.maximum(abs(centre), 1))
        correlation = covariance / scales
        correlation /= scales[:, None]
        free = np.diag(_factor(correlation)) ** 2 > DEPENDENT
        rank = int(free.sum())
        order = np.argsort(~free, kind="stable")
        ordered = correlation[np.ix_(order, order)]
        upper = OFF_SUBSPACE * np.eye(d)
        if rank:
            upper[:rank, :rank] = _factor(ordered[:rank, :rank], ridge=0.0)
            upper[:rank, rank:] = scipy.linalg.solve_triangular(
                upper[:rank, :rank], ordered[:rank, rank:], trans="T"
            )
        back = np.argsort(order)
        whitening = scipy.linalg.solve_triangular(upper, np.eye(d))[back] / scales[:, None]
        root = upper[:, back] * scales
        return cls(centre=np.array(centre), whitening=np.ascontiguousarray(whitening), root=root, rank=rank)

    def whiten(self, rows: np.ndarray, n_gaps: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The whitened rows, and their squared distances from the centre."""
        white, distances, _ = self.swept(rows, n_gaps, keep=True)
        return white, distances

    def distances(self, rows: np.ndarray, n_gaps: np.ndarray | None = None) -> np.ndarray:
        """The rows' squared Mahalanobis distances from the centre."""
        _, distances, _ = self.swept(rows, n_gaps, keep=False)
        return distances

    def swept(
        self, rows: np.ndarray, n_gaps: np.ndarray | None, keep: bool, terms: Terms | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whitened rows (only under `keep`), their squared distances, and the sums of the terms.

        A row with conditional means in `n_gaps` cells gets the distance that is as rare among complete rows,
        since √χ²(k) − √k has nearly the same law for every k.
        """
        white, distances, sums = swept(as_floats(rows), self.centre, self.whitening, keep, terms)
        if n_gaps is not None:
            shortfall = np.sqrt(self.rank) - np.sqrt(np.maximum(self.rank - n_gaps, 0))
            distances = np.where(n_gaps > 0, (np.sqrt(distances) + shortfall) ** 2, distances)
        return white, distances, sums

    def from_white(self, other: "Whitener") -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the shift that turn the other whitener's coordinates into this one's."""
        return other.root @ self.whitening, (other.centre - self.centre) @ self.whitening

    def unwhiten(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A mean and covariance of y, as those of x."""
        result = self.root.T @ covariance @ self.root
        return self.centre + mean @ self.root, (result + result.T) / 2

    def inverse_root(self) -> np.ndarray:
        """The symmetric Σ^(−1/2), a pseudo-inverse when rank is lost."""
        half = self.whitening
        if self.rank < len(self.centre):
            basis, triangle = self._subspace()
            half = scipy.linalg.solve_triangular(triangle, basis.T).T
        # Rotating an exact whitening keeps it exact, which an eigendecomposition of Σ would not.
        left, _, right = np.linalg.svd(half, full_matrices=False)
        return half @ (left @ right).T

    def log_determinant(self) -> float:
        """The log determinant of the covariance, within its subspace."""
        triangle = self.root if self.rank == len(self.centre) else self._subspace()[1]
        return 2 * float(np.log(abs(np.diag(triangle))).sum())

    def _subspace(self) -> tuple[np.ndarray, np.ndarray]:
        """Q and R with Σ = (QR)(QR)ᵀ. Sorting and pivoting keep columns of tiny units from being lost."""
        factor = self.root[: self.rank].T
        order = np.argsort(-abs(factor).sum(1))
        basis, triangle, _ = scipy.linalg.qr(factor[order], mode="economic", pivoting=True)
        return basis[np.argsort(order)], triangle


def _factor(correlation: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """The upper Cholesky factor, with the smallest ridge from `ridge` up that allows one."""
    while True:
        try:
            return scipy.linalg.cholesky(correlation + ridge * np.eye(len(correlation)))
        except np.linalg.LinAlgError:
            ridge = max(10 * ridge, RIDGE)
