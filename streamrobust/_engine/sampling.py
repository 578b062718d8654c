"""A uniform sample of the complete rows, the same for any chunking."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._io.sources import Source
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._kernels.rows import complete_rows


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    n_complete: int  # in the whole source

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_complete


def draw_sample(data: Passes, rate: float, seed: int, targets: Source | None = None) -> Sample:
    """Take each complete row with probability `rate`, in one pass."""
    pieces, n_complete = data.reduce(partial(_sample_leaf, rate, seed), "sampling", targets)
    return Sample(joined(pieces), n_complete)


def _sample_leaf(rate: float, seed: int, rows: np.ndarray, first_row: int) -> tuple[list[np.ndarray], int]:
    complete = complete_rows(rows)
    return [rows[complete & (row_uniforms(seed, first_row, len(rows)) < rate)]], int(complete.sum())
