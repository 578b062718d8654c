"""Let a further part of a stream count: search it for new groups, judge it, and pool it with the past.

The rule that judges the part is in the frame of the rows before it, which the part cannot bend. Only then
does the frame follow the pooled estimates, and each cut stays where it is.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from streamrobust._core.sample import EVEN_ROWS, LARGEST
from streamrobust._core.shrinkage import Target
from streamrobust._core.ties import Marginals
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.covariance import Outcome, first_pass, unpaired, untruncated, without_odd
from streamrobust._fit.estimate import KeptMoments, Tally, first_law, measure
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import ROWS_PER_COLUMN
from streamrobust._fit.state import State, fixed_options, wants_target
from streamrobust._fit.vetting import vetted
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.baseline import ODD
from streamrobust._monitor.batches import Batches

FADING = 0.9  # of a group's earlier rows still tell, after an update, that its cut is of use


def check_update(state: State, options: Options) -> None:
    if changed := [name for name, value in fixed_options(options).items() if state.fixed[name] != value]:
        names = ", ".join(changed).replace("uses_gaps", "nan_policy")
        raise BadValueError(f"An update cannot change {names}. Set it back, or fit the model again.")


def update(data: Passes, plan: Plan, state: State) -> tuple[State, Outcome]:
    options, n_rows = plan.options, plan.n_rows
    if n_rows <= plan.size:
        data = data.held()
    sample = data.reduce(plan.sampling(plan.size, n_rows)).sample()
    plan.check_gaps(sample)
    gaps, has_gaps = sample.gaps, options.flag_cells or plan.has_gaps(sample, n_rows)
    left, cells = float(plan.weighing.left(n_rows)), state.scorer.imputer
    rows = as_floats(sample.rows) if not has_gaps else cells.drawn(as_floats(sample.rows), 0)
    history: list[dict[str, Any]] = []
    if len(rows):
        state, history = vetted(data, plan, _with_levels(state, rows, plan), rows, sample.n_counted, left)
        if state.target is None and wants_target(options, state.pooled.n_effective, rows.shape[1]):
            kept = rows[:EVEN_ROWS][state.scorer(rows[:EVEN_ROWS]).kept]
            state = replace(state, target=Target.of(kept) if len(kept) > 1 else None)
    del sample, rows

    past, scorer, baseline, batches = state.pooled.aged(left), state.scorer, state.baseline, None
    start = np.vstack([past.location, past.covariance]) if has_gaps and not scorer.rule.wide else None
    summing = KeptMoments(scorer, first_law(scorer, start), replace(plan.weighing, scale=state.scale), n_rows)
    first, runs = unpaired(data.reduce(first_pass(summing, baseline)))
    if baseline is not None and runs is not None:
        batches = Batches.of(runs.lines, baseline, n_rows)
        usual = ~(baseline.scores(runs.lines["statistics"], runs.lines["n_counted"]) > ODD)
        baseline = baseline.extended(runs.lines[usual], runs.gram, left)
    summing = without_odd(data, summing, batches, 1.0)
    done = None if len(summing.left_out) else first
    estimate = measure(data, summing, options.assume_centered, start, done, past)
    pooled, tally = estimate.pooled, estimate.tally
    if not tally.kept.count > 0:  # age alone changes no estimate
        pooled = past if past.squares > 1 / LARGEST else state.pooled
    elif state.gaussian:
        pooled = untruncated(pooled, scorer.rule, plan, tally, state.n_counted)
    state = _reframed(_counted(replace(state, pooled=pooled, baseline=baseline), tally, left), plan)
    return state, Outcome(
        tally, gaps, batches and batches.without(summing.left_out), estimate.settled, history
    )


def _with_levels(state: State, rows: np.ndarray, plan: Plan) -> State:
    """A column that has been constant so far may now show a second level."""
    if not len(constant := np.flatnonzero(state.pooled.covariance.diagonal() + state.reference.steps == 0)):
        return state
    steps = state.reference.steps.copy()
    steps[constant] = Marginals.of(rows[:, constant].astype(float), np.arange(len(rows))).steps
    return _reframed(replace(state, reference=replace(state.reference, steps=steps)), plan)


def _counted(state: State, tally: Tally, left: float) -> State:
    counts = zip(state.groups, tally.group_sizes.tolist(), tally.group_losses.tolist(), strict=True)
    groups = tuple(
        replace(old, n_rows=old.n_rows + size, n_lost=old.n_lost + lost, recent=FADING * old.recent + size)
        for old, size, lost in counts
    )
    scores = (left * state.scores + tally.scores).astype(np.float32) if tally.kept.count else state.scores
    return replace(state, n_counted=state.n_counted + tally.n_counted, scores=scores, groups=groups)


def _reframed(state: State, plan: Plan) -> State:
    """Whiten by the pooled estimates. A frame that was wide for want of rows stops being so."""
    pooled, reference, scorer, groups = state.pooled, state.reference, state.scorer, state.groups
    rule, n = scorer.rule, pooled.n_effective
    if rule.wide and not plan.is_wide(n) and n > ROWS_PER_COLUMN * len(pooled.location):
        rule, groups = replace(rule, wide=False, kept_groups=()), groups[: len(rule.discriminants)]
        reference = reference.narrowed()
    old, new = rule.whitener, reference.whitener(pooled.location, pooled.covariance, n)
    scorer = replace(
        scorer,
        rule=rule.moved(new),
        ranking=scorer.ranking and _carried(scorer.ranking, old, new),
        imputer=scorer.imputer.under(new),
    )
    baseline = state.baseline and state.baseline.moved(old, new)
    return replace(state, scorer=scorer, groups=groups, reference=reference, baseline=baseline)


def _carried(ranking: Whitener, old: Whitener, new: Whitener) -> Whitener | None:
    """The whitener that is to the new one what `ranking` is to the old."""
    if old.rank != new.rank:
        return None
    change = old.whitening @ new.root
    root = ranking.root[: ranking.rank] @ change
    return Whitener.of(new.centre + (ranking.centre - old.centre) @ change, root.T @ root)
