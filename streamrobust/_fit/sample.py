"""A uniform sample of the complete rows, the same for any chunking."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._io.sources import Source
from streamrobust._kernels.hashing import row_uniforms


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    n_complete: int  # in the whole source

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_complete


@dataclass(frozen=True)
class Drawn:
    pieces: list[np.ndarray]
    n_complete: int


@dataclass(frozen=True)
class UniformSample(Reduction[Drawn]):
    """Takes each complete row with probability `rate`. A target becomes the row's last column."""

    name = "sample"
    rate: float
    seed: int

    def chunk(self, batch: Batch) -> Drawn:
        complete = batch.complete()
        taken = complete & (row_uniforms(self.seed, batch.first_row, len(batch.x)) < self.rate)
        rows = batch.x[taken] if batch.y is None else np.column_stack([batch.x[taken], batch.y[taken]])
        return Drawn([rows], int(complete.sum()))


def draw_sample(data: Passes, rate: float, seed: int, targets: Source | None = None) -> Sample:
    drawn = data.reduce(UniformSample(rate, seed), targets)
    return Sample(joined(drawn.pieces), drawn.n_complete)
