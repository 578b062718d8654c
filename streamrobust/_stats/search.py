"""One round of the search, in memory: test the proposed groups, and choose those to drop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._stats.bound import first_phase
from streamrobust._stats.candidates import Candidate, carried, distinct, union, with_tested
from streamrobust._stats.concentration import bulk_share, c_steps, radius2_of, reweighted
from streamrobust._stats.fence import within
from streamrobust._stats.filter import multiplicative_weights_filter
from streamrobust._stats.lift import Lift
from streamrobust._stats.proposals import mirror_images, proposals
from streamrobust._stats.prune import Whitened, naive_prune
from streamrobust._stats.regression import regressed_groups
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import EVEN_ROWS, OVERRUN, WeightedSample
from streamrobust._stats.shapes import scatter
from streamrobust._stats.valley import CLEAR, FAR

NEAR = 3.0  # the least margin of a dropped group; a skewed tail can show a valley nearer than this
GROWTH = 6.0  # of the margin, in a table with many groups beyond FAR: its classes can lie 30 spreads apart
CLASSES = GROWTH * FAR  # the margin of a table that is made of classes
FEW_GROUPS = 4  # among wide rows, more small groups than this are topics
SLIGHT = 0.05  # a round that changes no deviation by more than this share leaves its sketch standing


@dataclass(frozen=True)
class Limits:
    n_rows: int  # complete ones, in the whole source
    max_contamination: float
    min_separation: float | None  # None leaves it to the search
    wide: bool = False  # whether the rows are whitened under a ridge, and groups found by regression

    def exceeded_by(self, groups: Sequence[Candidate]) -> bool:
        # The last pass can keep a part of a group, unless its rows are all alike.
        divisible = all(group.margin < group.separation for group in groups)
        return sum(group.share for group in groups) > self.max_contamination + OVERRUN * divisible


@dataclass(frozen=True)
class Sketch:
    """The spectrum of the rows that a rule keeps, with Ritz vectors as forms in that rule's coordinates."""

    values: np.ndarray
    edge: float  # of Marchenko and Pastur's bulk, within which those of Gaussian rows lie
    large: np.ndarray  # the first few beyond the edge
    extreme: np.ndarray  # the first and the last: a group of a third of the rows makes a small eigenvalue


@dataclass(frozen=True)
class Partition:
    """What the search has found in a sample."""

    rows: Whitened
    groups: tuple[Candidate, ...] = ()  # the dropped ones first, in the order of their discovery
    margin: float = NEAR  # in spreads: no nearer group is dropped, and no fence is nearer
    suspects: np.ndarray | None = None  # the mask of the rows that the filter last dropped
    settled: bool = False  # whether another round would only repeat the last
    sketch: Sketch | None = None  # the last, if it was of these rows and has large eigenvalues

    @property
    def rule(self) -> Rule:
        discriminants = tuple(group.discriminant for group in self.groups if group.dropped)
        return Rule(self.rows.whitener, self.rows.radius2, discriminants, fences=self.rows.fences)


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
        kept, projections = Lift(rule).project(rule.judge(sample.rows, white=True), sketch.large, EVEN_ROWS)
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
    n_dropped, groups = sum(group.dropped for group in groups), _choose(groups, margin, limits)
    more = sum(group.dropped for group in groups) > n_dropped
    if more or (union(_remote(groups, limits), sample) & rows.kept).any():
        rows, groups = _rewhitened(sample, groups, margin, limits)
    stretches = np.linalg.svd(before.root @ rows.whitener.whitening, compute_uv=False)
    # A far group draws all guesses to itself, and may have hidden the cause of a large eigenvalue.
    settled = (abs(stretches - 1) < SLIGHT).all() and not (more and len(sketch.large))
    return Partition(
        rows, tuple(groups), margin, suspects, bool(settled), sketch if len(sketch.large) else None
    )


def wide_search(known: Partition, limits: Limits) -> Partition:
    """Topics and classes show as groups here by the hundred, at any margin. Such groups are only listed."""
    rows = known.rows
    dropped = [group for group in known.groups if group.dropped]
    if limits.min_separation is not None:
        return _wide_choice(known, regressed_groups(rows, 1.0), [], limits)
    groups = regressed_groups(rows, limits.max_contamination)
    apart = union(groups, rows.sample) | ~within(rows.fences, rows.sample.rows)
    if not dropped and rows.sample.weights @ apart > limits.max_contamination + OVERRUN:
        return Partition(*_with_topics(rows, groups, limits), np.inf, settled=True)
    small = [group for group in groups if group.share <= limits.max_contamination / FEW_GROUPS]
    large = [group for group in groups if group.share > limits.max_contamination / FEW_GROUPS]
    if len(small) > FEW_GROUPS:
        return _wide_choice(known, large, small, limits)
    return _wide_choice(known, groups, [], limits)


