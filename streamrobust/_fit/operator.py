"""The fourth-moment operator M, the lifted rows' covariance, applied without forming it (Lemma E.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._kernels.quadratic import fourth_moment_product
from streamrobust._search.lift import Lift, as_forms, extended_whitening, lifted_sums


class FourthMomentOperator:
    """Multiplies a block of vectors by M, in one pass.

    Building it takes a pass too. That whitens the kept rows exactly, as a rule from a sample cannot: its
    errors would spread M's eigenvalues, and hide the faint ones. `dither` is the rule's.
    """

    def __init__(self, data: Passes, lift: Lift, dither: np.ndarray) -> None:
        self._data = data
        self._d = lift.d
        self._product: Callable[[np.ndarray], Reduction[Products]] = partial(_Product, lift)
        self.abnormality: np.ndarray | None = None  # of each of a sample's rows
        if data.is_sample:  # there is room to whiten its rows once for all products
            extended = np.empty((data.source.n_rows, lift.d + 1), np.float32)
            self.abnormality = np.empty(len(extended))
            summed = data.reduce(_Whitening(lift, (extended, self.abnormality)))
            self._data = data.over_sample(extended)
            self._product = _WhiteProduct
        else:
            summed = data.reduce(_Whitening(lift, None))
        self.n_kept = summed.n_kept
        second = summed.sums / max(summed.n_kept, 1)
        mean = second[-1, :-1]
        dither = dither[:, : lift.d]
        self._change = extended_whitening(mean, second[:-1, :-1] - np.outer(mean, mean) + dither.T @ dither)
        self._mean = lifted_sums(self._change.T @ second[None] @ self._change)[0]

    def forms(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors' quadratic forms, in the rule's coordinates."""
        return self._change @ as_forms(vectors, self._d) @ self._change.T

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        means = self._data.reduce(self._product(self.forms(vectors))).sums / max(self.n_kept, 1)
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

    def chunk(self, block: Block) -> Products:
        return _products(self.lift.extended(self.lift.rule.place(block.x, white=True)), self.forms)


@dataclass(frozen=True)
class _Whitening(Reduction[Products]):
    """Sums ỹỹᵀ. It can also fill in all rows' ỹ and abnormality."""

    name = "whitening"
    lift: Lift
    out: tuple[np.ndarray, np.ndarray] | None

    def chunk(self, block: Block) -> Products:
        placed = self.lift.rule.place(block.x, white=True)
        rows = self.lift.extended(placed)
        if self.out is not None:
            extended, abnormality = self.out
            extended[block.span] = rows
            abnormality[block.span] = placed.abnormality
        return Products((rows.T @ rows).astype(float), int(np.count_nonzero(rows[:, -1])))


@dataclass(frozen=True)
class _WhiteProduct(Reduction[Products]):
    name = "sketch"
    forms: np.ndarray

    def chunk(self, block: Block) -> Products:
        return _products(block.x, self.forms)


def _products(extended: np.ndarray, forms: np.ndarray) -> Products:
    kept = np.flatnonzero(extended[:, -1])
    return Products(fourth_moment_product(extended, kept, forms), len(kept))
