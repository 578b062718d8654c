"""The one driver. A fit is an update of the empty past."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._engine.steps import Steps, one_pass
from streamrobust._fit.estimate import Estimate, estimate_kept
from streamrobust._fit.merge import merge
from streamrobust._fit.plan import Plan
from streamrobust._fit.preview import confirm, draw_preview
from streamrobust._fit.sample import Sample
from streamrobust._fit.screening import Findings, Screening
from streamrobust._fit.state import State
from streamrobust._fit.tally import PassSums


class Past(Protocol):
    """The rows that came before: `NoPast` for a fit, and `EarlierRows` for `partial_fit`."""

    def screening(self, sample: Sample, data: Passes, plan: Plan) -> Screening:
        """The rule that the rows of `data` are held to, from a sample of them."""


@dataclass(frozen=True)
class Fit:
    state: State  # of all rows so far
    findings: Findings  # of the search of the new rows,
    estimate: Estimate  # and of the passes over them
    gaps: np.ndarray  # the new rows' missing cells in each column


def update(past: Past, data: Passes, plan: Plan) -> Steps[Fit]:
    """Let the rows of `data` count. Each `yield from` may take passes, which categories make together."""
    data = plan.hold_if_small(data)
    preview = draw_preview(data, plan)
    early = past.screening(preview, data, plan) if preview else None
    del preview

    sample, sums = yield from _draw_sample(data, plan, early)
    screening = past.screening(sample, data, plan)
    if early and sums:
        screening, sums = confirm(early, sums, screening, data.over_sample(sample.rows))
    if plan.sample_is_source(sample):
        data = data.over_sample(sample.rows)
    gaps = sample.gaps
    del sample

    estimate = yield from estimate_kept(screening, data, plan, sums)
    return Fit(merge(screening, estimate, plan), screening.findings, estimate, gaps)


def _draw_sample(data: Passes, plan: Plan, early: Screening | None) -> Steps[tuple[Sample, PassSums | None]]:
    """A fair sample. The pass that draws it also sums the rows that an `early` rule keeps."""
    sampling = replace(plan.sampling(plan.size, plan.n_rows), in_memory=data.source.in_memory)
    sums = None
    if early:
        both = yield from one_pass(data, Both(early.summing(plan), sampling))
        sums = both.first
        taken = both.second
    else:
        taken = yield from one_pass(data, sampling)
    sample = taken.sample()
    plan.check_gaps(sample)
    if plan.falls_short(sample):
        taken = yield from one_pass(data, plan.sampling(plan.size, sample.n_counted))
        sample = taken.sample()
    return sample, sums
