"""Gather a bounded, weighted sample in which the suspect rows are plentiful, for work in memory."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._fit.estimate import NEAR, Estimate
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._stats.lift import Lift, as_forms
from streamrobust._stats.sample import WeightedSample
from streamrobust._stats.scores import Spectrum


def gather(
    data: Passes, estimate: Estimate, lift: Lift, large: Spectrum, size: int, rng: np.random.Generator
) -> WeightedSample:
    """Take about `size` rows in one pass.

    They are divided equally among all rows, the rows near or beyond the rule's cuts, and the kept rows in
    proportion to their squared projections on the vectors of `large`.
    """
    forms, seed = as_forms(large.vectors, lift.d), int(rng.integers(2**63))
    share = size / (1 + (estimate.n_near > 0) + (len(forms) > 0))
    rates = (
        1.0 if estimate.n_complete <= size else share / estimate.n_complete,
        share / max(estimate.n_near, 1),
        share / max(estimate.n_kept * large.values.sum(), 1),
    )
    rows, chances = vars(data.reduce(ImportanceSample(lift, forms, rates, seed))).values()
    weights = 1 / np.concatenate(chances)
    return WeightedSample(np.concatenate(rows), weights / weights.sum())


@dataclass(frozen=True)
class Gathered:
    rows: list[np.ndarray]
    chances: list[np.ndarray]


@dataclass(frozen=True)
class ImportanceSample(Reduction[Gathered]):
    name = "scores"
    lift: Lift
    forms: np.ndarray
    rates: tuple[float, float, float]
    seed: int

    def chunk(self, batch: Batch) -> Gathered:
        lift, rates = self.lift, self.rates
        white, distances, abnormality = lift.rule.judge(batch.x)
        chances = np.where(np.isnan(abnormality), 0, rates[0] + rates[1] * (abnormality > NEAR))
        if len(self.forms) and rates[0] < 1:
            kept = np.flatnonzero(abnormality <= lift.rule.level)
            chances[kept] += rates[2] * (lift.project(white, distances, kept, self.forms) ** 2).sum(1)
        taken = row_uniforms(self.seed, batch.first_row, len(batch.x)) < chances
        return Gathered([batch.x[taken]], [np.minimum(chances[taken], 1)])
