"""Add the groups that a later part shows to those of the rule."""

from dataclasses import replace

import numpy as np

from streamrobust._core.rule import KeptGroup, QuadraticDiscriminant, Rule
from streamrobust._core.ties import HANDFUL
from streamrobust._fit.state import Group, State
from streamrobust._kernels.floats import as_floats
from streamrobust._search.decision import Decision

EXCESS = 3  # a new group has this many times the rows that the past would put there
MOST_GROUPS = 32  # beyond these, a new group takes the place of the one that has lately had the fewest rows

Entry = tuple[QuadraticDiscriminant | KeptGroup, Group]  # a group's cut, and its counts


def outside_dropped_groups(rule: Rule, rows: np.ndarray) -> np.ndarray:
    return as_floats(rows[~rule.cut_off(rows)[: len(rule.discriminants)].any(0)])


def add_groups(state: State, decision: Decision, rows: np.ndarray) -> State:
    """Add the groups of these rows that are not versions of known ones; of wide rows, the dropped ones.

    A heavy tail shows a valley by chance in one part out of several. The past's tail tells such a group.
    """
    rule = state.scorer.rule
    own = replace(decision.rule, kept_groups=()) if rule.wide else decision.rule
    if not own.cuts:
        return state
    members = own.cut_off(rows)
    sizes = members.sum(1)
    n_known = members[:, rule.cut_off(rows).any(0)].sum(1)
    own = own.moved(rule.whitener)
    expected = 0 if rule.wide else state.reference.shares(own.cuts, rows.shape[1]) * len(rows)
    is_new = (sizes >= HANDFUL + EXCESS * expected) & (2 * n_known < sizes)
    new = [(_cuts(own)[i], Group(decision.descriptions[i], 0, 0, 0.0)) for i in np.flatnonzero(is_new)]
    entries = _most_used(list(zip(_cuts(rule), state.groups, strict=True)), len(new)) + new
    entries.sort(key=lambda entry: isinstance(entry[0], KeptGroup))
    rule = replace(
        rule,
        discriminants=tuple(cut for cut, _ in entries if not isinstance(cut, KeptGroup)),
        kept_groups=tuple(cut for cut, _ in entries if isinstance(cut, KeptGroup)),
    )
    return replace(
        state, scorer=replace(state.scorer, rule=rule), groups=tuple(group for _, group in entries)
    )


def _most_used(entries: list[Entry], n_new: int) -> list[Entry]:
    """Those that there is room for beside the new ones, in their order."""
    room = max(max(MOST_GROUPS, len(entries)) - n_new, 0)
    by_use = sorted(range(len(entries)), key=lambda i: -entries[i][1].recent)
    return [entries[i] for i in sorted(by_use[:room])]


def _cuts(rule: Rule) -> list[QuadraticDiscriminant | KeptGroup]:
    return [*rule.discriminants, *rule.kept_groups]