def _wide_choice(
    known: Partition, groups: list[Candidate], topics: list[Candidate], limits: Limits
) -> Partition:
    """Drop those of the new `groups` that stand apart. If there are none, the search has settled."""
    before = [group for group in known.groups if group.dropped]
    groups = _choose(before + groups, NEAR, limits)
    dropped = [group for group in groups if group.dropped]
    if len(dropped) == len(before):
        return Partition(known.rows, tuple(groups + topics), known.margin, settled=True)
    rows, dropped = _rewhitened(known.rows.sample, dropped, known.margin, limits)
    return Partition(rows, tuple(dropped), known.margin)


def _with_topics(
    rows: Whitened, groups: list[Candidate], limits: Limits
) -> tuple[Whitened, tuple[Candidate, ...]]:
    """C-steps and fences may have left whole topics out. They count again, within the margin of classes."""
    new = pruned(rows.sample, limits, CLASSES) if rows.fences else rows
    reach2 = new.usual_distance2 + CLASSES**2
    if lost := [g for g in groups if new.radius2 < np.median(new.distances[g.members]) < reach2]:
        near = new.kept | union(lost, new.sample)
        new = reweighted(new.sample, limits.n_rows, new.ungrouped, near, new.fences, new.ridge)
    if new is rows:
        return rows, tuple(groups)
    change = rows.whitener.from_white(new.whitener)
    return new, tuple(replace(group, discriminant=group.discriminant.moved(*change)) for group in groups)


def pruned(
    sample: WeightedSample,
    limits: Limits,
    margin: float,
    ungrouped: np.ndarray | bool = True,
    remote: np.ndarray | bool = False,
) -> Whitened:
    """Put the fences and the radius around the `ungrouped` rows, and whiten by those within."""
    ungrouped = ungrouped & (sample.weights > 0)
    start = ungrouped & ~(remote | sample.gross)
    if 2 * np.count_nonzero(start) <= np.count_nonzero(ungrouped):
        start = ungrouped
    bulk = bulk_share(limits.max_contamination)
    frame, ridge = c_steps(sample, start, bulk, limits.wide)
    fences = first_phase(sample, start, frame, bulk, margin)
    if not limits.wide:
        return naive_prune(sample, limits.n_rows, ungrouped, start, fences)
    distances = frame.distances
    del frame
    near = distances <= radius2_of(distances[ungrouped], sample.rows.shape[1], limits.n_rows)
    return reweighted(sample, limits.n_rows, ungrouped, near, fences, ridge)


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
        return FAR if limits.exceeded_by(_compact(counted)) else NEAR
    if not retested:
        return margin
    odd = [g for g in groups if g.dropped or (_is_apart(g, margin, limits) and not limits.exceeded_by([g]))]
    return GROWTH * margin if limits.exceeded_by(_compact(odd)) else margin


def _compact(groups: Sequence[Candidate]) -> list[Candidate]:
    """Those that are not scattered. Of the others, the last pass can drop the farthest."""
    return [group for group in groups if group.shape is not scatter]


def _is_apart(group: Candidate, margin: float, limits: Limits) -> bool:
    if limits.min_separation is not None:
        return group.separation >= limits.min_separation
    return (group.margin >= margin and group.clarity >= CLEAR) or (margin == NEAR and group.margin >= FAR)


def _choose(groups: Sequence[Candidate], margin: float, limits: Limits) -> list[Candidate]:
    """Mark the further groups to drop, the farthest first, as far as there is room."""
    dropped, kept = [group for group in groups if group.dropped], []
    for group in sorted((group for group in groups if not group.dropped), key=lambda g: -g.separation):
        fits = group.shape is scatter or not limits.exceeded_by(_compact([*dropped, group]))
        if fits and _is_apart(group, margin, limits):
            dropped.append(replace(group, dropped=True))
        else:
            kept.append(group)
    return dropped + kept
