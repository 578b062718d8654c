"""Under `batch_size`: which batches of a part are odd, and are left out of the estimates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import Steps, one_pass
from streamrobust._fit.plan import Plan
from streamrobust._fit.screening import Screening
from streamrobust._fit.tally import PassSums, Summing, Tally
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches, Runs


class BatchScores(NamedTuple):
    tally: Tally | None  # of a pass that left out just the batches that are to go, if one was made
    batches: Batches | None
    baseline: Baseline | None  # with the part's usual batches among its own


def score_batches(screening: Screening, data: Passes, plan: Plan, sums: PassSums) -> Steps[BatchScores]:
    """Compare the batches with the earlier ones; or with each other, if there are none."""
    baseline = screening.state.baseline
    if baseline is None:
        return BatchScores(sums.tally, None, None)
    if not screening.state.n_counted:
        return (yield from _among_themselves(screening, data, plan, sums.tally, sums.runs, baseline))
    batches = _choose(sums.runs, baseline, screening, data, plan)
    baseline = baseline.extended(_usual_lines(sums.runs, batches), sums.runs.gram, plan.past_share)
    return BatchScores(None if len(batches.left_out) else sums.tally, batches, baseline)


def leave_out(summing: Summing, batches: Batches | None) -> Summing:
    if batches is None:
        return summing
    return replace(summing, batch_size=batches.size, left_out=batches.left_out)


def _among_themselves(
    screening: Screening, data: Passes, plan: Plan, tally: Tally, runs: Runs, baseline: Baseline
) -> Steps[BatchScores]:
    """The odd batches were in the sample that gave the baseline, and may have masked others."""
    batches = _choose(runs, baseline.among(runs.lines), screening, data, plan)
    left_out = np.empty(0, int)  # in the tally
    n_usual_rows = runs.gram[-1, -1]
    if len(batches.left_out) and data.remaining > 1 and 2 * n_usual_rows > tally.n_counted:
        baseline = baseline.extended(runs.lines[:0], runs.gram, 0)
        left_out = batches.left_out
        sums = yield from one_pass(
            data, replace(leave_out(screening.summing(plan), batches), baseline=baseline)
        )
        tally = sums.tally
        runs = sums.runs
        batches = _choose(runs, baseline.among(runs.lines), screening, data, plan)
    baseline = baseline.among(_usual_lines(runs, batches)).for_new_rows()
    return BatchScores(tally if np.array_equal(batches.left_out, left_out) else None, batches, baseline)


def _choose(runs: Runs, baseline: Baseline, screening: Screening, data: Passes, plan: Plan) -> Batches:
    """The odd batches go, the oddest first, as far as the share that may be dropped and the passes allow."""
    batches = Batches.of(runs.lines, baseline, plan.n_rows)
    if data.remaining < 1:
        return batches
    order = np.argsort(-batches.scores, kind="stable")[: np.count_nonzero(batches.odd)]
    within = np.cumsum(np.diff(batches.bounds)[order]) <= screening.most_dropped * plan.n_rows
    return batches.without(np.sort(order[within]))


def _usual_lines(runs: Runs, batches: Batches) -> np.ndarray:
    return runs.lines[~batches.odd[runs.lines["number"]]]
