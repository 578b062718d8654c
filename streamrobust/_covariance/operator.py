"""The fourth-moment operator M, the covariance of the lifted rows, applied without forming it (Lemma E.6).

A whitened row is lifted to φ(y) = (y, (yyᵀ − I)/√2), whose covariance under the Gaussian is the identity. A
vector in that space is stored as (b, the diagonal of A, √2 × the upper triangle of A). It has
D = d(d + 3)/2 entries, and no antisymmetric part for rounding to drift into.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._covariance.rule import Rule
from streamrobust._engine.passes import Passes
from streamrobust._kernels.quadratic import fourth_moment_product, quadratic_forms

ROOT2 = np.sqrt(2)


def lifted_dimension(d: int) -> int:
    return d * (d + 3) // 2


def radial_vector(d: int) -> np.ndarray:
    """The unit vector along which the lift measures ‖y‖²."""
    vector = np.zeros(lifted_dimension(d))
    vector[d : 2 * d] = 1 / np.sqrt(max(d, 1))
    return vector


def as_forms(vectors: np.ndarray, d: int) -> np.ndarray:
    """For each vector v, the matrix Q with ỹᵀQỹ = v·φ(y), stacked for the kernels."""
    forms = np.zeros((len(vectors), d + 1, d + 1), np.float32)
    diagonal, (rows, columns) = np.arange(d), np.triu_indices(d, 1)
    forms[:, :d, d] = forms[:, d, :d] = vectors[:, :d] / 2
    forms[:, diagonal, diagonal] = vectors[:, d : 2 * d] / ROOT2
    forms[:, rows, columns] = forms[:, columns, rows] = vectors[:, 2 * d :] / 2
    forms[:, d, d] = -vectors[:, d : 2 * d].sum(1) / ROOT2
    return forms.reshape(-1, d + 1)


def lifted_sums(sums: np.ndarray) -> np.ndarray:
    """Turn each Σ s_i ỹ_i ỹ_iᵀ in a (k, d + 1, d + 1) array into Σ s_i φ(y_i)."""
    d = sums.shape[1] - 1
    diagonal, (rows, columns) = np.arange(d), np.triu_indices(d, 1)
    squares = (sums[:, diagonal, diagonal] - sums[:, d, d, None]) / ROOT2
    return np.hstack([sums[:, :d, d], squares, sums[:, rows, columns]])


@dataclass(frozen=True)
class Lift:
    """The lift of the rows that a rule keeps. Rows are first shortened to a squared length of `clip2`."""

    rule: Rule
    clip2: float = np.inf

    @property
    def d(self) -> int:
        return self.rule.frame.rank

    def scales(self, distances: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(np.maximum(distances / self.clip2, 1))

    def project(
        self, white: np.ndarray, distances: np.ndarray, kept: np.ndarray, forms: np.ndarray
    ) -> np.ndarray:
        """v·φ(y) for each of the rows `kept` and each vector behind `forms`."""
        return quadratic_forms(white, kept, self.scales(distances[kept]), forms)


class FourthMomentOperator:
    """Multiplies a block of vectors by M, in one pass."""

    def __init__(self, data: Passes, lift: Lift) -> None:
        self._data = data
        self._lift = lift
        self._leaf: Callable[..., tuple[np.ndarray, int]] = partial(_product_leaf, lift)
        if data.is_sample and lift.d:  # there is room to whiten its rows once for all products
            white, scales = np.empty((data.source.n_rows, lift.d), np.float32), np.empty(data.source.n_rows)
            data.reduce(partial(_whiten_leaf, lift, white, scales), "whitening")
            self._data, self._leaf = data.over_sample(white), partial(_white_product_leaf, scales)
        self._mean: np.ndarray | None = None

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        d = self._lift.d
        forms = as_forms(vectors, d)
        if self._mean is None:  # the constant form 1 brings the lift's mean along with the first product
            forms = np.vstack([forms, np.zeros((d + 1, d + 1), np.float32)])
            forms[-1, -1] = 1
        sums, n_kept = self._data.reduce(partial(self._leaf, forms), "sketching")
        products = lifted_sums(sums.reshape(-1, d + 1, d + 1)) / max(n_kept, 1)
        if self._mean is None:
            self._mean = products[-1]
        return products[: len(vectors)] - np.outer(vectors @ self._mean, self._mean)


def _product_leaf(lift: Lift, forms: np.ndarray, rows: np.ndarray, first_row: int) -> tuple[np.ndarray, int]:
    white, distances, abnormality = lift.rule.judge(rows)
    kept = np.flatnonzero(abnormality <= lift.rule.level)
    return fourth_moment_product(white, kept, lift.scales(distances[kept]), forms), len(kept)


@np.errstate(over="ignore")  # in rows that are not kept
def _whiten_leaf(
    lift: Lift, whitened: np.ndarray, scales: np.ndarray, rows: np.ndarray, first_row: int
) -> int:
    """Fill in the leaf's part of `whitened` and of `scales`, which are zero where a row is not kept."""
    white, distances, abnormality = lift.rule.judge(rows)
    kept, part = abnormality <= lift.rule.level, slice(first_row, first_row + len(rows))
    whitened[part], scales[part] = white[:, : lift.d], 0
    scales[part][kept] = lift.scales(distances[kept])
    return len(rows)


def _white_product_leaf(
    scales: np.ndarray, forms: np.ndarray, white: np.ndarray, first_row: int
) -> tuple[np.ndarray, int]:
    kept = np.flatnonzero(scales[first_row : first_row + len(white)])
    return fourth_moment_product(white, kept, scales[first_row + kept], forms), len(kept)
