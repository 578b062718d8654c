"""How a model scores rows: the imputer fills their gaps, the rule cuts, and the kept ones are ranked."""

from dataclasses import dataclass, field

import numpy as np

from streamrobust._core.imputer import Imputed, Imputer
from streamrobust._core.power import PowerTransform
from streamrobust._core.ranking import ranked
from streamrobust._core.rule import Placed, Rule
from streamrobust._core.whitener import Whitener


@dataclass(frozen=True)
class Scorer:
    """Gives each row its abnormality. Calling it fills the rows' gaps, and applies the rule."""

    rule: Rule
    ranking: Whitener | None = None  # if given, the distance under it orders the kept rows
    imputer: Imputer = field(default_factory=Imputer)
    by_distance: bool = True  # order the dropped rows by their distance, and not by their abnormality
    transform: PowerTransform = field(default_factory=PowerTransform)  # all the above see its rows

    def __call__(self, rows: np.ndarray, white: bool = False) -> "Scored":
        imputed = self.imputer(self.transform(rows))
        placed = self.rule.place(imputed.filled, imputed.n_gaps, white)
        return Scored(
            white=placed.white,
            distances=placed.distances,
            scores=placed.scores,
            abnormality=placed.abnormality,
            scorer=self,
            rows=imputed,
        )


@dataclass(frozen=True)
class Scored(Placed):
    """Some rows after the transform and imputation, and where they lie under the scorer's rule."""

    scorer: Scorer
    rows: Imputed

    @property
    def kept(self) -> np.ndarray:
        return self.abnormality <= self.scorer.rule.level

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.abnormality)

    def graded(self) -> np.ndarray:
        """The abnormality, with the kept rows in the order of the ranking. A fit's histogram counts this."""
        return ranked(self.abnormality, self.rows.filled, self.scorer.ranking, self.rows.n_gaps)

    @np.errstate(over="ignore")
    def ranked(self) -> np.ndarray:
        """As `graded`, but with the dropped rows in the order of their distance. Users see minus this.

        A tight class lies far beyond its own cut, and would otherwise bury the rows that lie far out.
        """
        if not self.scorer.by_distance:
            return self.graded()
        rule = self.scorer.rule
        beyond = rule.level + (1 + self.distances) / rule.radius2
        return np.where(self.abnormality > rule.level, beyond, self.graded())

    def members(self) -> np.ndarray:
        return self.scorer.rule.members(self.rows.filled, self)
