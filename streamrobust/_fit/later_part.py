"""The rule for a further part of a stream, which is held to the rows before it.

The part is scored in their frame, which it cannot bend. It is searched for new groups if it is large enough.
If its other rows still vary much more than the earlier ones did, then those of them go that lie farther out
than nearly all earlier rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.fence import Fence, within
from streamrobust._core.sample import EVEN_ROWS, canonical_order
from streamrobust._core.shrinkage import Target
from streamrobust._core.ties import HANDFUL, Marginals
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._fit.cells import CompleteCells
from streamrobust._fit.left_out import overfits
from streamrobust._fit.new_groups import add_groups, outside_dropped_groups
from streamrobust._fit.plan import Plan
from streamrobust._fit.reframe import reframe
from streamrobust._fit.sample import Sample
from streamrobust._fit.screening import Findings, Screening
from streamrobust._fit.searches import Search, TallSearch, WideSearch
from streamrobust._fit.sizes import ROWS_PER_COLUMN, are_few, pilot_rows
from streamrobust._fit.state import State, wants_target
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import shortened
from streamrobust._search.decision import FEW_ROWS, Decision
from streamrobust._search.lift import Lift
from streamrobust._search.partition import Limits
from streamrobust._search.prune import gaussian_radius2

WIDER = 2.0  # times the earlier rows' variance along some direction, beyond what chance gives, is a change
STAND_INS = 4  # for the past, for each row of a changed part: even all of its rows may then be dropped
MOST_VALUES = 2**22  # of a sample are whitened at once


@dataclass(frozen=True)
class EarlierRows:
    state: State

    def screening(self, sample: Sample, data: Passes, plan: Plan) -> Screening:
        state = self.state
        start = None
        if plan.needs_filling(sample) and not state.scorer.rule.wide:
            start = np.vstack([state.pooled.location, state.pooled.covariance])
        if not len(sample.rows):
            return Screening(state, Findings(), start, earlier=state)

        d = len(plan.labels)
        rows = state.scorer.imputer.drawn(as_floats(sample.rows[: max(MOST_VALUES // d, pilot_rows(d))]), 0)
        n_counted = plan.n_counted(sample)
        state = _add_levels(state, rows, plan)
        rows = outside_dropped_groups(state.scorer.rule, rows)
        found = _search(state, rows, n_counted, data, plan)
        state = found.state

        # Small parts could widen the frame a little at a time, and without end. So once enough rows have set
        # it, it follows only parts that have bounded their own tails, or a drift that the user expects.
        is_young = state.pooled.n_effective < max(ROWS_PER_COLUMN * d, 2 * FEW_ROWS)
        must_follow = is_young or plan.options.half_life is not None
        state = _place_radius(state, state.n_counted + n_counted)
        kept = as_floats(rows[state.scorer(rows).kept & within(found.fences, rows)])
        white, distances = state.scorer.rule.whitener.whiten(kept)
        is_wider = _is_wider(state, white)
        part_radius2 = state.reference.reach2(plan.options.least_separation) if is_wider else np.inf
        moves_frame = must_follow or (found.is_own_frame and not is_wider)
        if moves_frame:
            state = replace(
                state,
                reference=state.reference.extended(np.minimum(distances, part_radius2), plan.past_share),
            )
            state = _place_radius(state, state.n_counted + n_counted)
        sharpens_frame = moves_frame and overfits(state.pooled.n_effective, d)
        return Screening(
            state=_add_target(state, kept, plan),
            findings=found.findings,
            start=start,
            fences=found.fences,
            radius2=part_radius2,
            moves_frame=moves_frame,
            rows=sample.rows[: pilot_rows(d)].copy() if sharpens_frame else None,
            earlier=self.state,
        )


@dataclass(frozen=True)
class Searched:
    state: State  # with the part's new groups
    findings: Findings
    fences: tuple[Fence, ...] = ()
    is_own_frame: bool = False  # whether the part was searched by itself, as a first one is


def _search(state: State, rows: np.ndarray, n_counted: int, data: Passes, plan: Plan) -> Searched:
    """A part is searched by itself if it is large, and much like the past. A changed one gets stand-ins."""
    model = plan.options.model
    # A few rows pass as Gaussian whatever their law, so that finding must not last.
    state = replace(state, gaussian=model == "gaussian" or (state.gaussian and state.n_counted > FEW_ROWS))
    d = rows.shape[1]
    enough = _search_of(state).fewest_rows(d)
    if not np.isfinite(state.reference.margin):  # a wide table that is made of groups, of which none may go
        return Searched(state, Findings(), is_own_frame=len(rows) >= enough)
    if _has_changed(state, rows[: pilot_rows(d)]):
        padded = _with_stand_ins(state, rows[: pilot_rows(d)])
        decision, findings = _decide(
            state, padded, n_counted, model if state.gaussian else "heavy-tailed", data, plan
        )
        return Searched(add_groups(state, decision, rows), findings)
    if len(rows) < enough:
        return Searched(state, Findings())
    decision, findings = _decide(state, rows, n_counted, model, data, plan)
    gaussian = decision.gaussian and (state.gaussian or len(rows) > FEW_ROWS)
    state = add_groups(replace(state, gaussian=gaussian), decision, rows)
    return Searched(state, findings, decision.rule.fences, is_own_frame=True)


def _search_of(state: State) -> type[Search]:
    return WideSearch if state.scorer.rule.wide else TallSearch


def _decide(
    state: State, rows: np.ndarray, n_counted: int, model: str, data: Passes, plan: Plan
) -> tuple[Decision, Findings]:
    limits = Limits(max(n_counted, len(rows)), plan.options.max_contamination, plan.options.least_separation)
    search = _search_of(state)(data, rows, limits, state.reference.margin)
    found, _ = CompleteCells().search(search)
    return search.decide(found, model), Findings(history=search.history)


def _place_radius(state: State, n_rows: int) -> State:
    rule = state.scorer.rule
    rank = rule.whitener.rank
    radius2 = gaussian_radius2(rank, state.reference.n_rows(state.pooled.n_effective), n_rows)
    if rule.wide or not state.gaussian:
        radius2 = state.reference.radius2(radius2, rank, n_rows)
    return replace(state, scorer=replace(state.scorer, rule=replace(rule, radius2=radius2)))


def _has_changed(state: State, rows: np.ndarray) -> bool:
    """Whether so many rows differ from the past that they cannot be their own frame."""
    rule = state.scorer.rule
    if rule.wide or len(rows) < 2 * HANDFUL:
        return False
    white, distances = rule.whitener.whiten(rows)
    short = shortened(white, Lift(rule).scales(distances), rule.whitener.rank)  # a few far rows are no change
    return _is_wider(state, short)


def _is_wider(state: State, white: np.ndarray) -> bool:
    """Whether some white rows' top variance is beyond Marchenko and Pastur's edges for them and the past."""
    rule = state.scorer.rule
    rank = rule.whitener.rank
    n_past = state.reference.n_rows(state.pooled.n_effective)
    if rule.wide or not rank or not len(white) or are_few(n_past, rank):
        return False
    white = white[:, :rank]
    edge = ((1 + np.sqrt(rank / len(white))) / (1 - np.sqrt(rank / n_past))) ** 2
    return bool(np.linalg.eigvalsh(white.T @ white)[-1] / len(white) > WIDER * edge)


def _with_stand_ins(state: State, rows: np.ndarray) -> np.ndarray:
    """Add Gaussian rows that stand in for the past. Their tied columns are the part's, with their levels."""
    count = max(STAND_INS * len(rows), ROWS_PER_COLUMN * rows.shape[1], 2 * FEW_ROWS)
    tied = np.where(state.reference.steps > 0, np.resize(rows, (count, rows.shape[1])), np.nan)
    law = Conditional.of(Whitener.of(state.pooled.location, state.pooled.covariance))
    both = np.vstack([rows, law.drawn(as_floats(tied), 0, 1.0)])
    return as_floats(both[canonical_order(both)])


def _add_levels(state: State, rows: np.ndarray, plan: Plan) -> State:
    """A column that has been constant so far may now show a second level."""
    constant = np.flatnonzero(state.pooled.covariance.diagonal() + state.reference.steps == 0)
    if not len(constant):
        return state
    steps = state.reference.steps.copy()
    steps[constant] = Marginals.of(rows[:, constant].astype(float), np.arange(len(rows))).steps
    if not steps[constant].any():
        return state
    return reframe(replace(state, reference=replace(state.reference, steps=steps)), plan)


def _add_target(state: State, kept: np.ndarray, plan: Plan) -> State:
    """The target of shrinkage, if that has only now been asked for."""
    is_wanted = wants_target(plan.options, state.pooled.n_effective, kept.shape[1])
    if state.target is None and is_wanted and len(kept) > 1:
        return replace(state, target=Target.of(kept[:EVEN_ROWS]))
    return state
