"""Passes in which a row's result depends on some rows before it, however the rows are cut into blocks.

No row is read twice. A block gives the results of the rows whose history it holds, and hands on its first and
its last rows. The first rows get their results where the block is combined with the one before it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Generic

import numpy as np

from streamrobust._engine.reduction import Block, R, Reduction, added


@dataclass(frozen=True)
class Window:
    """Consecutive rows, of which the first `n_earlier` are there only as the history of the others."""

    x: np.ndarray
    first_row: int = 0
    n_earlier: int = 0


@dataclass(frozen=True)
class Trailing:
    """A function with a result for each row of a window but the earlier ones, which looks `history` back."""

    function: Callable[[Window], np.ndarray]
    history: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The results of rows that have none before them."""
        return self.function(Window(rows))


@dataclass(frozen=True)
class Stretch(Generic[R]):
    """What is known of some consecutive rows."""

    first_row: int
    head: np.ndarray  # the first rows, which wait for their history
    tail: np.ndarray  # the last rows, which are the history of later ones
    result: R | None  # of the rows after the head, if there are any


class Windowed(Reduction[Stretch[R]]):
    """A reduction that is given windows. The pass's total is the `result` of its `Stretch`."""

    name: ClassVar[str]

    @property
    def history(self) -> int:
        """How many earlier rows a row needs; at least one."""
        raise NotImplementedError

    def of_window(self, window: Window) -> R:
        raise NotImplementedError

    def join(self, left: R, right: R) -> R:
        """`left` is of the rows just before those of `right`."""
        return added(left, right)

    def chunk(self, block: Block) -> Stretch[R]:
        n_waiting = self.history if block.first_row else 0
        return Stretch(
            first_row=block.first_row,
            head=block.x[:n_waiting].copy(),
            tail=block.x[-self.history :].copy(),
            result=self._result(Window(block.x, block.first_row, n_waiting)),
        )

    def combine(self, left: Stretch[R], right: Stretch[R]) -> Stretch[R]:
        n_waiting = self.history - len(left.head) if left.first_row else 0  # of the right rows, even now
        seam = Window(
            x=np.concatenate([left.tail, right.head]),
            first_row=right.first_row - len(left.tail),
            n_earlier=len(left.tail) + n_waiting,
        )
        results = [one for one in (left.result, self._result(seam), right.result) if one is not None]
        return Stretch(
            first_row=left.first_row,
            head=np.concatenate([left.head, right.head[:n_waiting]]),
            tail=np.concatenate([left.tail, right.tail])[-self.history :],
            result=reduce(self.join, results) if results else None,
        )

    def _result(self, window: Window) -> R | None:
        return self.of_window(window) if len(window.x) > window.n_earlier else None


@dataclass(frozen=True)
class Collecting(Windowed[list[np.ndarray]]):
    """Gathers a trailing function's results, in pieces."""

    name = "scores"
    trailing: Trailing

    @property
    def history(self) -> int:
        return self.trailing.history

    def of_window(self, window: Window) -> list[np.ndarray]:
        return [self.trailing.function(window)]
