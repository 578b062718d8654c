"""A fence: the cut that the first phase puts across a tail."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.whitening import squared_lengths


@dataclass(frozen=True)
class Fence:
    """A row x lies beyond the fence if the score ‖(x − centre) @ matrix‖² exceeds 1."""

    centre: np.ndarray
    matrix: np.ndarray  # (d, k): a column for each direction that the fence measures along

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return squared_lengths(as_floats(rows), self.centre, self.matrix)

    def following(self, old: Whitener, new: Whitener) -> "Fence":
        """The fence along the same directions, shifted and widened as the rows were from `old` to `new`."""
        growth = np.linalg.norm(new.root @ self.matrix) / np.linalg.norm(old.root @ self.matrix)
        return Fence(self.centre + (new.centre - old.centre), self.matrix / growth)


def within(fences: Iterable[Fence], rows: np.ndarray) -> np.ndarray:
    """The mask of the rows that lie beyond no fence."""
    mask = np.ones(len(rows), bool)
    for fence in fences:
        mask &= fence.scores(rows) <= 1
    return mask
