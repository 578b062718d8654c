"""The passes that turn a rule into estimates.

One is enough, unless a batch is odd, cells are missing, or the rule drops more rows than it may.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.conditional import Expectation
from streamrobust._core.ranking import EDGES, ORDINARY_BINS
from streamrobust._core.scorer import Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import Steps, one_pass
from streamrobust._errors import BadValueError
from streamrobust._fit.odd_batches import leave_out, score_batches
from streamrobust._fit.plan import Plan
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.screening import Screening
from streamrobust._fit.tally import PassSums, Summing, Tally
from streamrobust._missing.em import AcceleratedEM, maximized
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches

SETTLED = 0.1  # of the sampling error: EM stops this near its fixed point, which adds 0.5% to the error


@dataclass(frozen=True)
class Estimate:
    pooled: Pooled  # of the past and the part together
    tally: Tally  # of the last pass
    settled: bool  # False if EM was stopped short of its fixed point
    level: float  # of the rule that was applied
    apart: float = 0.0  # the share of the rows that the rule dropped before its level was raised
    batches: Batches | None = None
    baseline: Baseline | None = None  # for the batches of later rows


def estimate_kept(screening: Screening, data: Passes, plan: Plan, sums: PassSums | None) -> Steps[Estimate]:
    """`sums` are those of the first pass, if that has been made."""
    summing = screening.summing(plan)
    if sums is None:
        sums = yield from one_pass(data, summing)
    tally, batches, baseline = yield from score_batches(screening, data, plan, sums)
    summing = replace(leave_out(summing, batches), baseline=None)
    past = screening.state.pooled.aged(plan.past_share)
    centred = plan.options.assume_centered

    estimate = yield from maximize(data, summing, past, screening.start, centred, tally)
    apart = estimate.tally.dropped_share
    if apart > screening.most_dropped and data.remaining > 0:
        scorer = raise_level(summing.scorer, estimate.tally.scores, screening.most_dropped)
        estimate = yield from maximize(data, replace(summing, scorer=scorer), past, screening.start, centred)
    return replace(estimate, apart=apart, batches=batches, baseline=baseline)


def maximize(
    data: Passes,
    summing: Summing,
    past: Pooled,
    start: np.ndarray | None,
    centred: bool,
    tally: Tally | None = None,
) -> Steps[Estimate]:
    """The Gaussian of the past and the kept rows: from one `tally`, or with gaps by EM from `start`."""
    if tally is None:
        tally = (yield from one_pass(data, summing)).tally
    if start is None:
        theta = maximized(past.moments_with(tally.kept, centred), centred)
        settled = True
    else:
        em = AcceleratedEM(start, SETTLED, centred)
        em.step(Expectation(past.moments_with(tally.kept, centred), tally.unseen))
        while not em.has_ended and data.remaining > 0:
            tally = (yield from one_pass(data, replace(summing, law=em.law()))).tally
            em.step(Expectation(past.moments_with(tally.kept, centred), tally.unseen))
        theta = em.theta
        settled = em.settled
    check_finite(theta)
    pooled = Pooled.of(theta, past.weight + tally.kept.count, past.squares + tally.squares, centred)
    return Estimate(pooled, tally, settled, summing.scorer.rule.level)


def check_finite(theta: np.ndarray) -> None:
    if not np.isfinite(theta).all():
        raise BadValueError(
            "The covariance overflows, because too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )


def raise_level(scorer: Scorer, counts: np.ndarray, most_dropped: float) -> Scorer:
    """Raise the rule's level until it drops at most that share of the rows in this histogram."""
    beyond = counts.sum() - np.cumsum(counts)
    first = int((beyond > most_dropped * counts.sum()).sum())
    level = float(EDGES[np.clip(first, ORDINARY_BINS - 1, len(EDGES) - 1)])
    return replace(scorer, rule=replace(scorer.rule, level=level))
