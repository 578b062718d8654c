"""Add a part's estimates and counts to the state."""

from dataclasses import replace

from streamrobust._core.consistency import correct_truncation
from streamrobust._core.sample import LARGEST
from streamrobust._errors import BadValueError
from streamrobust._fit.calibration import calibrate
from streamrobust._fit.estimate import Estimate, check_finite
from streamrobust._fit.plan import Plan
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.reframe import reframe
from streamrobust._fit.screening import Screening
from streamrobust._fit.state import Group, State
from streamrobust._fit.tally import Tally
from streamrobust._missing.em import maximized

FADING = 0.9  # of a group's earlier rows still tell, after an update, that its cut is of use


def merge(screening: Screening, estimate: Estimate, plan: Plan) -> State:
    past = screening.state
    rule = replace(past.scorer.rule, level=estimate.level)
    state = replace(
        past,
        scorer=replace(past.scorer, rule=rule),
        pooled=_pool(screening, estimate, plan),
        extent=past.extent + estimate.tally.extent,
        n_counted=past.n_counted + estimate.tally.n_counted,
        groups=_count_members(past.groups, estimate.tally),
        baseline=estimate.baseline,
    )
    if state.transform:
        state = replace(state, untransformed=_pool_untransformed(state, estimate.tally, plan))
    if screening.moves_frame:
        state = reframe(state, plan)
    return calibrate(state, screening, estimate.tally, plan.past_share)


def _pool(screening: Screening, estimate: Estimate, plan: Plan) -> Pooled:
    past = screening.state.pooled
    if estimate.tally.kept.count > 0:
        return _untruncate(screening, estimate, plan) if screening.state.gaussian else estimate.pooled
    if not past.weight > 0:
        raise BadValueError(
            "No kept row has a weight above zero. Raise half_life, or give more rows a weight."
        )
    aged = past.aged(plan.past_share)  # age alone changes no estimate
    return aged if aged.squares > 1 / LARGEST else past


def _pool_untransformed(state: State, tally: Tally, plan: Plan) -> Pooled:
    """For a state whose `pooled` counts the part already. The same rows have the same weights."""
    pooled = state.pooled
    past = state.untransformed or Pooled.empty(len(pooled.location))
    if not tally.kept.count > 0:
        return replace(past, weight=pooled.weight, squares=pooled.squares)
    theta = maximized(past.aged(plan.past_share).moments_with(tally.untransformed, False), False)
    check_finite(theta)
    return Pooled.of(theta, pooled.weight, pooled.squares, False)


def _untruncate(screening: Screening, estimate: Estimate, plan: Plan) -> Pooled:
    """Add back the honest Gaussian rows that the cuts took from the part."""
    pooled = estimate.pooled
    tally = estimate.tally
    share = tally.kept.count / pooled.weight
    location, covariance = correct_truncation(
        replace(screening.state.scorer.rule, level=estimate.level),
        pooled.location,
        pooled.covariance,
        (tally.n_counted - tally.n_dropped) / share,
        plan.options.assume_centered,
        share,
        screening.state.n_counted,
    )
    return replace(pooled, location=location, covariance=covariance)


def _count_members(groups: tuple[Group, ...], tally: Tally) -> tuple[Group, ...]:
    counts = zip(groups, tally.group_sizes.tolist(), tally.group_losses.tolist(), strict=True)
    return tuple(
        Group(old.about, old.n_rows + size, old.n_lost + lost, FADING * old.recent + size)
        for old, size, lost in counts
    )
