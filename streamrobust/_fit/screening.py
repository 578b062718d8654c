"""What a sample decides before the passes: the rule that a part's rows are held to."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.fence import Fence
from streamrobust._core.imputer import GaussianImputer
from streamrobust._core.scorer import Scorer
from streamrobust._fit.plan import Plan
from streamrobust._fit.state import State
from streamrobust._fit.tally import Summing
from streamrobust._missing.em import whitener_of


@dataclass(frozen=True)
class Findings:
    """What the search has to tell the user."""

    history: list[dict[str, Any]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    settled: bool = True  # False if it was still finding groups,
    finished: bool = True  # or ran out of passes
    plausible: bool = True  # False if the kept rows contradict model="gaussian"
    apart: float = 0.0  # the share of the rows that would be dropped but for max_contamination
    wild_columns: tuple[int, ...] = ()  # whose far values, in too many rows to drop, are the cause of that
    skewed: tuple[int, ...] = ()  # the columns that call for power_transform, if that was looked into


@dataclass(frozen=True)
class Screening:
    state: State  # the past, with the groups that the sample showed. It does not count the part yet.
    findings: Findings
    start: np.ndarray | None  # the mean and covariance from which EM goes on, if there are gaps
    most_dropped: float = 1.0  # the share of the part that the rule may drop
    fences: tuple[Fence, ...] = ()  # that hold for this part alone,
    radius2: float = np.inf  # as does this squared radius
    moves_frame: bool = False  # whether the rule is to whiten by the new estimates afterwards
    scores: np.ndarray | None = None  # new rows' shares in each bin of score, if the part's would mislead
    rows: np.ndarray | None = None  # or some of the part's rows, from which to work those shares out
    earlier: State | None = None  # the past as it was before this screening; None for a first part

    @property
    def scorer(self) -> Scorer:
        rule = self.state.scorer.rule
        # The part's own limits hold as they are, even if the first rows raised the rule's level.
        fences = tuple(replace(fence, matrix=fence.matrix * np.sqrt(rule.level)) for fence in self.fences)
        radius2 = min(rule.radius2, self.radius2 / rule.level)
        rule = replace(rule, fences=rule.fences + fences, radius2=radius2)
        return replace(self.state.scorer, rule=rule)

    def summing(self, plan: Plan) -> Summing:
        """The first pass over the part."""
        weighing = replace(plan.weighing, scale=self.state.scale)
        scorer = replace(self.scorer, transform=self.state.transform)
        return Summing(scorer, self._first_law(), weighing, plan.n_rows, self.state.baseline)

    def _first_law(self) -> Conditional | None:
        if self.start is not None:
            return Conditional.of(whitener_of(self.start))
        imputer = self.state.scorer.imputer
        return imputer.law if isinstance(imputer, GaussianImputer) else None
