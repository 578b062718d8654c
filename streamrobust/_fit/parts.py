"""Recognize a part of a stream by its content, so that a repeated update does not count it twice."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.steps import Steps, with_first_pass
from streamrobust._kernels.hashing import value_hashes
from streamrobust._kernels.rows import complete_rows

T = TypeVar("T")

RECORDED_PARTS = 1000  # the latest ones: retries come soon, and so many add 30 kB to a saved model


@dataclass(frozen=True)
class HashSum:
    n_rows: int
    total: int


@dataclass(frozen=True)
class SummingHashes(Reduction[HashSum]):
    name = "fingerprint"

    def chunk(self, block: Block) -> HashSum:
        values = block.x if block.weights is None else np.column_stack([block.x, block.weights])
        if not (block.complete_x if block.weights is None else complete_rows(values)).all():
            values = np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns
        return HashSum(len(values), int(value_hashes(values).sum()))

    def combine(self, left: HashSum, right: HashSum) -> HashSum:
        return HashSum(left.n_rows + right.n_rows, (left.total + right.total) % 2**64)


def fingerprint(data: Passes) -> str:
    """The number of rows and a hash of their values and weights, whatever their order, format or chunks."""
    return _spell(data.reduce(SummingHashes()))


def with_fingerprint(steps: Steps[T]) -> Steps[tuple[T, str]]:
    """The result of `steps`, and the fingerprint of the rows of its first pass, taken in that same pass."""
    result, hashes = yield from with_first_pass(steps, SummingHashes())
    return result, _spell(hashes)


def _spell(hashes: HashSum) -> str:
    return f"{hashes.n_rows}:{hashes.total:016x}"


def record_part(parts: tuple[str, ...], part: str) -> tuple[str, ...]:
    return (*parts, part)[-RECORDED_PARTS:]
