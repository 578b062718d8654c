"""The search of a wide table: rows are whitened under a ridge, and groups are cut off by hyperplanes."""

from dataclasses import replace

import numpy as np

from streamrobust._core.fence import within
from streamrobust._core.rule import KeptGroup
from streamrobust._core.sample import OVERRUN, WeightedSample
from streamrobust._search.bound import first_phase
from streamrobust._search.candidates import Candidate, distinct, refit, union
from streamrobust._search.concentration import (
    bulk_share,
    c_steps,
    column_ridge,
    initial_subset,
    radius2_of,
    reweight,
)
from streamrobust._search.decision import Decision, Description, largest
from streamrobust._search.hyperplanes import Hyperplane, novelties, regressed_groups
from streamrobust._search.partition import CLASSES, NEAR, Limits, Partition, choose, starting_rows
from streamrobust._search.prune import Whitened
from streamrobust._search.valley import FAR

FEW_GROUPS = 4  # among wide rows, more small groups than this are topics
MOST_NAMED = 20  # columns of a group; a reader can use no longer list
LEAST_NOVELTY = 0.01  # keeps the order among the groups that have none


def pruned(
    sample: WeightedSample, limits: Limits, margin: float, ungrouped: np.ndarray | bool = True
) -> Whitened:
    """Put the fences and the radius around the `ungrouped` rows, and whiten by those within."""
    ungrouped = ungrouped & (sample.weights > 0)
    start = starting_rows(sample, ungrouped)
    bulk = bulk_share(limits.max_contamination)
    subset = initial_subset(sample, start, bulk)
    ridge = column_ridge(sample, subset)
    frame, _ = c_steps(sample, start, bulk, subset, ridge)
    fences = first_phase(sample, start, frame, bulk, margin)
    distances = frame.distances
    del frame  # its whitened rows are as large as the sample
    near = distances <= radius2_of(distances[ungrouped], sample.rows.shape[1], limits.n_rows)
    return reweight(sample, limits.n_rows, ungrouped, near, fences, ridge)


def search(known: Partition, limits: Limits) -> Partition:
    """Topics and classes show as groups here by the hundred, at any margin. Such groups are only listed."""
    rows = known.rows
    dropped = [group for group in known.groups if group.dropped]
    if limits.min_separation is not None:
        return _drop_groups(known, regressed_groups(rows, room=1.0), [], limits)
    groups = regressed_groups(rows, limits.max_contamination)
    apart = union(dropped + groups, rows.sample) | ~within(rows.fences, rows.sample.rows)
    may_be_topics = all(group.margin < FAR for group in dropped)  # topics can show over several rounds
    if may_be_topics and rows.sample.weights @ apart > limits.max_contamination + OVERRUN:
        return _keep_topics(rows, [replace(group, dropped=False) for group in dropped] + groups, limits)
    small = [group for group in groups if group.share <= limits.max_contamination / FEW_GROUPS]
    large = [group for group in groups if group.share > limits.max_contamination / FEW_GROUPS]
    if len(small) > FEW_GROUPS:
        return _drop_groups(known, large, small, limits)
    return _drop_groups(known, groups, [], limits)


def _drop_groups(
    known: Partition, groups: list[Candidate], topics: list[Candidate], limits: Limits
) -> Partition:
    """Drop those of the new `groups` that stand apart. If there are none, the search has settled."""
    before = [group for group in known.groups if group.dropped]
    groups = choose(before + groups, NEAR, limits)
    dropped = [group for group in groups if group.dropped]
    if len(dropped) == len(before):
        return Partition(known.rows, tuple(groups + topics), known.margin, settled=True)
    sample = known.rows.sample
    rows = pruned(sample, limits, known.margin, ~union(dropped, sample))
    return Partition(rows, tuple(distinct(refit(rows, group) for group in dropped)), known.margin)


def _keep_topics(rows: Whitened, groups: list[Candidate], limits: Limits) -> Partition:
    """C-steps and fences may have left whole topics out. They count again, within the margin of classes."""
    new = pruned(rows.sample, limits, CLASSES) if rows.fences or not rows.ungrouped.all() else rows
    reach2 = new.usual_distance2 + CLASSES**2
    lost = [group for group in groups if new.radius2 < np.median(new.distances[group.members]) < reach2]
    if lost:
        near = new.kept | union(lost, new.sample)
        new = reweight(new.sample, limits.n_rows, new.ungrouped, near, new.fences, new.ridge)
    if new is not rows:
        change = rows.whitener.from_white(new.whitener)
        groups = [replace(group, discriminant=group.discriminant.moved(*change)) for group in groups]
    return Partition(new, tuple(groups), margin=np.inf, settled=True)


def decide(found: Partition, limits: Limits) -> Decision:
    """Wide rows cannot be tested for a law, and are ranked by their distance in the search's frame."""
    rows = found.rows
    kept = (KeptGroup(group.discriminant, rows.radius2) for group in found.groups if not group.dropped)
    rule = replace(found.rule, kept_groups=tuple(kept), wide=True)
    least = limits.min_separation or FAR
    large = limits.max_contamination / FEW_GROUPS
    apart = (g for g in found.groups if g.dropped or (g.margin >= least and g.share > large))
    share = float(rows.sample.weights @ union(apart, rows.sample))
    descriptions = tuple(
        _describe(rows, group, novelty)
        for group, novelty in zip(found.groups, novelties(found.groups).tolist(), strict=True)
    )
    return Decision(
        rule,
        descriptions,
        ranking=None,
        gaussian=False,
        plausible=True,
        apart=share if share < 0.5 else 0.0,  # a majority is the table's classes
        wild_columns=(),
    )


def _describe(rows: Whitened, group: Candidate, novelty: float) -> Description:
    """A column's Shapley value in a linear score is its own term."""
    assert isinstance(group.shape, Hyperplane)
    terms = (rows.sample.rows[group.members].mean(0) - rows.whitener.centre) * group.shape.normal
    influence = group.separation * (1 if group.dropped else max(novelty, LEAST_NOVELTY))
    return Description(group.separation, largest(abs(terms))[:MOST_NAMED], influence)
