"""Let the rule whiten by the pooled estimates. Each group's cut stays where it is."""

from dataclasses import replace

from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import ROWS_PER_COLUMN
from streamrobust._fit.state import State


def reframe(state: State, plan: Plan) -> State:
    pooled = state.pooled
    n_rows = pooled.n_effective
    if (
        state.scorer.rule.wide
        and not plan.is_wide(n_rows)
        and n_rows > ROWS_PER_COLUMN * len(pooled.location)
    ):
        state = _as_tall(state)
    scorer = state.scorer
    old = scorer.rule.whitener
    new = state.reference.whitener(pooled.location, pooled.covariance, n_rows)
    scorer = replace(
        scorer,
        rule=scorer.rule.moved(new),
        ranking=_move_ranking(scorer, new),
        imputer=scorer.imputer.under(new),
    )
    return replace(state, scorer=scorer, baseline=state.baseline and state.baseline.moved(old, new))


def _as_tall(state: State) -> State:
    """A stream that was wide for want of rows has enough of them. Its kept topics are forgotten."""
    rule = replace(state.scorer.rule, wide=False, kept_groups=())
    return replace(
        state,
        scorer=replace(state.scorer, rule=rule),
        groups=state.groups[: len(rule.discriminants)],
        reference=state.reference.narrowed(),
    )


def _move_ranking(scorer: Scorer, new: Whitener) -> Whitener | None:
    """The whitener that is to the new frame what the ranking is to the old."""
    old = scorer.rule.whitener
    ranking = scorer.ranking
    if ranking is None or old.rank != new.rank:
        return None
    change = old.whitening @ new.root
    root = ranking.root[: ranking.rank] @ change
    return Whitener.of(new.centre + (ranking.centre - old.centre) @ change, root.T @ root)
