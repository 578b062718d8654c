"""The fitted rule: whether a row is kept is a function of that row alone."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._kernels.rows import discriminant_scores
from streamrobust._stats.sample import LARGEST
from streamrobust._stats.whitener import Whitener


@dataclass(frozen=True)
class QuadraticDiscriminant:
    """A quadratic score of a whitened row y, of low rank but for a multiple of ‖y‖².

    With u = axes @ y, it is constant + radial·‖y‖² + Σ_k (curvature_k·u_k² + slope_k·u_k).
    """

    axes: np.ndarray  # (k, d), orthonormal
    curvature: np.ndarray
    slope: np.ndarray
    radial: float = 0.0
    constant: float = 0.0

    def scores(self, white: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return discriminant_scores(
            white, distances, self.axes, self.curvature, self.slope, self.radial, self.constant
        )

    def rescaled(self, usual: float, cut: float) -> "QuadraticDiscriminant":
        """The same discriminant, with the score `usual` moved to 0 and `cut` to 1."""
        span = float(cut - usual)
        return replace(
            self,
            curvature=self.curvature / span,
            slope=self.slope / span,
            radial=self.radial / span,
            constant=float(self.constant - usual) / span,
        )


@dataclass(frozen=True)
class KeptGroup:
    """A group that stands apart and is kept. Its rows may have a wider radius than the others."""

    discriminant: QuadraticDiscriminant
    radius2: float


@dataclass(frozen=True)
class Rule:
    """A row's *abnormality* is the largest of its squared distance over `radius2` and its discriminants.

    The row is kept if that is at most `level`, which is 1 unless `max_contamination` forces it higher.
    """

    whitener: Whitener
    radius2: float
    discriminants: tuple[QuadraticDiscriminant, ...] = ()  # of the dropped groups
    level: float = 1.0
    kept_groups: tuple[KeptGroup, ...] = ()

    @property
    def n_groups(self) -> int:
        return len(self.discriminants) + len(self.kept_groups)

    def judge(
        self, rows: np.ndarray, n_gaps: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `Whitener.whiten` gives, and the rows' abnormality (NaN if incomplete)."""
        white, distances = self.whitener.whiten(rows, n_gaps)
        abnormality = distances / self.radius2
        for group in self.kept_groups:
            if group.radius2 > self.radius2:
                members = group.discriminant.scores(white, distances) > 1
                np.minimum(abnormality, distances / group.radius2, out=abnormality, where=members)
        for discriminant in self.discriminants:
            np.fmax(abnormality, discriminant.scores(white, distances), out=abnormality)
        return white, distances, abnormality

    def abnormality(self, rows: np.ndarray) -> np.ndarray:
        return self.judge(rows)[2]

    def groups_of(self, rows: np.ndarray, white: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The number of the first group whose cut each row passes, or −1. The dropped groups come first."""
        groups = np.full(len(white), -1)
        for number, one in enumerate([*self.discriminants, *(g.discriminant for g in self.kept_groups)]):
            groups[(groups < 0) & (one.scores(white, distances) > 1)] = number
        if (huge := np.isinf(distances)).any() and float(abs(rows[huge]).max()) > LARGEST:
            cut = np.clip(rows[huge], -LARGEST, LARGEST)  # as in the sample
            groups[huge] = self.groups_of(cut, *self.whitener.whiten(cut))
        return groups
