"""One round of the search of a tall table, in memory: test the proposed groups, and choose those to drop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamrobust._core.sample import EVEN_ROWS, WeightedSample
from streamrobust._search.bound import first_phase
from streamrobust._search.candidates import Candidate, carried, distinct, union, with_tested
from streamrobust._search.concentration import bulk_share, c_steps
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
from streamrobust._search.prune import Whitened, naive_prune
from streamrobust._search.valley import CLEAR, FAR

SLIGHT = 0.05  # a round that changes no deviation by more than this share leaves its sketch standing


def pruned(
    sample: WeightedSample,
    limits: Limits,
    margin: float,
    ungrouped: np.ndarray | bool = True,
    remote: np.ndarray | bool = False,
) -> Whitened:
    """Put the fences and the radius around the `ungrouped` rows, and whiten by those within."""
    ungrouped = ungrouped & (sample.weights > 0)
    start = starting_rows(sample, ungrouped, remote)
    bulk = bulk_share(limits.max_contamination)
    fences = first_phase(sample, start, c_steps(sample, start, bulk, wide=False)[0], bulk, margin)
    return naive_prune(sample, limits.n_rows, ungrouped, start, fences)


def search(
    known: Partition, sketch: Sketch, sample: WeightedSample, limits: Limits, blind: bool
) -> Partition:
    """`sketch` is of the rows that `known` keeps. `sample` is its own, or a new one from the same source."""
    if (
        known.suspects is not None and sample is known.rows.sample and not len(sketch.large)
    ):  # the paper's end
        return replace(known, suspects=np.zeros_like(known.suspects), settled=True, sketch=None)
    rule, rows, groups, margin = known.rule, known.rows, list(known.groups), known.margin
    suspects = np.zeros(len(sample.rows), bool)
    if len(sketch.large):
        kept, projections = Lift(rule).project(rule.place(sample.rows, white=True), sketch.large, EVEN_ROWS)
        suspects[kept] = (
            multiplicative_weights_filter(projections, sample.weights[kept]) if len(kept) else False
        )
    if sample is not rows.sample:
        every = replace(rule, discriminants=tuple(group.discriminant for group in groups))
        masks = every.members(sample.rows)
        groups = [replace(group, members=mask) for group, mask in zip(groups, masks, strict=True)]
        rows, groups = _rewhitened(sample, groups, margin, limits)
    before, axes = rows.whitener, _main_axes(sketch.extreme)
    axes = axes @ rule.whitener.whitening[:, : axes.shape[1]].T @ before.root.T
    groups = distinct(with_tested(rows, groups, proposals(rows, suspects, axes, blind)))
    groups = distinct(with_tested(rows, groups, mirror_images(rows, groups)))

    while (wider := _margin(groups, margin, limits)) > margin:
        margin, groups = wider, [replace(group, dropped=False) for group in groups]
        if rows.fences or not rows.ungrouped.all():  # start again from all rows
            rows, groups = _rewhitened(sample, groups, margin, limits)
    n_dropped, groups = sum(group.dropped for group in groups), choose(groups, margin, limits)
    more = sum(group.dropped for group in groups) > n_dropped
    if more or (union(_remote(groups, limits), sample) & rows.kept).any():
        rows, groups = _rewhitened(sample, groups, margin, limits)
    stretches = np.linalg.svd(before.root @ rows.whitener.whitening, compute_uv=False)
    # A far group draws all guesses to itself, and may have hidden the cause of a large eigenvalue.
    settled = (abs(stretches - 1) < SLIGHT).all() and not (more and len(sketch.large))
    return Partition(
        rows, tuple(groups), margin, suspects, bool(settled), sketch if len(sketch.large) else None
    )


def transferred(found: Partition, sample: WeightedSample, limits: Limits) -> Partition:
    """The same groups in another version of the same rows, whether or not their valleys show there."""
    rows = naive_prune(sample, limits.n_rows, found.rows.ungrouped, found.rows.kept, found.rows.fences)
    versions = ((carried(rows, replace(group, dropped=True)), group) for group in found.groups)
    groups = tuple(replace(new, dropped=old.dropped) for new, old in versions if new)
    return replace(found, rows=rows, groups=groups)


def _main_axes(forms: np.ndarray) -> np.ndarray:
    """The direction that each form mostly looks along, in its quadratic and linear part."""
    return np.linalg.eigh(forms[:, :-1] @ forms[:, :-1].swapaxes(1, 2))[1][:, :, -1:].sum(2)


def _remote(groups: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """The groups that are too large to drop, and so far out that whitening by them would mask other rows."""
    return [group for group in groups if group.margin >= CLASSES and limits.exceeded_by([group])]


def _rewhitened(
    sample: WeightedSample, groups: Sequence[Candidate], margin: float, limits: Limits
) -> tuple[Whitened, list[Candidate]]:
    """Whiten by the rows in no dropped group, and fit each group again in those coordinates."""
    ungrouped = ~union((group for group in groups if group.dropped), sample)
    rows = pruned(sample, limits, margin, ungrouped, union(_remote(groups, limits), sample))
    return rows, distinct(carried(rows, group) for group in groups)


def _margin(groups: Sequence[Candidate], margin: float, limits: Limits) -> float:
    """If groups hold more rows than may be dropped, the table is made of groups, and only odd ones go."""
    if limits.min_separation is not None:
        return margin
    retested = any(group.dropped for group in groups)  # beside a tight group, any other rows seem apart
    if margin == NEAR:
        counted = [group for group in groups if retested or group.clarity >= CLEAR]
        return FAR if limits.exceeded_by(compact(counted)) else NEAR
    if not retested:
        return margin
    odd = [g for g in groups if g.dropped or (is_apart(g, margin, limits) and not limits.exceeded_by([g]))]
    return GROWTH * margin if limits.exceeded_by(compact(odd)) else margin
