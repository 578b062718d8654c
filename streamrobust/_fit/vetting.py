"""Fit the rule to a further part of a stream: the groups that are new in it, and the radius."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.rule import KeptGroup, QuadraticDiscriminant, Rule
from streamrobust._core.sample import canonical_order
from streamrobust._core.ties import HANDFUL
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._fit.learning import Learning
from streamrobust._fit.phases import Setting
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import FEWEST_ROWS, ROWS_PER_COLUMN, gathered_rows, pilot_rows
from streamrobust._fit.state import Group, State
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import shortened
from streamrobust._search import wide
from streamrobust._search.decision import FEW_ROWS, Decision, decide
from streamrobust._search.lift import Lift
from streamrobust._search.partition import Limits
from streamrobust._search.prune import gaussian_radius2

BENT = 2.0  # a part with this many times the past's variance along some direction cannot be its own frame
STAND_INS = 4  # for the past, for each row of such a part: even all of its rows may then be dropped
EXCESS = 3  # a new group has this many times the rows that the past would put there
MOST_GROUPS = 32  # beyond these, a new group takes the place of the one that has lately had the fewest rows
MOST_VALUES = 2**22  # of a sample are whitened at once


def vetted(
    data: Passes, plan: Plan, state: State, rows: np.ndarray, n_counted: int, left: float
) -> tuple[State, list[dict[str, Any]]]:
    """`rows` are a sample, without gaps. The share `left` of the past's weight remains after the part."""
    options, rule, d = plan.options, state.scorer.rule, rows.shape[1]
    rows = rows[: max(MOST_VALUES // d, pilot_rows(d))]
    fresh = as_floats(rows[~_grouped(rule, rows, len(rule.discriminants))])
    is_bent = _is_bent(state, fresh[: pilot_rows(d)])
    enough = 2 * FEWEST_ROWS if rule.wide else max(ROWS_PER_COLUMN * d, 2 * FEWEST_ROWS)
    history: list[dict[str, Any]] = []
    is_gaussian = options.model == "gaussian"
    if (is_bent or len(fresh) >= enough) and np.isfinite(state.reference.margin):
        searched = _padded(state, fresh[: pilot_rows(d)]) if is_bent else fresh
        limits = Limits(max(n_counted, len(searched)), options.max_contamination, options.least_separation)
        setting = Setting(limits, gathered_rows(d, data.sizing_limit), rule.wide, history)
        pilot = searched if rule.wide else searched[: pilot_rows(d)]
        learning = Learning(data, searched, pilot, searched[:0], setting, False, state.reference.margin)
        law = "heavy-tailed" if is_bent and not state.gaussian else options.model
        partition = learning.learnt(None)[0]
        found = wide.decide(partition, limits) if rule.wide else decide(partition, limits, law)
        is_gaussian = is_gaussian or (found.gaussian and len(fresh) > FEW_ROWS)
        state = _with_groups(replace(state, gaussian=found.gaussian), found, fresh)
    rule, n_rows = state.scorer.rule, state.n_counted + n_counted
    distances = rule.whitener.distances(fresh[~_grouped(rule, fresh, len(rule.discriminants))])
    reference = state.reference.extended(distances, left)
    radius2 = gaussian_radius2(rule.whitener.rank, state.pooled.n_effective, n_rows)
    if rule.wide or not is_gaussian:
        radius2 = reference.radius2(radius2, rule.whitener.rank, n_rows)
    scorer = replace(state.scorer, rule=replace(rule, radius2=radius2))
    return replace(state, scorer=scorer, reference=reference), history


def _grouped(rule: Rule, rows: np.ndarray, count: int | None = None) -> np.ndarray:
    """The mask of the rows in the rule's first groups."""
    if not rule.cuts[:count]:
        return np.zeros(len(rows), bool)
    return np.logical_or.reduce(rule.cut_off(rows)[:count])


def _is_bent(state: State, rows: np.ndarray) -> bool:
    """Beyond Marchenko and Pastur's edges, for the part and for the past."""
    rule, n_past = state.scorer.rule, state.pooled.n_effective
    rank = rule.whitener.rank
    if rule.wide or not rank or len(rows) < 2 * HANDFUL or n_past < ROWS_PER_COLUMN * rank:
        return False
    white, distances = rule.whitener.whiten(rows)
    short = shortened(white, Lift(rule).scales(distances), rank)[:, :-1]
    edge = ((1 + np.sqrt(rank / len(rows))) / (1 - np.sqrt(rank / n_past))) ** 2
    return bool(np.linalg.eigvalsh(short.T @ short)[-1] / len(rows) > BENT * edge)


def _padded(state: State, rows: np.ndarray) -> np.ndarray:
    """With Gaussian rows that stand in for the past. Their tied columns are the part's, with their levels."""
    count = max(STAND_INS * len(rows), ROWS_PER_COLUMN * rows.shape[1], 2 * FEW_ROWS)
    tied = np.where(state.reference.steps > 0, np.resize(rows, (count, rows.shape[1])), np.nan)
    law = Conditional.of(Whitener.of(state.pooled.location, state.pooled.covariance))
    both = np.vstack([rows, law.drawn(as_floats(tied), 0, 1.0)])
    return as_floats(both[canonical_order(both)])


def _with_groups(state: State, found: Decision, rows: np.ndarray) -> State:
    """Add the groups that are not versions of kept ones. Of wide rows, only the dropped ones are added.

    A heavy tail shows a valley by chance in one part out of several. The past's tail tells such a group.
    """
    rule = state.scorer.rule
    own = replace(found.rule, kept_groups=()) if rule.wide else found.rule
    if not own.cuts:
        return state
    members = own.cut_off(rows)
    sizes, own = members.sum(1), own.moved(rule.whitener)
    usual = 0 if rule.wide else state.reference.shares(own.cuts, rows.shape[1]) * len(rows)
    is_new = (sizes >= HANDFUL + EXCESS * usual) & (2 * members[:, _grouped(rule, rows)].sum(1) < sizes)
    entries = list(zip(_parts(rule), state.groups, strict=True))
    added = [
        (part, Group(found.descriptions[i], 0, 0, 0.0)) for i, part in enumerate(_parts(own)) if is_new[i]
    ]
    room = max(max(MOST_GROUPS, len(entries)) - len(added), 0)
    staying = sorted(sorted(range(len(entries)), key=lambda i: -entries[i][1].recent)[:room])
    entries = sorted([entries[i] for i in staying] + added, key=lambda entry: isinstance(entry[0], KeptGroup))
    rule = replace(
        rule,
        discriminants=tuple(part for part, _ in entries if not isinstance(part, KeptGroup)),
        kept_groups=tuple(part for part, _ in entries if isinstance(part, KeptGroup)),
    )
    return replace(
        state, scorer=replace(state.scorer, rule=rule), groups=tuple(group for _, group in entries)
    )


def _parts(rule: Rule) -> list[QuadraticDiscriminant | KeptGroup]:
    return [*rule.discriminants, *rule.kept_groups]
