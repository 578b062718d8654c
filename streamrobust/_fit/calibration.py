"""Keep the state's histogram of scores true of new rows, so that p-values and the false alarm rate hold.

Where the frame rests on few rows, they count with the scores that they would have if left out. When an update
changes the scorer, the earlier counts are carried over to the new one.
"""

from dataclasses import replace

import numpy as np

from streamrobust._core.ranking import EDGES, ORDINARY_BINS, distance_of, grade_of
from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._fit.left_out import LeftOut, frame_scale, needs_folds, stretch_of
from streamrobust._fit.screening import Screening
from streamrobust._fit.state import State
from streamrobust._fit.tally import Tally
from streamrobust._kernels.floats import as_floats
from streamrobust._search.prune import GAP


def calibrate(state: State, screening: Screening, tally: Tally, past_share: float) -> State:
    """Count the part's scores in a state that has its other sums, and its final frame."""
    if screening.earlier is None:
        state = _count_first_part(state, screening, tally)
    else:
        state = _count_later_part(state, screening.earlier, screening, tally, past_share)
    return replace(state, scores=state.scores.astype(np.float32))


def _count_first_part(state: State, screening: Screening, tally: Tally) -> State:
    if screening.scores is not None:
        return replace(state, scores=screening.scores * tally.scores.sum())
    if screening.rows is None:
        return replace(state, scores=tally.scores)
    rows = as_floats(screening.rows)
    scored = state.scorer(rows)
    if _has_odd_batches(tally) or not scored.kept.any():  # then all rows are given the mean leverage
        scores = _carry(tally.scores, state.scorer, state.scorer, _mean_stretch(state))
        return replace(state, scores=scores)
    if needs_folds(scored.rows.trusted):
        left_out = LeftOut.of_folds(state, scored)
        state = replace(state, scorer=_widen_radius(left_out, tally.n_lost))
        left_out = replace(left_out, scored=state.scorer(rows))
    else:
        left_out = LeftOut.of_first_part(state, scored)
    return replace(state, scores=left_out.shares() * tally.kept.count)


def _count_later_part(
    state: State, earlier: State, screening: Screening, tally: Tally, past_share: float
) -> State:
    stretch = 1.0
    if state.scorer.rule.whitener is not earlier.scorer.rule.whitener:
        stretch = _expected_distance2(state) / _expected_distance2(earlier)
    old = _carry(earlier.scores, earlier.scorer, state.scorer, stretch)
    if not tally.kept.count:
        return replace(state, scores=old)
    new = _carry(tally.scores, screening.scorer, state.scorer, stretch)
    if screening.rows is not None and not _has_odd_batches(tally):
        rows = as_floats(screening.rows)
        kept = screening.scorer(rows).kept
        if kept.any():
            n_kept = max(tally.n_counted - tally.n_dropped, int(kept.sum()))
            weight = tally.kept.count / state.pooled.weight / n_kept
            new = LeftOut.of_later_part(state, state.scorer(rows), kept, weight).shares() * tally.kept.count
        # The scores under a frame of fewer rows were more spread out, so they count for less.
        old *= min(earlier.pooled.n_effective / state.pooled.n_effective, 1)
    return replace(state, scores=past_share * old + new)


def _has_odd_batches(tally: Tally) -> bool:
    """A sample does not tell which of its rows were left out with an odd batch."""
    return tally.n_dropped > tally.n_lost


def _widen_radius(left_out: LeftOut, n_lost: int) -> Scorer:
    """The scorer with a radius that the kept rows would lie within as new rows, and no dropped row does.

    The search placed the radius among rows whose gaps it had filled by their own law.
    """
    scored = left_out.scored
    rule = scored.scorer.rule
    lost = ~scored.kept & ~scored.missing
    if np.count_nonzero(lost) < n_lost:  # the sample lacks some, which might lie anywhere
        return scored.scorer
    wanted = GAP * np.max((scored.distances * left_out.in_frame)[scored.kept]) / rule.level
    unbounded = replace(rule, radius2=np.inf).place(scored.rows.filled, scored.rows.n_gaps)
    by_radius = lost & ~(unbounded.abnormality > rule.level)
    allowed = scored.distances[by_radius].min(initial=np.inf) / rule.level / GAP
    radius2 = max(rule.radius2, float(min(wanted, allowed)))
    return replace(scored.scorer, rule=replace(rule, radius2=radius2))


def _carry(counts: np.ndarray, old: Scorer, new: Scorer, stretch: float) -> np.ndarray:
    """A histogram of the old scorer's scores as one of the new, whose distances are `stretch` times those."""
    edges = EDGES[:ORDINARY_BINS]
    if new.ranking is None:
        distances = edges * new.rule.radius2 / stretch
    else:
        distances = distance_of(edges, new.ranking.rank) / stretch
    old_edges = distances / old.rule.radius2 if old.ranking is None else grade_of(distances, old.ranking.rank)
    below = np.cumsum(counts[:ORDINARY_BINS], dtype=float)
    moved = np.interp(old_edges, edges, below)
    moved[-1] = below[-1]  # no kept row is lost
    return np.append(np.diff(moved, prepend=0), counts[ORDINARY_BINS:])


def _expected_distance2(state: State) -> float:
    """A new row's mean squared distance in the whitener that ranks it, by generalized cross-validation."""
    whitener = state.scorer.ranking or state.scorer.rule.whitener
    return _fitted_distance2(whitener, state) * _mean_stretch(state) or 1.0


def _mean_stretch(state: State) -> float:
    fitted = _fitted_distance2(state.scorer.rule.whitener, state)
    return float(stretch_of((1 + frame_scale(state) * fitted) / state.pooled.n_effective))


def _fitted_distance2(whitener: Whitener, state: State) -> float:
    """The mean squared distance of the rows behind the estimates."""
    whitening = whitener.whitening[:, : whitener.rank]
    return float(np.vdot(whitening, state.pooled.covariance @ whitening))
