"""Iteratively reweighted least squares on rows in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._regression import bisquare
from streamrobust._regression.design import Design
from streamrobust._regression.least_squares import solve

MOST_STEPS = 300  # each step usually takes a fifth to two thirds off the error
Weighting = Callable[[np.ndarray], np.ndarray]  # from the rows' residuals to their robust weights


@dataclass(frozen=True)
class Problem:
    design: Design
    free: np.ndarray  # the terms that are fitted; the others are zero
    rank: int  # of those
    floor: float  # a scale this small is rounding, and the fit is exact
    least_scale: float  # the floor, or more if y is coarsely rounded
    are_counts: bool  # whether a row's weight is its number of observations, or else it is one

    def where(self, rows: np.ndarray | slice) -> "Problem":
        return replace(self, design=self.design.where(rows))

    @property
    def n_observations(self) -> float:
        return float(self.design.weights.sum()) if self.are_counts else len(self.design.y)

    def m_scale(self, residuals: np.ndarray) -> float:
        """The scale with the highest breakdown point."""
        spent = self.rank / self.n_observations
        return bisquare.m_scale(residuals, self.design.weights, 0.5, spent, self.least_scale)

    def scale(self, residuals: np.ndarray) -> float:
        """The deviation of the residuals within the M-scale's cut. Gross errors inflate the M-scale."""
        within = abs(residuals) < bisquare.EFFICIENT_CUT * self.m_scale(residuals)
        weights = self.design.weights[within]
        n_within = weights.sum() if self.are_counts else len(weights)
        if n_within <= self.rank:
            return self.least_scale
        variance = np.average(residuals[within] ** 2, weights=weights) * n_within / (n_within - self.rank)
        return max(float(np.sqrt(variance)), self.least_scale)

    def gram(self, factors: np.ndarray) -> np.ndarray:
        """That of the free terms, with each row's weight times its factor."""
        return self.design.gram(factors * self.design.weights)[np.ix_(self.free, self.free)]

    def refit(self, coefficients: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Least squares with these further weights. A term that they leave open keeps its coefficient."""
        design = self.design
        pull = design.summed(factors * design.weights * design.residuals(coefficients))
        moved = coefficients.copy()
        moved[self.free] += solve(self.gram(factors), pull[self.free])
        return moved

    def least_squares(self, factors: np.ndarray) -> np.ndarray:
        """The second step removes the first one's rounding errors."""
        return self.refit(self.refit(np.zeros(self.design.n_terms), factors), factors)

    def m_estimate(
        self, coefficients: np.ndarray, residuals: np.ndarray, weighting: Weighting, tolerance: float
    ) -> tuple[np.ndarray, bool]:
        """Reweight, first by these `residuals`, until they move by under `tolerance`. Tells if they did."""
        for _ in range(MOST_STEPS):
            factors = weighting(residuals)
            coefficients = self.refit(coefficients, factors)
            earlier = residuals
            residuals = self.design.residuals(coefficients)
            weights = factors * self.design.weights
            if (residuals - earlier) ** 2 @ weights <= max(tolerance, self.floor) ** 2 * weights.sum():
                return coefficients, True
        return coefficients, False
