"""Rows in memory that stand for those of a source."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class WeightedSample:
    """Rows in memory. Each stands for the share of the source's complete rows that is its weight."""

    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def uniform(cls, rows: np.ndarray) -> "WeightedSample":
        return cls(rows, np.full(len(rows), 1 / len(rows)))
