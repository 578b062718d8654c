"""What a pass computes: a function of one block of rows, and a way to combine two of its results."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

import numpy as np

from streamrobust._kernels.rows import complete_rows

R = TypeVar("R")
S = TypeVar("S")


@dataclass(frozen=True)
class Block:
    """A leaf's rows, as `as_floats` gives them."""

    x: np.ndarray
    first_row: int
    y: np.ndarray | None = None  # a target for each row, if the pass was given any
    weights: np.ndarray | None = None  # if the rows have any
    offsets: np.ndarray | None = None  # from `first_row`, if these are only some of the leaf's rows

    @property
    def numbers(self) -> np.ndarray:
        """The rows' positions in the source."""
        return self.first_row + (np.arange(len(self.x)) if self.offsets is None else self.offsets)

    @property
    def span(self) -> slice:
        """The same, for a whole leaf."""
        return slice(self.first_row, self.first_row + len(self.x))

    @property
    def targets(self) -> np.ndarray:
        assert self.y is not None
        return self.y

    def complete(self) -> np.ndarray:
        """The mask of the rows that are free of NaN and infinity."""
        return self.complete_x.copy() if self.y is None else self.complete_x & np.isfinite(self.y)

    @cached_property
    def complete_x(self) -> np.ndarray:
        """The same, whatever the targets. The reductions of one pass share this mask."""
        return complete_rows(self.x)


@dataclass(frozen=True)
class Count:
    n_rows: int


class Reduction(Generic[R]):
    """A frozen dataclass of a pass's parameters. Its result `R` is a dataclass too.

    The name and the parameters key the result in a checkpoint.
    """

    name: ClassVar[str]

    def chunk(self, block: Block) -> R:
        raise NotImplementedError

    def result_type(self) -> Any:
        """A dataclass, or two that stand for a `Pair`."""
        return get_type_hints(self.chunk)["return"]

    def combine(self, left: R, right: R) -> R:
        """`left` is of the earlier rows. Numbers and arrays are summed, and lists are joined."""
        return added(left, right)


@dataclass(frozen=True)
class Prepared(Reduction[R]):
    """A reduction of rows that a function of a block has changed first."""

    inner: Reduction[R]
    prepare: Callable[[Block], Block]  # a frozen dataclass, as it is part of a checkpoint's key

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def chunk(self, block: Block) -> R:
        return self.inner.chunk(self.prepare(block))

    def result_type(self) -> Any:
        return self.inner.result_type()

    def combine(self, left: R, right: R) -> R:
        return self.inner.combine(left, right)


@dataclass(frozen=True)
class Weighted:
    """The engine reads one vector beside the rows, as their y. This makes that their weights."""

    def __call__(self, block: Block) -> Block:
        return Block(block.x, block.first_row, weights=block.y)


@dataclass(frozen=True)
class Pair(Generic[R, S]):
    first: R
    second: S


@dataclass(frozen=True)
class Both(Reduction[Pair[R, S]]):
    """Two reductions in one pass."""

    first: Reduction[R]
    second: Reduction[S]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.first.name

    def chunk(self, block: Block) -> Pair[R, S]:
        return Pair(self.first.chunk(block), self.second.chunk(block))

    def result_type(self) -> Any:
        return self.first.result_type(), self.second.result_type()

    def combine(self, left: Pair[R, S], right: Pair[R, S]) -> Pair[R, S]:
        return Pair(
            self.first.combine(left.first, right.first), self.second.combine(left.second, right.second)
        )


@dataclass(frozen=True)
class Rows:
    x: list[np.ndarray]
    weights: list[np.ndarray]


@dataclass(frozen=True)
class Copying(Reduction[Rows]):
    name = "copy"

    def chunk(self, block: Block) -> Rows:
        return Rows([block.x.copy()], [np.empty(0) if block.weights is None else block.weights])


def added(left: Any, right: Any) -> Any:
    """The sum of two results, field by field."""
    if hasattr(left, "__add__"):
        return left + right
    return type(left)(*(added(getattr(left, f.name), getattr(right, f.name)) for f in fields(left)))
