"""What a search has found so far, and which of its groups are dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import Rule
from streamrobust._core.sample import OVERRUN, WeightedSample
from streamrobust._search.candidates import Candidate
from streamrobust._search.prune import Whitened
from streamrobust._search.shapes import scatter
from streamrobust._search.valley import CLEAR, FAR

NEAR = 3.0  # the least margin of a dropped group; a skewed tail can show a valley nearer than this
GROWTH = 6.0  # of the margin, in a table with many groups beyond FAR: its classes can lie 30 spreads apart
CLASSES = GROWTH * FAR  # the margin of a table that is made of classes


@dataclass(frozen=True)
class Limits:
    n_rows: int  # complete ones, in the whole source
    max_contamination: float
    min_separation: float | None  # None leaves it to the search

    def exceeded_by(self, groups: Sequence[Candidate]) -> bool:
        # The last pass can keep a part of a group, unless its rows are all alike.
        divisible = all(group.margin < group.separation for group in groups)
        overrun = OVERRUN if divisible else 0.0
        return sum(group.share for group in groups) > self.max_contamination + overrun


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


def starting_rows(
    sample: WeightedSample, ungrouped: np.ndarray, remote: np.ndarray | bool = False
) -> np.ndarray:
    """The mask of the rows among which the bulk is sought: none so far out as to ruin a frame."""
    start = ungrouped & ~(remote | sample.gross)
    return start if 2 * np.count_nonzero(start) > np.count_nonzero(ungrouped) else ungrouped


def compact(groups: Sequence[Candidate]) -> list[Candidate]:
    """The groups that are not scattered. Of a scattered one, the last pass can drop the farthest rows."""
    return [group for group in groups if group.shape is not scatter]


def is_apart(group: Candidate, margin: float, limits: Limits) -> bool:
    if limits.min_separation is not None:
        return group.separation >= limits.min_separation
    near = NEAR * (1 + group.skew)  # honest lumps lie farther out in a skewed tail, as flat fares do
    least = min(near, FAR) if group.clarity >= CLEAR else FAR
    return group.margin >= max(margin, least)


def choose(groups: Sequence[Candidate], margin: float, limits: Limits) -> list[Candidate]:
    """Mark the further groups to drop, the farthest first, as far as there is room."""
    dropped = [group for group in groups if group.dropped]
    kept = []
    for group in sorted((group for group in groups if not group.dropped), key=lambda g: -g.separation):
        if _has_room(group, dropped, limits) and is_apart(group, margin, limits):
            dropped.append(replace(group, dropped=True))
        else:
            kept.append(group)
    return dropped + kept


def _has_room(group: Candidate, dropped: Sequence[Candidate], limits: Limits) -> bool:
    """A scattered group may pass `max_contamination`, but the dropped rows must remain a minority."""
    if group.shape is scatter:
        return sum(one.share for one in [*dropped, group]) < 0.5
    return not limits.exceeded_by(compact([*dropped, group]))
