"""Candidates: groups of rows that a valley parts from the rest, each with the discriminant that does so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.sample import WeightedSample
from streamrobust._core.ties import HANDFUL
from streamrobust._search.envelope import upper_skew
from streamrobust._search.prune import FEW_STEPS, Whitened
from streamrobust._search.shapes import Guess, Shape, lies_around, scatter
from streamrobust._search.valley import (
    CLEAR,
    EVIDENCE,
    FAR,
    NEAREST,
    dithered_scores,
    find_valley,
    usual_and_spread,
)

OVERLAP = 0.25  # a group that shares more of its rows with others is a version of them
DRAWN_OUT = 2.0  # a Gaussian group has its median less than this many times as far out as its nearest decile
STILL = 0.02  # a group that changes by less than this share has stopped moving


@dataclass(frozen=True)
class Candidate:
    shape: Shape
    discriminant: QuadraticDiscriminant  # with its cut at 1
    members: np.ndarray  # the mask of its rows in the sample
    share: float
    separation: float  # its median's distance from the rest's, in the rest's spreads
    margin: float  # the same for its nearest decile
    evidence: float
    clarity: float  # the evidence for each of its rows
    skew: float = 0.0  # of the rest, toward the group
    dropped: bool = False

    @property
    def is_drawn_out(self) -> bool:
        """Whether its rows have only their distance in common, and no common size."""
        return self.separation > DRAWN_OUT * self.margin

    @property
    def is_tail(self) -> bool:
        """A skewed law's long rows, taken from all sides together, show a faint valley too."""
        return self.shape is scatter and self.clarity < CLEAR


def add_candidates(rows: Whitened, known: Iterable[Candidate], guesses: Iterable[Guess]) -> list[Candidate]:
    """The known groups and the guesses that pass. A guess that would find a group again is skipped."""
    groups = list(known)
    for guess, shape in guesses:
        if np.count_nonzero(guess) and not any(_finds_again(rows, guess, shape, group) for group in groups):
            candidate = refine_component(rows, guess, shape)
            if candidate is not None:
                groups.append(candidate)
    return groups


def _finds_again(rows: Whitened, guess: np.ndarray, shape: Shape, group: Candidate) -> bool:
    if group.shape is scatter and shape is not scatter:  # as any slice of scattered rows does
        outside = np.count_nonzero(guess & ~group.members)
        return bool(outside <= OVERLAP * np.count_nonzero(guess)) and lies_around(rows, guess)
    return group.shape == shape and is_still(guess, group.members)


def refine_component(rows: Whitened, group: np.ndarray, shape: Shape) -> Candidate | None:
    """Fit a shape to a group, and again to the rows beyond its valley. Returns the clearest that passes."""
    among = rows.ungrouped | group
    versions: list[Candidate] = []
    for _ in range(FEW_STEPS):
        found = _candidate(rows, among, group, shape)
        if found is None:
            break
        versions.append(found)
        if is_still(group, found.members):
            versions.append(found)  # another refit would give the same
            break
        group = found.members
    refitted = versions[1:]  # a valley that the first refit loses was an accident of the guess
    evident = [version for version in refitted if _is_evident(version, rows.whitener.rank)]
    return max(evident, key=lambda version: version.clarity, default=None)


def _is_evident(group: Candidate, rank: int) -> bool:
    """Near valleys are those that chance makes, as the search has a direction of `rank` numbers to choose."""
    needed = EVIDENCE if group.separation >= FAR else EVIDENCE + rank / 2
    return group.margin >= NEAREST and group.evidence >= needed


def _candidate(rows: Whitened, among: np.ndarray, group: np.ndarray, shape: Shape) -> Candidate | None:
    """The rows beyond the valley along a shape that is fitted to `group`; or None, if there is no valley."""
    sample = rows.sample
    score = shape(rows, group)
    if score is None:
        return None
    valley = find_valley(sample, score.values, among, group, score.dither)
    if valley is None:
        return None
    members = among & (score.values > valley.cut)
    size = np.count_nonzero(members)
    share = float(sample.weights @ members)
    if size < HANDFUL or 2 * share > sample.weights @ among:
        return None
    usual = valley.usual
    spread = valley.spread
    if not is_still(group, members):
        usual, spread = usual_and_spread(sample, score.values, among & ~members, score.dither)
    separation, margin = separation_and_margin((score.values[sample.typical(members)] - usual) / spread)
    discriminant = score.discriminant(valley.usual, valley.cut)
    clarity = valley.evidence / size
    skew = upper_skew(dithered_scores(sample, score.values, among & ~members, score.dither))
    return Candidate(shape, discriminant, members, share, separation, margin, valley.evidence, clarity, skew)


def separation_and_margin(distances: np.ndarray) -> tuple[float, float]:
    """The median and the nearest decile of the distances of a group's rows."""
    rising = np.sort(distances)
    return float(rising[len(rising) // 2]), float(rising[len(rising) // 10])


def refit(rows: Whitened, old: Candidate) -> Candidate | None:
    """A known group in new coordinates. A dropped one keeps about its rows, so the search cannot cycle."""
    if not old.members.any():
        return None
    new = refine_component(rows, old.members, old.shape)
    if not old.dropped:
        return new
    if new is not None and (new.members ^ old.members).sum() <= OVERLAP * old.members.sum():
        return replace(new, dropped=True)
    return _same_size(rows, old)


def _same_size(rows: Whitened, old: Candidate) -> Candidate | None:
    """Fit a group's shape again, and place the cut so that as many rows as before lie beyond it."""
    score = old.shape(rows, old.members)
    if score is None:
        return None
    among = rows.ungrouped | old.members
    falling = -np.sort(-score.values[among])
    size = old.members.sum()
    usual = falling[len(falling) // 2]
    cut = falling[size - 1 : size + 1].mean()
    if cut >= falling[0] or cut <= usual:
        return None
    return replace(old, discriminant=score.discriminant(usual, cut), members=among & (score.values > cut))


def distinct(candidates: Iterable[Candidate | None]) -> list[Candidate]:
    """The dropped groups, in their order; and then of each other one the farthest clear version."""
    chosen: list[Candidate] = []
    taken: np.ndarray | bool = False
    for group in sorted(filter(None, candidates), key=_merit, reverse=True):
        if group.dropped or (group.members & taken).sum() <= OVERLAP * group.members.sum():
            chosen.append(group)
            taken = taken | group.members
    return chosen


def _merit(group: Candidate) -> tuple[int, float]:
    """Dropped groups come first, then clear ones by their margin, and then the others by their evidence."""
    if group.dropped:
        return 2, 0
    if group.clarity >= CLEAR or group.margin >= FAR:
        return 1, group.margin * min(group.clarity, CLEAR)
    return 0, group.evidence


def is_still(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(np.count_nonzero(before ^ after) <= STILL * np.count_nonzero(after))


def union(groups: Iterable[Candidate], sample: WeightedSample) -> np.ndarray:
    mask = np.zeros(len(sample.rows), bool)
    for group in groups:
        mask |= group.members
    return mask
