"""The fourth-moment operator M, the covariance of the lifted rows, applied without forming it (Lemma E.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Count, Reduction
from streamrobust._kernels.quadratic import fourth_moment_product
from streamrobust._stats.lift import Lift, as_forms, lifted_sums


class FourthMomentOperator:
    """Multiplies a block of vectors by M, in one pass."""

    def __init__(self, data: Passes, lift: Lift) -> None:
        self._data = data
        self._lift = lift
        self._product: Callable[[np.ndarray], Reduction[Products]] = partial(_Product, lift)
        if data.is_sample and lift.d:  # there is room to whiten its rows once for all products
            white, scales = np.empty((data.source.n_rows, lift.d), np.float32), np.empty(data.source.n_rows)
            data.reduce(_Whitening(lift, white, scales))
            self._data, self._product = data.over_sample(white), partial(_WhiteProduct, scales)
        self._mean: np.ndarray | None = None

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        d = self._lift.d
        forms = as_forms(vectors, d)
        if self._mean is None:  # the constant form 1 brings the lift's mean along with the first product
            forms = np.vstack([forms, np.zeros((d + 1, d + 1), np.float32)])
            forms[-1, -1] = 1
        summed = self._data.reduce(self._product(forms))
        products = lifted_sums(summed.sums.reshape(-1, d + 1, d + 1)) / max(summed.n_kept, 1)
        if self._mean is None:
            self._mean = products[-1]
        return products[: len(vectors)] - np.outer(vectors @ self._mean, self._mean)


@dataclass(frozen=True)
class Products:
    sums: np.ndarray
    n_kept: int


@dataclass(frozen=True)
class _Product(Reduction[Products]):
    name = "sketch"
    lift: Lift
    forms: np.ndarray

    def chunk(self, batch: Batch) -> Products:
        white, distances, abnormality = self.lift.rule.judge(batch.x)
        kept = np.flatnonzero(abnormality <= self.lift.rule.level)
        return Products(
            fourth_moment_product(white, kept, self.lift.scales(distances[kept]), self.forms), len(kept)
        )


@dataclass(frozen=True)
class _Whitening(Reduction[Count]):
    """Fills in `white`, and `scales`, which are zero where a row is not kept."""

    name = "whitening"
    lift: Lift
    white: np.ndarray
    scales: np.ndarray

    @np.errstate(over="ignore")  # in rows that are not kept
    def chunk(self, batch: Batch) -> Count:
        white, distances, abnormality = self.lift.rule.judge(batch.x)
        kept, part = abnormality <= self.lift.rule.level, slice(batch.first_row, batch.first_row + len(white))
        self.white[part], self.scales[part] = white[:, : self.lift.d], 0
        self.scales[part][kept] = self.lift.scales(distances[kept])
        return Count(len(white))


@dataclass(frozen=True)
class _WhiteProduct(Reduction[Products]):
    name = "sketch"
    scales: np.ndarray
    forms: np.ndarray

    def chunk(self, batch: Batch) -> Products:
        scales = self.scales[batch.first_row : batch.first_row + len(batch.x)]
        kept = np.flatnonzero(scales)
        return Products(fourth_moment_product(batch.x, kept, scales[kept], self.forms), len(kept))
