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
    by_distance: bool = True  # or else the dropped rows are in the order of their abnormality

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

    def graded(self) -> np.ndarray:
        """The abnormality, with the kept rows in the order of the ranking. A fit counts these."""
        return ranked(self.abnormality, self.rows.filled, self.judge.ranking, self.rows.n_gaps)

    @np.errstate(over="ignore")
    def ranked(self) -> np.ndarray:
        """The same, but the dropped rows are in the order of their distance.

        A tight class lies far beyond its own cut, and would otherwise bury the rows that lie far out.
        """
        if not self.judge.by_distance:
            return self.graded()
        rule = self.judge.rule
        beyond = rule.level + (1 + self.distances) / rule.radius2
        return np.where(self.abnormality > rule.level, beyond, self.graded())

    def members(self) -> np.ndarray:
        return self.judge.rule.members(self.rows.filled, self)
