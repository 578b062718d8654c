"""One pass at given coefficients: the sums for Newton's step, and for the sandwich of standard errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamrobust._engine.reduction import Block, Reduction
from streamrobust._regression import bisquare
from streamrobust._regression.design import Design, Units
from streamrobust._regression.least_squares import RIDGE, unit_gram
from streamrobust._regression.weights import Weights

LEAST_BENDING = 0.2  # of the loss along any direction, over the weights; it is 0.83 under Gaussian noise


@dataclass(frozen=True)
class Sums:
    pull: np.ndarray  # Σ ψ·x
    gram: np.ndarray  # Σ weight·x·xᵀ
    bending: np.ndarray  # Σ ψ′·x·xᵀ
    meat: np.ndarray  # Σ ψ²·x·xᵀ
    n_outliers: int


@dataclass(frozen=True)
class Summing(Reduction[Sums]):
    name = "regression"
    units: Units
    weights: Weights
    coefficients: np.ndarray
    inverse_gram: np.ndarray  # an earlier one, which gives the leverages
    are_counts: bool

    def chunk(self, block: Block) -> Sums:
        complete = block.complete()
        return self.of(self.units.design(block.x if complete.all() else block.x[complete]))

    def of(self, design: Design) -> Sums:
        residuals = design.residuals(self.coefficients)
        weights = self.weights.of(design)
        factors = weights(residuals)
        psi = factors * residuals
        each = 1.0 if self.are_counts else design.weights  # the weight of one observation
        # A row's residual lacks its leverage's share of the noise, and all of it in a level of one row.
        leverages = np.clip(each * factors * design.quadratic(self.inverse_gram), 0, 1)
        variances = psi * psi + leverages * (weights.trust * self.weights.scale) ** 2
        return Sums(
            pull=design.summed(design.weights * psi),
            gram=design.gram(design.weights * factors),
            bending=design.gram(
                design.weights * weights.trust * bisquare.bending(weights.closeness(residuals))
            ),
            meat=design.gram(design.weights * each * variances),
            n_outliers=int(np.count_nonzero((abs(residuals) > self.weights.cut) & (design.weights > 0))),
        )


@dataclass(frozen=True)
class Sandwich:
    """All its results are for the free terms."""

    sums: Sums
    free: np.ndarray

    def _of_free(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[np.ix_(self.free, self.free)]

    @cached_property
    def _whitening(self) -> np.ndarray:
        unit, lengths = unit_gram(self._of_free(self.sums.gram), 0.0)
        values, vectors = np.linalg.eigh(unit)
        return vectors / np.sqrt(np.maximum(values, RIDGE)) / lengths[:, None]

    @cached_property
    def _bread(self) -> np.ndarray:
        """The inverse of the loss's second derivative."""
        white = self._whitening
        values, vectors = np.linalg.eigh(white.T @ self._of_free(self.sums.bending) @ white)
        axes = white @ vectors
        return axes / np.maximum(values, LEAST_BENDING) @ axes.T

    @cached_property
    def step(self) -> np.ndarray:
        return self._bread @ self.sums.pull[self.free]

    def distance(self, scale: float) -> float:
        """The length of the step, in standard errors for each term."""
        squares = self.step @ self._of_free(self.sums.gram) @ self.step
        return float(np.sqrt(abs(squares) / max(len(self.free), 1)) / scale)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self._bread @ self._of_free(self.sums.meat) @ self._bread
