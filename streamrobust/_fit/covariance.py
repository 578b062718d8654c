"""A whole fit: learn the rule on a sample, and apply it to the source."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._core.consistency import correct_truncation
from streamrobust._core.ranking import EDGES, ORDINARY_BINS
from streamrobust._core.rule import Rule
from streamrobust._core.scorer import Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both, Pair, Reduction
from streamrobust._errors import BadValueError
from streamrobust._fit.estimate import Estimate, KeptMoments, Pooled, Tally, Watched, measure
from streamrobust._fit.lesson import Lesson, learn, summing_of
from streamrobust._fit.plan import Plan
from streamrobust._fit.preview import confirmed, glimpsed
from streamrobust._fit.state import Group, State, fixed_options
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches, Runs, Watching


@dataclass(frozen=True)
class Outcome:
    """What there is to tell about the rows of one fit or update."""

    tally: Tally
    gaps: np.ndarray  # in each column
    batches: Batches | None
    settled: bool  # False if EM was stopped short
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Fit:
    state: State
    outcome: Outcome
    lesson: Lesson
    apart: float  # the share of the rows that would be dropped but for max_contamination


def fit_covariance(data: Passes, plan: Plan) -> Fit:
    options, first = plan.options, None
    in_order = data.weights is not None or options.batch_size is not None or options.half_life is not None
    if in_order and options.sample_size != 0 and plan.n_rows <= plan.size:
        data = data.held()
    sampling = plan.sampling(plan.size, plan.n_rows)
    if early := glimpsed(data, plan):
        both = data.reduce(Both(first_pass(summing_of(early, plan), early.baseline), sampling))
        sample, first = plan.checked(data, both.second.sample()), both.first
    else:
        sample = plan.checked(data, data.reduce(sampling).sample())
    pile, gaps, facts = [sample.rows], sample.gaps, (sample.n_counted, plan.has_gaps(sample, plan.n_rows))
    is_whole = sample.is_whole and not in_order and options.sample_size != 0
    drawn = data.over_sample(sample.rows) if is_whole or early else None
    del sample
    lesson = learn(data, plan, pile, *facts)
    if early and drawn and first:
        tally, runs = unpaired(first)
        if standing := confirmed(drawn, early, tally, lesson, options.max_contamination):
            return _finished(data, plan, standing[0], gaps, (standing[1], runs))
    data, drawn = drawn if is_whole and drawn else data, None
    if data.remaining < 2 and len(lesson.scores):  # then the sample must tell whether the rule drops too many
        lesson = replace(lesson, scorer=_capped(lesson.scorer, lesson.scores, options.max_contamination))
    return _finished(
        data, plan, lesson, gaps, unpaired(data.reduce(first_pass(summing_of(lesson, plan), lesson.baseline)))
    )


def first_pass(summing: KeptMoments, baseline: Baseline | None) -> Reduction[Any]:
    return (
        summing if baseline is None else Watched(summing, Watching(summing.scorer, baseline, summing.n_rows))
    )


def unpaired(result: Tally | Pair[Tally, Runs]) -> tuple[Tally, Runs | None]:
    return (result, None) if isinstance(result, Tally) else (result.first, result.second)


def without_odd(data: Passes, summing: KeptMoments, batches: Batches | None, bound: float) -> KeptMoments:
    """Leave out the odd batches, the oddest first, as far as `bound` and the passes allow."""
    if batches is None or data.remaining < 1:
        return summing
    order = np.argsort(-batches.scores, kind="stable")[: np.count_nonzero(batches.odd)]
    within = np.cumsum(np.diff(batches.bounds)[order]) <= bound * batches.n_rows
    return replace(summing, batch_size=batches.size, left_out=np.sort(order[within]))


def _finished(
    data: Passes, plan: Plan, lesson: Lesson, gaps: np.ndarray, first: tuple[Tally, Runs | None]
) -> Fit:
    (done, runs), options, summing = first, plan.options, summing_of(lesson, plan)
    bound, centred, apart = options.max_contamination, options.assume_centered, lesson.decision.apart
    baseline, batches, stands = lesson.baseline, None, True
    if baseline is not None and runs is not None:
        batches = Batches.of(runs.lines, baseline.among(runs.lines), plan.n_rows)
        summing = without_odd(data, summing, batches, bound)
        stands = not len(summing.left_out)
        # The odd batches were part of the norm, where they may have masked others.
        if not stands and data.remaining > 1 and 2 * runs.gram[-1, -1] > done.n_counted:
            baseline, before = baseline.extended(runs.lines[:0], runs.gram, 0), summing.left_out
            again = data.reduce(Watched(summing, Watching(summing.scorer, baseline, plan.n_rows)))
            done, runs = again.first, again.second
            batches = Batches.of(runs.lines, baseline.among(runs.lines), plan.n_rows)
            summing = without_odd(data, summing, batches, bound)
            stands = np.array_equal(summing.left_out, before)
        baseline = baseline.among(runs.lines[~batches.odd[runs.lines["number"]]]).for_new_rows()
    estimate = measure(data, summing, centred, lesson.start, done if stands else None)
    if estimate.tally.dropped_share > bound:
        apart = max(apart, estimate.tally.dropped_share)
        if data.remaining > 0:
            summing = replace(summing, scorer=_capped(lesson.scorer, estimate.tally.scores, bound))
            estimate = measure(data, summing, centred, lesson.start)
    if not estimate.pooled.weight > 0:
        raise BadValueError(
            "No kept row has a weight above zero. Raise half_life, or give more rows a weight."
        )
    outcome = Outcome(
        estimate.tally, gaps, batches and batches.without(summing.left_out), estimate.settled, lesson.history
    )
    return Fit(_state(lesson, summing.scorer, estimate, baseline, plan), outcome, lesson, apart)


def _state(
    lesson: Lesson, scorer: Scorer, estimate: Estimate, baseline: Baseline | None, plan: Plan
) -> State:
    tally, pooled, gaussian = estimate.tally, estimate.pooled, lesson.decision.gaussian
    if gaussian:
        pooled = untruncated(pooled, replace(lesson.decision.rule, level=scorer.rule.level), plan, tally)
    # Wide rows that the frame was fitted to lie nearer than new ones would.
    scores = lesson.scores * tally.scores.sum() if scorer.rule.wide and lesson.share > 0.5 else tally.scores
    counts = zip(
        lesson.decision.descriptions, tally.group_sizes.tolist(), tally.group_losses.tolist(), strict=True
    )
    return State(
        scorer,
        gaussian,
        pooled,
        plan.weighing.scale,
        tally.n_counted,
        scores.astype(np.float32),
        tuple(Group(about, size, lost, size) for about, size, lost in counts),
        lesson.reference,
        lesson.target,
        baseline,
        fixed_options(plan.options),
    )


def untruncated(pooled: Pooled, rule: Rule, plan: Plan, tally: Tally, n_earlier: int = 0) -> Pooled:
    """With the honest Gaussian rows added back that the rule cut from the tally's part of the rows."""
    share = tally.kept.count / pooled.weight
    kept = pooled.location, pooled.covariance, (tally.n_counted - tally.n_dropped) / share
    location, covariance = correct_truncation(rule, *kept, plan.options.assume_centered, share, n_earlier)
    return replace(pooled, location=location, covariance=covariance)


def _capped(scorer: Scorer, counts: np.ndarray, bound: float) -> Scorer:
    """Raise the rule's level until it drops at most that share of the rows in this histogram."""
    beyond = counts.sum() - np.cumsum(counts)
    first = int((beyond > bound * counts.sum()).sum())
    level = float(EDGES[np.clip(first, ORDINARY_BINS - 1, len(EDGES) - 1)])
    return replace(scorer, rule=replace(scorer.rule, level=level))
