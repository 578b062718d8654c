"""The fourth-moment operator M, the lifted rows' covariance, applied without forming it (Lemma E.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._kernels.quadratic import fourth_moment_product
from streamrobust._stats.lift import Lift, as_forms, extended_whitening, lifted_sums, stacked


class FourthMomentOperator:
    """Multiplies a block of vectors by M, in one pass.

    Building it takes a pass too. That whitens the kept rows exactly, as a rule from a sample cannot: its
    errors would spread M's eigenvalues, and hide the faint ones. `blur` is the rule's.
    """

    def __init__(self, data: Passes, lift: Lift, blur: np.ndarray) -> None:
        self._data, self._d = data, lift.d
        self._product: Callable[[np.ndarray], Reduction[Products]] = partial(_Product, lift)
        if data.is_sample:  # there is room to whiten its rows once for all products
            white, scales = np.empty((data.source.n_rows, lift.d), np.float32), np.empty(data.source.n_rows)
            summed = data.reduce(_Whitening(lift, (white, scales)))
            self._data, self._product = data.over_sample(white), partial(_WhiteProduct, scales)
        else:
            summed = data.reduce(_Whitening(lift, None))
        self.n_kept, second = summed.n_kept, summed.sums / max(summed.n_kept, 1)
        mean, blur = second[-1, :-1], blur[:, : lift.d]
        self._change = extended_whitening(mean, second[:-1, :-1] - np.outer(mean, mean) + blur.T @ blur)
        self._mean = lifted_sums(self._change.T @ second[None] @ self._change)[0]

    def forms(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors' quadratic forms, in the rule's coordinates."""
        return self._change @ as_forms(vectors, self._d) @ self._change.T

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        forms = self.forms(vectors)
        sums = self._data.reduce(self._product(stacked(forms))).sums
        means = sums.reshape(forms.shape) / max(self.n_kept, 1)
        return lifted_sums(self._change.T @ means @ self._change) - np.outer(vectors @ self._mean, self._mean)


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
        kept = np.flatnonzero(abnormality <= 1)
        return Products(
            fourth_moment_product(white, kept, self.lift.scales(distances[kept]), self.forms), len(kept)
        )


@dataclass(frozen=True)
class _Whitening(Reduction[Products]):
    """Sums ỹỹᵀ. It can also fill in all the whitened rows, and their scales: zero where a row is not kept."""

    name = "whitening"
    lift: Lift
    out: tuple[np.ndarray, np.ndarray] | None

    @np.errstate(over="ignore")  # in rows that are not kept
    def chunk(self, batch: Batch) -> Products:
        white, distances, abnormality = self.lift.rule.judge(batch.x)
        white, kept = white[:, : self.lift.d].astype(np.float32), abnormality <= 1
        scales = np.where(kept, self.lift.scales(distances), 0)
        if self.out is not None:
            part = slice(batch.first_row, batch.first_row + len(white))
            self.out[0][part], self.out[1][part] = white, scales
        short = white.compress(kept, 0)
        short *= scales[kept, None].astype(np.float32)
        sums = np.full((self.lift.d + 1,) * 2, float(len(short)))
        sums[:-1, :-1] = short.T @ short
        sums[-1, :-1] = sums[:-1, -1] = np.ones(len(short), np.float32) @ short
        return Products(sums, len(short))


@dataclass(frozen=True)
class _WhiteProduct(Reduction[Products]):
    name = "sketch"
    scales: np.ndarray
    forms: np.ndarray

    def chunk(self, batch: Batch) -> Products:
        scales = self.scales[batch.first_row : batch.first_row + len(batch.x)]
        kept = np.flatnonzero(scales)
        return Products(fourth_moment_product(batch.x, kept, scales[kept], self.forms), len(kept))
