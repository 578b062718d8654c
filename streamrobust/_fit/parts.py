"""Recognize a part of a stream by its content, so that a repeated update does not count it twice."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._kernels.hashing import value_hashes

RECORDED_PARTS = 1000  # the latest ones: retries come soon, and so many add 30 kB to a saved model


@dataclass(frozen=True)
class HashSum:
    total: int


@dataclass(frozen=True)
class SummingHashes(Reduction[HashSum]):
    name = "fingerprint"

    def chunk(self, block: Block) -> HashSum:
        values = block.x if block.weights is None else np.column_stack([block.x, block.weights])
        values = np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns
        return HashSum(int(value_hashes(values).sum()))


def fingerprint(data: Passes) -> str:
    """The number of rows and a hash of their values and weights, whatever their order, format or chunks."""
    total = data.reduce(SummingHashes()).total
    return f"{data.source.n_rows}:{total % 2**64:016x}"


def record_part(parts: tuple[str, ...], part: str) -> tuple[str, ...]:
    return (*parts, part)[-RECORDED_PARTS:]
