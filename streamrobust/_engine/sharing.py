"""Run an algorithm on each category of a source, from passes that they all share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.steps import Request, Steps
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
        return {
            code: self.reductions[code].chunk(
                Block(features(block.x, positions), block.first_row, offsets=positions)
            )
            for code, positions in by_category(block.x)
            if code in self.reductions
        }

    def combine(self, left: dict[int, Any], right: dict[int, Any]) -> dict[int, Any]:
        both = left.keys() & right.keys()
        return left | right | {code: self.reductions[code].combine(left[code], right[code]) for code in both}


class Share(Passes):
    """Stands for one category's rows, whose passes `run_together` makes. Its source tells their shape."""

    def __init__(self, whole: Passes, n_rows: int) -> None:
        own = whole.source.features
        assert own is not None
        shape = np.broadcast_to(np.nan, (n_rows, own.width))
        source = Source(shape, own.columns, own.names, reading=own.reading)
        super().__init__(source, whole.memory_limit, whole.remaining)

    def reduce(self, reduction: Reduction, targets: Source | None = None) -> Any:
        raise NotImplementedError("A category's passes must be asked for with one_pass.")


def run_together(data: Passes, algorithms: Sequence[Steps[T]]) -> list[T]:
    """Run each category's algorithm up to its next pass, make those passes as one, and repeat."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(algorithms)))
    while answers:
        requests = {}
        for code in sorted(answers):
            try:
                requests[code] = _next_shared(algorithms[code], answers.pop(code))
            except StopIteration as end:
                results[code] = end.value
        for request in requests.values():
            request.data.n_passes += 1
        if requests:
            answers = data.reduce(Each({code: request.reduction for code, request in requests.items()}))
    return [results[code] for code in range(len(algorithms))]


def _next_shared(steps: Steps, answer: Any) -> Request:
    """Passes over rows in memory are made at once."""
    request = steps.send(answer)
    while not isinstance(request.data, Share):
        request = steps.send(request.data.reduce(request.reduction))
    return request
