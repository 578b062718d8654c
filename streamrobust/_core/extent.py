"""The least and the greatest value of each column, within which fills and expected values stay."""

from dataclasses import dataclass

import numpy as np

from streamrobust._kernels.rows import column_extremes


@dataclass(frozen=True)
class Extent:
    """The sum of two is the extent of all their rows."""

    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, mask: np.ndarray) -> "Extent":
        """Of the finite cells of the rows in the mask."""
        return cls(*column_extremes(rows, mask))

    @classmethod
    def empty(cls, d: int) -> "Extent":
        return cls(np.full(d, np.inf), np.full(d, -np.inf))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs))

    def excludes(self, rows: np.ndarray) -> np.ndarray:
        """The mask of the cells that lie beyond it."""
        return (self.lows <= self.highs) & ((rows < self.lows) | (rows > self.highs))

    def clipped(self, rows: np.ndarray) -> np.ndarray:
        """A column in which no value was seen has no limits."""
        return np.where(self.lows <= self.highs, np.clip(rows, self.lows, self.highs), rows)
