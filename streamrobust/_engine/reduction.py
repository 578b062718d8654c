"""What a pass computes: a function of one batch of rows, and a way to combine two of its results."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

import numpy as np

from streamrobust._kernels.rows import complete_rows

R = TypeVar("R")
S = TypeVar("S")


@dataclass(frozen=True)
class Batch:
    """A leaf's rows, as `as_floats` gives them."""

    x: np.ndarray
    first_row: int
    y: np.ndarray | None = None  # a target or a weight for each row, if the pass was given any

    @property
    def targets(self) -> np.ndarray:
        assert self.y is not None
        return self.y

    def complete(self) -> np.ndarray:
        """The mask of the rows that are free of NaN and infinity."""
        return complete_rows(self.x) if self.y is None else complete_rows(self.x) & np.isfinite(self.y)


@dataclass(frozen=True)
class Count:
    n_rows: int


class Reduction(Generic[R]):
    """A frozen dataclass of a pass's parameters. Its result `R` is a dataclass too.

    The name, the version and the parameters key the result in a checkpoint. So raise the version when the
    same parameters come to give another result.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1

    def chunk(self, batch: Batch) -> R:
        raise NotImplementedError

    def result_type(self) -> Any:
        """A dataclass, or two that stand for a `Pair`."""
        return get_type_hints(self.chunk)["return"]

    def combine(self, left: R, right: R) -> R:
        """`left` is of the earlier rows. Numbers and arrays are summed, and lists are joined."""
        return _added(left, right)


@dataclass(frozen=True)
class Prepared(Reduction[R]):
    """A reduction of rows that a function of a batch has changed first."""

    inner: Reduction[R]
    prepare: Callable[[Batch], Batch]  # a frozen dataclass, as it is part of a checkpoint's key

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def chunk(self, batch: Batch) -> R:
        return self.inner.chunk(self.prepare(batch))

    def result_type(self) -> Any:
        return self.inner.result_type()

    def combine(self, left: R, right: R) -> R:
        return self.inner.combine(left, right)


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

    def chunk(self, batch: Batch) -> Pair[R, S]:
        return Pair(self.first.chunk(batch), self.second.chunk(batch))

    def result_type(self) -> Any:
        return self.first.result_type(), self.second.result_type()

    def combine(self, left: Pair[R, S], right: Pair[R, S]) -> Pair[R, S]:
        return Pair(
            self.first.combine(left.first, right.first), self.second.combine(left.second, right.second)
        )


@dataclass(frozen=True)
class Rows:
    x: list[np.ndarray]
    y: list[np.ndarray]


@dataclass(frozen=True)
class Copying(Reduction[Rows]):
    name = "copy"

    def chunk(self, batch: Batch) -> Rows:
        return Rows([batch.x.copy()], [np.empty(0) if batch.y is None else batch.y])


def _added(left: Any, right: Any) -> Any:
    if hasattr(left, "__add__"):
        return left + right
    return type(left)(*(_added(getattr(left, f.name), getattr(right, f.name)) for f in fields(left)))
