"""The first and second phase (Algorithms 2 and 3), each with its outer loop that re-whitens."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import chdtri

from streamrobust._engine.passes import Passes
from streamrobust._fit.estimate import Estimate, measure
from streamrobust._fit.gather import gather
from streamrobust._fit.heavy import cut_into_tail
from streamrobust._fit.options import Options
from streamrobust._fit.spectrum import (
    SHAPE_PRODUCTS,
    above,
    full_spectrum,
    looks_gaussian,
    n_products,
    noise_edges,
    shape_spectrum,
)
from streamrobust._stats.core import gaussian_radius2
from streamrobust._stats.lift import Lift
from streamrobust._stats.prune import FALSE_ALARMS, naive_prune
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import WeightedSample
from streamrobust._stats.scores import Spectrum
from streamrobust._stats.settle import BREAKDOWN, Candidate, Settler, members, opposite, resettle
from streamrobust._stats.suspects import filtered_groups, split_groups

MAX_ROUNDS = 16  # a round adds one probe at most; data that needs more is not of the assumed kind
RESERVE = 1  # a pass kept back, in case max_contamination has to be enforced
SLIGHT = 0.001  # a change in the share of dropped rows that leaves the last sketch standing
UNDONE = 0.1  # a finding of which less than this share survives re-whitening was a mirage

LOOSE_EDGE = 5.0  # the first phase's bound on M: honest skewed and heavy-tailed rows stay below it
CLIP_TAIL = 0.01  # the first phase shortens rows to the length that this share of Gaussian rows exceeds

FILTERED = 1.05  # the filter goes on below the noise edge, to this value, to find enough rows to fit
FIRST_REWHITENINGS = 2  # before any sketch: with a tight cluster left in, the radius would close in on it
REWHITENINGS = 8  # between two sketches; the estimate usually stops moving after two
STILL = 0.2  # an estimate that moves by less than this share of its sampling error has stopped


@dataclass(frozen=True)
class Setting:
    """What all rounds of one fit share."""

    options: Options
    pilot: np.ndarray
    n_rows: int  # complete rows in the whole source
    n_held: int
    rng: np.random.Generator
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    estimate: Estimate
    held: WeightedSample
    spectrum: Spectrum | None  # of the kept rows; None if the phase ran out of passes
    plausible: bool = True  # whether the kept rows agree with the phase's assumption
    set_aside: float = 0.0  # the share that a Gaussian fit would drop, if that is why this result replaces it
    discrete: bool = False  # whether no Gaussian fit was tried, because a column's values are mostly equal


def first_phase(data: Passes, rule: Rule, setting: Setting) -> Outcome:
    """Filter under the sole assumption that fourth moments are bounded."""
    held, centered = WeightedSample.uniform(setting.pilot), setting.options.assume_centered
    estimate = measure(data, rule, False, centered)
    for _ in range(MAX_ROUNDS):
        if data.remaining < SHAPE_PRODUCTS + 2 + RESERVE:
            return Outcome(estimate, held, None)
        lift = Lift(rule, chdtri(max(rule.frame.rank, 1), CLIP_TAIL))
        spectrum = shape_spectrum(data, lift, LOOSE_EDGE, setting.rng)
        _record(setting, "first", estimate, spectrum, LOOSE_EDGE)
        large = above(spectrum, LOOSE_EDGE)
        if not len(large.values):
            break
        held = gather(data, estimate, lift, large, setting.n_held, setting.rng)
        settler = Settler(held, rule, False, setting.n_rows, setting.options.max_contamination)
        finding = settler.discover(filtered_groups(settler, lift, large.vectors, LOOSE_EDGE / 2))
        if finding is None:
            break
        rule = _recentred(rule, finding, held, setting)
        estimate, before = measure(data, rule, False, centered), estimate
        too_many = before.dropped_share <= setting.options.max_contamination < estimate.dropped_share
        if too_many or _lost_rank(before, estimate):
            return Outcome(before, held, spectrum)
        if _came_to_nothing(finding, before, estimate):
            break
    return Outcome(estimate, held, spectrum)


def _recentred(rule: Rule, finding: Candidate, held: WeightedSample, setting: Setting) -> Rule:
    """Whiten by a core that is free of the groups found so far, and start again from all rows."""
    pilot, found = setting.pilot, Rule(finding.frame, rule.radius2, (finding.probe,))
    probed = np.any(members(pilot, rule) + members(pilot, found), axis=0)
    most = max(setting.options.max_contamination - probed.mean(), 0)
    bare = naive_prune(pilot[~probed], setting.n_rows, setting.options.assume_centered, most)
    return resettle(
        held,
        [*members(held.rows, rule), finding.members],
        bare,
        False,
        setting.n_rows,
        setting.options.max_contamination,
    )


def second_phase(data: Passes, estimate: Estimate, held: WeightedSample, setting: Setting) -> Outcome:
    """Filter until the kept rows' fourth moments are the Gaussian's, to within sampling noise."""
    coarse, may_refuse = estimate, setting.options.model == "auto"
    estimate = _rewhiten(data, estimate, held, setting, FIRST_REWHITENINGS)
    for _ in range(MAX_ROUNDS):
        before, lift, edges = estimate, Lift(estimate.rule), noise_edges(estimate)
        if data.remaining < n_products(lift.d) + 2 + RESERVE:
            return Outcome(estimate, held, None)
        spectrum = full_spectrum(data, lift, setting.rng)
        _record(setting, "second", estimate, spectrum, edges[1])
        held = gather(data, estimate, lift, above(spectrum, edges[1]), setting.n_held, setting.rng)
        finding = _find_group(held, lift, spectrum, edges, setting)
        if finding is not None:
            groups = [finding.members, *members(held.rows, lift.rule), opposite(held.rows, finding)]
            rule = resettle(held, groups, Rule(finding.frame, lift.rule.radius2), True, setting.n_rows)
            estimate = measure(data, rule, True, setting.options.assume_centered)
        if finding is not None or estimate.movement() > STILL:
            estimate = _rewhiten(data, estimate, held, setting, REWHITENINGS)
        if estimate.dropped_share > BREAKDOWN or (may_refuse and _lost_rank(coarse, estimate)):
            return Outcome(before, held, spectrum, plausible=False)
        if may_refuse and finding is not None and cut_into_tail(held, before, estimate):
            return Outcome(before, held, spectrum, looks_gaussian(spectrum, before))
        if _came_to_nothing(finding, before, estimate):
            return Outcome(estimate, held, spectrum, looks_gaussian(spectrum, before))
    return Outcome(estimate, held, spectrum, plausible=False)


def _find_group(
    held: WeightedSample, lift: Lift, spectrum: Spectrum, edges: tuple[float, float], setting: Setting
) -> Candidate | None:
    settler = Settler(held, lift.rule, True, setting.n_rows)
    filtered = filtered_groups(settler, lift, above(spectrum, edges[1]).vectors, FILTERED)
    pruned = settler.distances > lift.rule.radius2  # perhaps the far side of a group that reaches inside
    return settler.discover(chain(filtered, split_groups(settler, spectrum, edges), [pruned]))


def _rewhiten(
    data: Passes, estimate: Estimate, held: WeightedSample, setting: Setting, most: int
) -> Estimate:
    """Whiten by the last estimate and start again from all rows, until the estimate stops moving."""
    for _ in range(most):
        if data.remaining <= RESERVE or estimate.dropped_share > BREAKDOWN:
            break
        frame = estimate.frame()
        bare = Rule(frame, gaussian_radius2(frame.rank, estimate.n_kept, FALSE_ALARMS / setting.n_rows))
        rule = resettle(held, members(held.rows, estimate.rule), bare, True, setting.n_rows)
        estimate = measure(data, rule, True, setting.options.assume_centered)
        if estimate.movement() < STILL:
            break
    return estimate


def _came_to_nothing(finding: Candidate | None, before: Estimate, after: Estimate) -> bool:
    """Whether a round left the dropped rows much as they were, so that another would only repeat it."""
    expected = SLIGHT if finding is None else UNDONE * finding.gain
    return abs(after.dropped_share - before.dropped_share) <= expected


def _lost_rank(before: Estimate, after: Estimate) -> bool:
    """Whether a round dropped all the rarer values of a discrete column, which are no corruption."""
    return after.frame().rank < before.frame().rank


def _record(setting: Setting, phase: str, estimate: Estimate, spectrum: Spectrum, edge: float) -> None:
    setting.history.append(
        {
            "phase": phase,
            "rows": estimate.n_complete,
            "dropped": estimate.n_dropped,
            "probes": len(estimate.rule.probes),
            "edge": edge,
            "spectrum": spectrum.values.tolist(),
        }
    )
