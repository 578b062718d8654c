"""The approximate score oracle (Algorithm 4).

The paper applies a Taylor polynomial of M to a random sketch, anew for every step of the filter. Here the
block Krylov basis of the sketch is built once a round. It spans every polynomial of M of that degree applied
to the sketch, so the rows are projected on it, and the exponential is taken exactly in that small space.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamrobust._core.moments import weighted_moments
from streamrobust._core.principal import symmetric_eigen

SKETCH_WIDTH = 4  # finds the large eigenvalues; 10% on every score, as in Lemma E.7, would take thousands
EXHAUSTED = 1e-4  # a new direction this much shorter than its source is float32 rounding, not signal

Operator = Callable[[np.ndarray], np.ndarray]  # maps a (k, D) block of vectors to their products


@dataclass(frozen=True)
class Spectrum:
    """M within a Krylov basis: its Ritz values in falling order, and their (k, D) unit vectors."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, basis: np.ndarray, projected: np.ndarray) -> "Spectrum":
        """From orthonormal rows, and the lower triangle of M in their coordinates."""
        values, coordinates = symmetric_eigen(projected)
        return cls(values[::-1], coordinates.T[::-1] @ basis)


@dataclass(frozen=True)
class WeightedProjections:
    """The rows' projections on the basis, under the weights w. They hold until the filter next drops rows."""

    centred: np.ndarray
    covariance: np.ndarray  # M(w)
    top_eigenvalue: float

    @classmethod
    def of(cls, projections: np.ndarray, weights: np.ndarray) -> "WeightedProjections":
        mean, covariance = weighted_moments(projections, weights)
        top_eigenvalue = float(symmetric_eigen(covariance, vectors=False)[0][-1])
        return cls(projections - mean, covariance, top_eigenvalue)


@dataclass(frozen=True)
class Scores:
    """The oracle's answer. Most steps of the filter ask only for the mean, which needs no row."""

    rows: WeightedProjections
    root: np.ndarray  # R, of the density matrix U = RᵀR

    @cached_property
    def tau(self) -> np.ndarray:
        """Each row's quantum-entropy score, τ_i = z_iᵀ U z_i."""
        along = self.root @ self.rows.centred.T
        return np.einsum("ij,ij->j", along, along)

    @property
    def mean(self) -> float:
        """Their weighted mean ⟨M(w), U⟩, which is q + 1."""
        return float(np.vdot(self.root @ self.rows.covariance, self.root))


def random_sketch(dimension: int, rng: np.random.Generator, width: int = SKETCH_WIDTH) -> np.ndarray:
    """The Johnson–Lindenstrauss matrix J."""
    return rng.standard_normal((width, dimension)) / np.sqrt(width)


def polynomial_basis(operator: Operator, sketch: np.ndarray, n_products: int) -> Spectrum:
    """Diagonalize M on the span of p(M) @ sketch, over all polynomials p of degree below `n_products`."""
    capacity = min(n_products * len(sketch), sketch.shape[1])
    basis = np.empty((capacity, sketch.shape[1]))
    projected = np.zeros((capacity, capacity))
    size = 0
    block = sketch
    for _ in range(n_products):
        block = _new_directions(block, basis[:size])[: capacity - size]
        if not len(block):
            break
        new = slice(size, size + len(block))
        basis[new] = block
        size = new.stop
        block = operator(block)
        projected[new, :size] = block @ basis[:size].T
    return Spectrum.of(basis[:size], projected[:size, :size])


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span what `block` adds to `basis`."""
    known = np.concatenate([basis, block])
    size = len(basis)
    for vector in block:
        length = math.sqrt(vector @ vector)
        for _ in range(2):  # once leaves the rounding error of a large cancellation
            vector = vector - (known[:size] @ vector) @ known[:size]
        left = math.sqrt(vector @ vector)
        if left > EXHAUSTED * max(length, 1):
            known[size] = vector / left
            size += 1
    return known[len(basis) : size]


def approximate_scores(rows: WeightedProjections, exponent: np.ndarray) -> Scores:
    """The scores under U = exp(exponent) / tr exp(exponent), where `exponent` is α Σ_{k<t} M(w_k)."""
    values, vectors = symmetric_eigen(exponent)
    roots = np.exp((values - values[-1]) / 2)
    return Scores(rows, (vectors * (roots / math.sqrt(roots @ roots))).T)
