"""How a model scores rows: the imputer fills their gaps, the rule cuts, and the kept ones are ranked."""

from dataclasses import dataclass, field

import numpy as np

from streamrobust._core.imputer import Imputed, Imputer
from streamrobust._core.ranking import ranked
from streamrobust._core.rule import Placed, Rule
from streamrobust._core.whitener import Whitener


@dataclass(frozen=True)
class Scorer:
    rule: Rule
    ranking: Whitener | None = None
    imputer: Imputer = field(default_factory=Imputer)
    by_distance: bool = True  # or else the dropped rows are in the order of their abnormality

    def __call__(self, rows: np.ndarray, white: bool = False) -> "Scored":
        prepared = self.imputer(rows)
        placed = self.rule.place(prepared.filled, prepared.n_gaps, white)
        return Scored(placed.white, placed.distances, placed.scores, placed.abnormality, self, prepared)


@dataclass(frozen=True)
class Scored(Placed):
    scorer: Scorer
    rows: Imputed

    @property
    def kept(self) -> np.ndarray:
        return self.abnormality <= self.scorer.rule.level

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.abnormality)

    def graded(self) -> np.ndarray:
        """The abnormality, with the kept rows in the order of the ranking. A fit counts these."""
        return ranked(self.abnormality, self.rows.filled, self.scorer.ranking, self.rows.n_gaps)

    @np.errstate(over="ignore")
    def ranked(self) -> np.ndarray:
        """The same, but the dropped rows are in the order of their distance.

        A tight class lies far beyond its own cut, and would otherwise bury the rows that lie far out.
        """
        if not self.scorer.by_distance:
            return self.graded()
        rule = self.scorer.rule
        beyond = rule.level + (1 + self.distances) / rule.radius2
        return np.where(self.abnormality > rule.level, beyond, self.graded())

    def members(self) -> np.ndarray:
        return self.scorer.rule.members(self.rows.filled, self)
