"""The weights of the final fit: the bisquare's, with care for the rows that the joint fit dropped.

Such a row comes back with the weight that the pilot line gives it, and keeps that weight, so that bad rows
cannot draw the line towards them step by step. And as in Mallows' estimator, it gets no more leverage than a
kept row has. Otherwise the few wild rows that lie near the line by chance would seem to fix it precisely.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._regression import bisquare
from streamrobust._regression.design import Design
from streamrobust._regression.joint import Joint
from streamrobust._regression.least_squares import inverse


@dataclass(frozen=True)
class Leverage:
    """How far out a row's continuous columns lie, where the furthest of the kept rows has 1."""

    terms: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, kept: Design, continuous: np.ndarray) -> "Leverage":
        terms = np.append(0, continuous)
        x = kept.dense[:, terms]
        unscaled = cls(terms, inverse(x.T @ x))
        return cls(terms, unscaled.matrix / unscaled(kept).max())

    def __call__(self, design: Design) -> np.ndarray:
        x = design.dense[:, self.terms]
        return np.einsum("ij,ij->i", x @ self.matrix, x)


@dataclass(frozen=True)
class RowWeights:
    """For the rows of one design."""

    cut: float
    dropped: np.ndarray  # the numbers of the rows that the joint fit dropped,
    pilot_residuals: np.ndarray  # and their residuals under the pilot line
    trust: np.ndarray  # Mallows' weight of each row

    def closeness(self, residuals: np.ndarray) -> np.ndarray:
        residuals = residuals.copy()
        residuals[self.dropped] = self.pilot_residuals
        return bisquare.closeness(residuals, self.cut)

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        return self.trust * self.closeness(residuals) ** 2


@dataclass(frozen=True)
class Weights:
    joint: Joint
    leverage: Leverage
    pilot: np.ndarray
    scale: float

    @property
    def cut(self) -> float:
        return bisquare.EFFICIENT_CUT * self.scale

    def of(self, design: Design) -> RowWeights:
        dropped = np.flatnonzero(~self.joint.keeps(design))
        rows = design.where(dropped)
        trust = np.ones(len(design.y))
        trust[dropped] = 1 / np.maximum(self.leverage(rows), 1)
        return RowWeights(self.cut, dropped, rows.residuals(self.pilot), trust)
