"""Run one algorithm on each category of a source, from passes that they all share.

Each runs in a thread of its own, but only one at a time. A thread that asks for a pass waits until all others
have asked for one too, or have ended.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._io.sources import Source
from streamrobust._kernels.floats import as_floats

T = TypeVar("T")


def by_category(rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each code in the rows' last column, with its rows' positions."""
    codes = np.nan_to_num(rows[:, -1], nan=-1).astype("i2")
    order = np.argsort(codes, kind="stable")
    present, firsts = np.unique(codes[order], return_index=True)
    return (pair for pair in zip(present.tolist(), np.split(order, firsts[1:]), strict=False) if pair[0] >= 0)


def features(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return as_floats(rows[positions, :-1])


@dataclass(frozen=True)
class Each(Reduction[dict[int, Any]]):
    name = "categories"
    reductions: dict[int, Reduction]

    def chunk(self, block: Block) -> dict[int, Any]:
        """A category's rows are numbered within the leaf's range, so that no two get one number."""
        return {
            code: self.reductions[code].chunk(Block(features(block.x, positions), block.first_row))
            for code, positions in by_category(block.x)
            if code in self.reductions
        }

    def combine(self, left: dict[int, Any], right: dict[int, Any]) -> dict[int, Any]:
        both = left.keys() & right.keys()
        return left | right | {code: self.reductions[code].combine(left[code], right[code]) for code in both}


class _StoppedError(Exception):
    """Ends a thread whose pass will not come."""


class Share(Passes):
    """The passes over one category's rows. Its source only tells their shape and their columns."""

    def __init__(self, whole: Passes, n_rows: int, asked: SimpleQueue) -> None:
        own = whole.source.features
        assert own is not None
        shape = np.broadcast_to(np.nan, (n_rows, own.width))
        super().__init__(
            Source(shape, own.columns, own.names, reading=own.reading), whole.memory_limit, whole.remaining
        )
        self.answers: SimpleQueue = SimpleQueue()
        self._asked = asked

    def _reduce(self, layout: Any, reduction: Reduction, targets: Source | None) -> Any:
        self._asked.put(reduction)
        if (answer := self.answers.get()) is None:
            raise _StoppedError
        return answer


def in_step(data: Passes, sizes: Sequence[int], work: Callable[[int, Passes], T]) -> list[T]:
    """What `work` gives for each code, from that category's share of the passes. `sizes` count their rows."""
    told: SimpleQueue = SimpleQueue()  # a reduction, an error, or None at the end
    results: list[Any] = [None] * len(sizes)
    shares = [Share(data, size, told) for size in sizes]
    waiting: dict[int, Reduction] = {}

    def run(code: int) -> None:
        try:
            results[code] = work(code, shares[code])
            told.put(None)
        except BaseException as error:
            told.put(error)

    def listen(code: int) -> None:
        if isinstance(message := told.get(), BaseException):
            raise message
        if message is not None:
            waiting[code] = message

    try:
        for code in range(len(sizes)):
            Thread(target=run, args=(code,), daemon=True).start()
            listen(code)
        while waiting:
            found = data.reduce(Each(dict(waiting)))
            for code in list(waiting):
                del waiting[code]
                shares[code].answers.put(found.pop(code))
                listen(code)
    finally:
        for share in shares:
            share.answers.put(None)
    return results
