"""The fitted rule: whether a row is kept is a function of that row alone."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._kernels.rows import probe_scores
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
        return probe_scores(
            white, distances, self.axes, self.curvature, self.slope, self.radial, self.constant
        )

    def rescaled(self, usual: float, cut: float) -> "QuadraticDiscriminant":
        """The same probe, with the score `usual` moved to 0 and `cut` to 1."""
        span = float(cut - usual)
        return replace(
            self,
            curvature=self.curvature / span,
            slope=self.slope / span,
            radial=self.radial / span,
            constant=float(self.constant - usual) / span,
        )


@dataclass(frozen=True)
class Rule:
    """A row's *abnormality* is the largest of its squared distance over `radius2` and its probes' scores.

    The row is kept if that is at most `level`, which is 1 unless `max_contamination` forces it higher.
    """

    frame: Whitener
    radius2: float
    probes: tuple[QuadraticDiscriminant, ...] = ()
    level: float = 1.0

    def judge(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whitened rows, their squared distances, and their abnormality (NaN if incomplete)."""
        white, distances = self.frame.whiten(rows)
        abnormality = distances / self.radius2
        for probe in self.probes:
            np.fmax(abnormality, probe.scores(white, distances), out=abnormality)
        return white, distances, abnormality

    def abnormality(self, rows: np.ndarray) -> np.ndarray:
        return self.judge(rows)[2]

    def with_probe(self, probe: QuadraticDiscriminant) -> "Rule":
        return replace(self, probes=(*self.probes, probe))
