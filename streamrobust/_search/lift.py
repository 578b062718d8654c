"""The lift of the rows, whose covariance is the fourth-moment operator M.

A whitened row is lifted to φ(y) = (y, (yyᵀ − I)/√2), whose covariance under the Gaussian is the identity. A
vector in that space is stored as (b, the diagonal of A, √2 × the upper triangle of A). That is
D = d(d + 3)/2 entries, with no antisymmetric part for rounding to drift into.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from streamrobust._core.rule import Placed, Rule
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.quadratic import quadratic_forms
from streamrobust._kernels.rows import shortened
from streamrobust._search.scores import Operator, Spectrum, polynomial_basis, random_sketch

ROOT2 = np.sqrt(2)
CLIPPED = 0.01  # rows are shortened to the length that this share of Gaussian rows exceeds


def lifted_dimension(d: int) -> int:
    return d * (d + 3) // 2


def radial_vector(d: int) -> np.ndarray:
    """The unit vector along which the lift measures ‖y‖²."""
    vector = np.zeros(lifted_dimension(d))
    vector[d : 2 * d] = 1 / np.sqrt(max(d, 1))
    return vector


def nonradial_spectrum(
    operator: Operator, d: int, width: int, n_products: int, rng: np.random.Generator
) -> Spectrum:
    """M's spectrum from a random sketch. ‖y‖² is projected out, as honest heavy tails are large there."""
    radial = radial_vector(d)
    if width * n_products >= len(radial) - 1:  # the basis would span all directions, as one product can
        basis = _nonradial_basis(d)
        return Spectrum.of(basis, operator(basis) @ basis.T)

    def across(vectors: np.ndarray) -> np.ndarray:
        return vectors - (vectors @ radial)[:, None] * radial

    start = across(random_sketch(len(radial), rng, width))
    return polynomial_basis(lambda vectors: across(operator(vectors)), start, n_products)


@lru_cache(2)
def _nonradial_basis(d: int) -> np.ndarray:
    return np.linalg.svd(radial_vector(d)[None])[2][1:]


@lru_cache(2)
def _places(d: int) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a vector, its place in a flat form; and for each place, its entry."""
    diagonal = np.arange(d)
    upper = np.triu_indices(d, 1)
    rows = np.concatenate([diagonal, diagonal, upper[0]])
    columns = np.concatenate([np.full(d, d), diagonal, upper[1]])
    entries = np.zeros((d + 1, d + 1), int)
    entries[rows, columns] = entries[columns, rows] = np.arange(len(rows))
    return rows * (d + 1) + columns, entries


def as_forms(vectors: np.ndarray, d: int) -> np.ndarray:
    """For each vector v, the matrix Q with ỹᵀQỹ = v·φ(y)."""
    scaled = vectors / 2
    scaled[:, d : 2 * d] *= ROOT2
    forms = scaled.take(_places(d)[1], 1)
    forms[:, d, d] = -scaled[:, d : 2 * d].sum(1)
    return forms


def lifted_sums(sums: np.ndarray) -> np.ndarray:
    """Turn each Σ s_i ỹ_i ỹ_iᵀ in a (k, d + 1, d + 1) array into Σ s_i φ(y_i)."""
    d = sums.shape[1] - 1
    lifted = sums.reshape(len(sums), -1).take(_places(d)[0], 1)
    lifted[:, d : 2 * d] = (lifted[:, d : 2 * d] - sums[:, d, d, None]) / ROOT2
    return lifted


def extended_whitening(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The matrix T for which ỹ @ T is ỹ, whitened again by this mean and covariance of y."""
    whitener = Whitener.of(mean, covariance)
    change = np.eye(len(mean) + 1)
    change[:-1, :-1] = whitener.whitening * (np.arange(len(mean)) < whitener.rank)
    change[-1, :-1] = -mean @ change[:-1, :-1]
    return change


@dataclass(frozen=True)
class Lift:
    """The lift of the rows that a rule keeps."""

    rule: Rule

    @property
    def d(self) -> int:
        return self.rule.whitener.rank

    def scales(self, distances: np.ndarray) -> np.ndarray:
        """The factors that shorten the longest rows, so that no honest tail fills the spectrum."""
        return 1 / np.sqrt(np.maximum(distances / chdtri(max(self.d, 1), CLIPPED), 1))

    def extended(self, placed: Placed) -> np.ndarray:
        """The shortened ỹ of the kept rows, and zeros for the others."""
        return shortened(placed.white, self.scales(placed.distances) * (placed.abnormality <= 1), self.d)

    def project(
        self, placed: Placed, forms: np.ndarray, most: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the first kept rows, and v·φ(y) for each of them and each vector behind `forms`."""
        kept = np.flatnonzero(placed.abnormality <= 1)[:most]
        return kept, quadratic_forms(self.extended(placed), kept, forms)
