"""The whole of a model's verdict on rows: their cells are seen to, the rule cuts, and the rest are ranked."""

from dataclasses import dataclass

import numpy as np

from streamrobust._stats.cells import Cells, Seen, seen
from streamrobust._stats.ranking import ranked
from streamrobust._stats.rule import Placed, Rule
from streamrobust._stats.whitener import Whitener


@dataclass(frozen=True)
class Judge:
    rule: Rule
    ranking: Whitener | None = None
    cells: Cells | None = None  # None leaves out incomplete rows, and trusts every cell

    def __call__(self, rows: np.ndarray, white: bool = False) -> "Judged":
        prepared = seen(rows, self.cells)
        placed = self.rule.judge(prepared.filled, prepared.n_gaps, white)
        return Judged(placed.white, placed.distances, placed.scores, placed.abnormality, self, prepared)


@dataclass(frozen=True)
class Judged(Placed):
    judge: Judge
    rows: Seen

    @property
    def kept(self) -> np.ndarray:
        return self.abnormality <= self.judge.rule.level

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.abnormality)

    def ranked(self) -> np.ndarray:
        return ranked(self.abnormality, self.rows.filled, self.judge.ranking, self.rows.n_gaps)

    def members(self) -> np.ndarray:
        return self.judge.rule.members(self.rows.filled, self)
