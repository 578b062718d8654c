"""One round of the search of a tall table, in memory: test the proposed groups, and choose those to drop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamrobust._core.fence import Fence
from streamrobust._core.rule import Rule
from streamrobust._core.sample import EVEN_ROWS, WeightedSample
from streamrobust._core.whitener import Whitener
from streamrobust._search.bound import first_phase
from streamrobust._search.candidates import Candidate, add_candidates, distinct, refit, union
from streamrobust._search.concentration import bulk_share, c_steps, initial_subset
from streamrobust._search.filter import multiplicative_weights_filter
from streamrobust._search.lift import Lift
from streamrobust._search.partition import (
    CLASSES,
    GROWTH,
    NEAR,
    Limits,
    Partition,
    Sketch,
    choose,
    compact,
    is_apart,
    starting_rows,
)
from streamrobust._search.proposals import mirror_images, proposals
from streamrobust._search.prune import Whitened, naive_prune, whitened_by
from streamrobust._search.valley import CLEAR, FAR

SLIGHT = 0.05  # a round that changes no deviation by more than this share leaves its sketch standing


def pruned(
    sample: WeightedSample, limits: Limits, margin: float, groups: Sequence[Candidate] = ()
) -> Whitened:
    """Find the bulk, put the fences and the radius around it, and whiten by the ungrouped rows within.

    The first phase counts the dropped groups too, but for those that would make up the bulk. Otherwise, to
    find a group at the far end of a tail would let the rest of that tail back in.
    """
    share = bulk_share(limits.max_contamination)
    among = starting_rows(sample, sample.weights > 0, _remote(sample, groups, limits))
    frame, bulk = c_steps(sample, among, share, initial_subset(sample, among, share))
    if inner := _dropped_in(bulk, groups):
        among = among & ~union(inner, sample)
        frame, bulk = c_steps(sample, among, share, initial_subset(sample, among, share))
    if sample.marginals.steps.any():  # the C-steps dither tied columns more than the rule will
        frame = whitened_by(sample, bulk)
    fences = first_phase(sample, among, frame, share, margin)
    del frame  # its whitened rows are as large as the sample
    return _within(sample, bulk, fences, groups, limits)


def _dropped_in(bulk: np.ndarray, groups: Sequence[Candidate]) -> list[Candidate]:
    """The dropped groups that have most of their rows in the bulk."""
    return [
        group for group in groups if group.dropped and 2 * (bulk & group.members).sum() > group.members.sum()
    ]


def _within(
    sample: WeightedSample,
    bulk: np.ndarray,
    fences: tuple[Fence, ...],
    groups: Sequence[Candidate],
    limits: Limits,
) -> Whitened:
    """Whiten by the rows in no dropped group. A fence that cuts off none of those is left out."""
    ungrouped = (sample.weights > 0) & ~union((group for group in groups if group.dropped), sample)
    start = starting_rows(sample, ungrouped, _remote(sample, groups, limits))
    needed = tuple(fence for fence in fences if (fence.scores(sample.rows)[start] > 1).any())
    return replace(naive_prune(sample, limits.n_rows, ungrouped, start, needed), bulk=bulk)


def search(
    known: Partition, sketch: Sketch, sample: WeightedSample, limits: Limits, blind: bool
) -> Partition:
    """One round. `sketch` is of the rows that `known` keeps. `sample` is its own, or a new one."""
    has_large = len(sketch.large) > 0
    is_same_sample = sample is known.rows.sample
    if known.suspects is not None and is_same_sample and not has_large:  # where the paper's filter ends
        return replace(known, suspects=np.zeros_like(known.suspects), settled=True, sketch=None)

    rule = known.rule
    margin = known.margin
    rows = known.rows
    groups = list(known.groups)
    if not is_same_sample:
        rows, groups = _rewhiten(sample, _groups_in(sample, known), margin, limits)
    before = rows.whitener

    suspects = _suspects(rule, sketch, sample)
    axes = _main_axes(sketch.extreme, rule.whitener, rows.whitener)
    groups = distinct(add_candidates(rows, groups, proposals(rows, suspects, axes, blind)))
    groups = distinct(add_candidates(rows, groups, mirror_images(rows, groups)))

    while _is_crowded(groups, margin, limits):  # start again from all rows
        margin = FAR if margin == NEAR else GROWTH * margin
        groups = [replace(group, dropped=False) for group in groups]
        if rows.fences or not rows.ungrouped.all():
            rows, groups = _rewhiten(sample, groups, margin, limits)

    n_dropped = sum(group.dropped for group in groups)
    groups = choose(groups, margin, limits)
    drops_more = sum(group.dropped for group in groups) > n_dropped
    if (_remote(sample, groups, limits) & rows.kept).any():
        rows, groups = _rewhiten(sample, groups, margin, limits)
    elif drops_more:
        rows, groups = _refitted(_without_dropped(rows, groups, margin, limits), groups)

    is_steady = rows.whitener is before or _is_slight(before, rows.whitener)
    # A far group draws all guesses to itself, and may have hidden the cause of a large eigenvalue.
    settled = is_steady and not (drops_more and has_large)
    return Partition(rows, tuple(groups), margin, suspects, settled, sketch if has_large else None)


def transferred(found: Partition, sample: WeightedSample, limits: Limits) -> Partition:
    """The same groups in another version of the same rows, whether or not their valleys show there."""
    rows = naive_prune(sample, limits.n_rows, found.rows.ungrouped, found.rows.kept, found.rows.fences)
    versions = ((refit(rows, replace(group, dropped=True)), group) for group in found.groups)
    groups = tuple(replace(new, dropped=old.dropped) for new, old in versions if new)
    return replace(found, rows=rows, groups=groups)


def _is_slight(old: Whitener, new: Whitener) -> bool:
    stretches = np.linalg.svd(old.root @ new.whitening, compute_uv=False)
    return bool((abs(stretches - 1) < SLIGHT).all())


def _groups_in(sample: WeightedSample, known: Partition) -> list[Candidate]:
    """The known groups, with their members in a new sample from the same source."""
    rule = replace(known.rule, discriminants=tuple(group.discriminant for group in known.groups))
    masks = rule.members(sample.rows)
    return [replace(group, members=mask) for group, mask in zip(known.groups, masks, strict=True)]


def _suspects(rule: Rule, sketch: Sketch, sample: WeightedSample) -> np.ndarray:
    """The mask of the rows that the quantum-entropy filter drops along the large eigenvectors."""
    suspects = np.zeros(len(sample.rows), bool)
    if len(sketch.large):
        kept, projections = Lift(rule).project(rule.place(sample.rows, white=True), sketch.large, EVEN_ROWS)
        if len(kept):
            suspects[kept] = multiplicative_weights_filter(projections, sample.weights[kept])
    return suspects


def _main_axes(forms: np.ndarray, old: Whitener, new: Whitener) -> np.ndarray:
    """The direction that each form mostly looks along, taken from `old` white coordinates to `new` ones."""
    parts = forms[:, :-1]  # the quadratic and the linear one
    vectors = np.linalg.eigh(parts @ parts.swapaxes(1, 2))[1]
    axes = vectors[:, :, -1:].sum(2)  # unlike an index, this slice allows for a rank of 0
    return axes @ old.whitening[:, : axes.shape[1]].T @ new.root.T


def _remote(sample: WeightedSample, groups: Sequence[Candidate], limits: Limits) -> np.ndarray:
    """The mask of the groups that are too large to drop, and so far out that they would mask other rows."""
    remote = (group for group in groups if group.margin >= CLASSES and limits.exceeded_by([group]))
    return union(remote, sample)


def _rewhiten(
    sample: WeightedSample, groups: Sequence[Candidate], margin: float, limits: Limits
) -> tuple[Whitened, list[Candidate]]:
    """Whiten by the rows in no dropped group, and fit each group again in those coordinates."""
    return _refitted(pruned(sample, limits, margin, groups), groups)


def _without_dropped(rows: Whitened, groups: Sequence[Candidate], margin: float, limits: Limits) -> Whitened:
    """As `pruned`. The fences stand, unless a dropped group was part of the bulk."""
    if rows.bulk is None or _dropped_in(rows.bulk, groups):
        return pruned(rows.sample, limits, margin, groups)
    return _within(rows.sample, rows.bulk, rows.fences, groups, limits)


def _refitted(rows: Whitened, groups: Sequence[Candidate]) -> tuple[Whitened, list[Candidate]]:
    return rows, distinct(refit(rows, group) for group in groups)


def _is_crowded(groups: Sequence[Candidate], margin: float, limits: Limits) -> bool:
    """Whether groups hold more rows than may be dropped. Then they are classes, and the margin must grow."""
    if limits.min_separation is not None:
        return False
    if margin == NEAR:
        # Beside a tight group any other rows seem apart, so unclear groups count only once it is out.
        retested = any(group.dropped for group in groups)
        counted = [group for group in groups if retested or group.clarity >= CLEAR]
        return limits.exceeded_by(compact(counted))
    odd = [g for g in groups if g.dropped or (is_apart(g, margin, limits) and not limits.exceeded_by([g]))]
    return limits.exceeded_by(compact(odd))
