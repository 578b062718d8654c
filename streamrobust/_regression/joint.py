"""The robust fit of x and y together, which finds rows of high leverage even if they lie in a tight group."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.rule import Rule
from streamrobust._engine.passes import Passes
from streamrobust._fit.inner import fit_sample
from streamrobust._fit.options import Options
from streamrobust._fit.sizes import check_size
from streamrobust._kernels.floats import as_floats
from streamrobust._regression.design import Design


@dataclass(frozen=True)
class Joint:
    """A rule for the continuous columns and y, each less the effects that the other terms have on it."""

    continuous: np.ndarray
    effects: np.ndarray  # a line for each term, and a column for each continuous one and for y
    rule: Rule | None = None  # None keeps all rows

    def rows(self, design: Design) -> np.ndarray:
        mixing = -self.effects
        mixing[self.continuous, np.arange(len(self.continuous))] += 1  # one product picks and corrects them
        rows = design.fitted(mixing)
        rows[:, -1] += design.y
        return as_floats(rows)

    def keeps(self, design: Design) -> np.ndarray:
        if self.rule is None:
            return np.ones(len(design.y), bool)
        return self.rule.abnormality(self.rows(design)) <= self.rule.level


def fit_joint(
    design: Design,
    continuous: np.ndarray,
    effects: np.ndarray,
    max_contamination: float,
    data: Passes,
    rng: np.random.Generator,
) -> Joint:
    """`design` is a sample of `data`."""
    joint = Joint(continuous, effects)
    if not len(continuous) or len(design.y) <= 2 * (len(continuous) + 1):  # the bulk would show no spread
        return joint
    sample = data.over_sample(joint.rows(design))
    options = Options(max_contamination)
    check_size(len(design.y), sample.source.n_columns, options, data.memory_limit)
    state = fit_sample(sample, options, rng)
    return Joint(continuous, effects, state.scorer.rule)
