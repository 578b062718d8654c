"""Turn suspect rows into a probe with a cut.

The filter stops once the eigenvalues are small, with some bad rows still in and some honest ones out.
Settling fits a probe to the suspects, cuts where rows are far more common than honest rows would be, and
repeats with the rows beyond the cut.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._stats.gaps import in_valley
from streamrobust._stats.probes import (
    THINNEST,
    Shape,
    group_shape,
    likelihood_ratio_probe,
    mean_lift_probe,
)
from streamrobust._stats.prune import FALSE_ALARMS
from streamrobust._stats.rule import QuadraticDiscriminant, Rule
from streamrobust._stats.sample import WeightedSample
from streamrobust._stats.scores import weighted_moments
from streamrobust._stats.tails import bounded_tail, gaussian_tail
from streamrobust._stats.whitener import Whitener

BREAKDOWN = 0.5  # beyond half of the rows, the dropped ones could as well be the honest ones
ODDS = 1.5  # at a cut, rows are this many times as dense as honest ones: a lost honest row can be made up for
STEPS = 8  # refits of one probe; it usually stops moving after three
STILL = 0.01  # a group that changes by less than this share has stopped moving
BULK_WEIGHTS = (0.3, 0.0)  # a group that is not Gaussian along its axes may part better with less of its bulk
PARTINGS = 3  # refits of the other rows' Gaussian, of which the first does most
GAP_LOSS = 0.02  # a cut within honest rows seems to lose more of them than this,
GAP_IMPURITY = 0.15  # or more than this share of what it drops
WIDE_GAP = 0.02  # a probe that loses fewer honest rows than this, for each bad one, ends the search
SMALLEST_GROUP = 5  # fewer rows have no shape to fit
CHANCE_EVIDENCE = 15.0  # log-likelihood that picking the best cut and group can gain on honest rows
EVIDENCE_PER_PARAMETER = 2.0  # and what each fitted number can add to that


@dataclass(frozen=True)
class Candidate:
    frame: Whitener
    probe: QuadraticDiscriminant  # in that frame, with its cut at 1
    members: np.ndarray  # the mask of the held rows that it newly drops
    gain: float  # the share of rows by which their bad ones outnumber their honest ones
    loss: float  # the share of rows that are honest and dropped
    evidence: float  # log-likelihood of their excess over honest rows, less what chance could give


class Settler:
    """Settles probes against the held rows that `rule` keeps."""

    def __init__(
        self, held: WeightedSample, rule: Rule, gaussian: bool, n_rows: int, most: float = BREAKDOWN
    ) -> None:
        self.white, self.distances, abnormality = rule.judge(held.rows)
        self.weights = held.weights
        self.kept = abnormality <= 1
        self.rule = rule
        self._held, self._gaussian, self._n_rows, self._most = held, gaussian, n_rows, most

    @property
    def budget(self) -> float:
        """The share of the rows that further probes may drop. Rows beyond the radius may yet come back."""
        return BREAKDOWN - float(self.weights[~self.kept & (self.distances <= self.rule.radius2)].sum())

    def discover(self, groups: Iterable[np.ndarray]) -> Candidate | None:
        """The best probe that parts one of these groups from the rest by a gap, or else the most evident."""
        if self.kept.sum() < 2 * SMALLEST_GROUP or self.rule.frame.rank == 0:
            return None
        parted, others = [], []
        for group in groups:
            group = group & np.isfinite(self.distances)
            if finding := self.settle(group):
                others.append(finding)
            if finding := (finding and self._part(finding.members)) or self._part(group):
                parted.append(finding)
                if finding.loss <= WIDE_GAP * finding.gain:
                    break
        return max(parted or others, key=lambda finding: finding.evidence, default=None)

    def settle(self, group: np.ndarray) -> Candidate | None:
        """The probe that a group leads to; None if the rows beyond its cut could well be honest."""
        for _ in range(STEPS):
            if group.sum() < SMALLEST_GROUP or self.rule.frame.rank == 0:
                return None
            shape = self._shape(group)
            finding = self._cut(likelihood_ratio_probe(shape) if self._gaussian else mean_lift_probe(shape))
            if finding is None:
                return None
            moved, group = self.weights[group ^ finding.members].sum(), finding.members
            if moved <= STILL * self.weights[group].sum():
                break
        rivals = [finding]
        if self._gaussian and len(shape.axes):
            rivals += [self._cut(likelihood_ratio_probe(shape, weight)) for weight in BULK_WEIGHTS]
        best = max(filter(None, rivals), key=lambda rival: rival.gain)
        return best if best.evidence > 0 else None

    def _part(self, group: np.ndarray) -> Candidate | None:
        """Settle a group against the Gaussian of the other rows, if that leaves a gap between them.

        A large group stretches the frame that it is part of until it hardly stands out. But the tail of
        honest rows also stands out from the Gaussian of their middle, so nothing less than a gap counts.
        """
        for _ in range(PARTINGS):
            if min((self.kept & group).sum(), (self.kept & ~group).sum()) < SMALLEST_GROUP:
                return None
            if (finding := self._without(group).settle(group)) is None:
                return None
            moved, group = self.weights[group ^ finding.members].sum(), finding.members
            if moved <= STILL * self.weights[group].sum():
                break
        most = min(GAP_LOSS, GAP_IMPURITY * self.weights[group].sum())
        return finding if finding and finding.loss <= most else None

    def _without(self, group: np.ndarray) -> "Settler":
        """The same rows, whitened as those outside the group are along its axes."""
        rest = self.kept & ~group
        frame, axes = self.rule.frame, self._shape(group).axes
        d, k = self.white.shape[1], len(axes)
        along = self.white[rest] @ axes.T
        mean, covariance = weighted_moments(along, self.weights[rest])
        across = np.average(self.distances[rest] - (along**2).sum(1), weights=self.weights[rest])
        bulk = max(across / max(frame.rank - k, 1), THINNEST)
        change = covariance + (THINNEST**2 - bulk) * np.eye(k)
        frame = Whitener.of(
            *frame.unwhiten(mean @ axes, np.diag(bulk * (np.arange(d) < frame.rank)) + axes.T @ change @ axes)
        )
        settler = Settler(
            self._held, Rule(frame, self.rule.radius2), self._gaussian, self._n_rows, self._most
        )
        settler.kept = self.kept
        return settler

    def _shape(self, group: np.ndarray) -> Shape:
        rank, d = self.rule.frame.rank, self.white.shape[1]
        # Rows far beyond the radius show a direction, and must not outweigh the rest.
        lengths2 = np.where(self.kept[group], 0, self.distances[group] / (2 * self.rule.radius2))
        shape = group_shape(
            self.white[group, :rank] / np.sqrt(np.maximum(lengths2, 1))[:, None], self.weights[group]
        )
        return replace(shape, axes=np.ascontiguousarray(np.pad(shape.axes, ((0, 0), (0, d - rank)))))

    def _cut(self, probe: QuadraticDiscriminant) -> Candidate | None:
        if not len(probe.axes) and not probe.radial:
            return None
        scores = probe.scores(self.white, self.distances)
        tail = gaussian_tail(probe, self.rule.frame.rank) if self._gaussian else bounded_tail(probe)
        order = np.flatnonzero(self.kept & (scores > tail.points[0]))
        order = order[np.argsort(-scores[order])]
        falling = np.append(scores[order], tail.points[0])
        observed = np.cumsum(self.weights[order])
        expected = tail.beyond(falling[:-1]) * self.weights[self.kept].sum()
        gains = np.where(falling[:-1] > falling[1:], observed - ODDS * expected, 0)  # no cut parts a tie
        if not self._gaussian:  # a bound on the fourth moments alone would cut into any long tail
            gains *= in_valley(np.sqrt(falling[:-1] - tail.mean), observed)
            gains *= (
                observed + self.weights[~self.kept].sum() <= self._most
            )  # a larger group is the data's shape
        if gains.max(initial=0) <= 0 or observed[last := int(gains.argmax())] > self.budget:
            return None
        # In a wide gap, cut as low as costs no honest row: the source has bad rows that were not gathered.
        cut = min((falling[last] + falling[last + 1]) / 2, tail.quantile(FALSE_ALARMS / self._n_rows))
        ratios = np.clip(expected / observed, 1e-12, 1)
        counts = observed**2 / np.cumsum(self.weights[order] ** 2)  # as `effective_count`, for each cut
        evidence = (counts * (ratios - 1 - np.log(ratios)))[: last + 1].max()
        chance = CHANCE_EVIDENCE + EVIDENCE_PER_PARAMETER * len(probe.axes) * self.rule.frame.rank
        members = self.kept & (scores > cut)
        return Candidate(
            self.rule.frame,
            probe.rescaled(tail.mean, cut),
            members,
            gains[last],
            expected[last],
            evidence - chance,
        )


def members(rows: np.ndarray, rule: Rule) -> list[np.ndarray]:
    """For each of the rule's probes, the mask of the rows beyond its cut."""
    if not rule.probes:
        return []
    white, distances = rule.frame.whiten(rows)
    return [probe.scores(white, distances) > 1 for probe in rule.probes]


def opposite(rows: np.ndarray, finding: Candidate) -> np.ndarray:
    """The mask of the rows that face a finding's across the centre.

    The eigenvalues see both halves of a two-sided group at once, but a probe may settle on one of them, and
    dropping that half alone would move the mean.
    """
    white, distances = finding.frame.whiten(rows)
    return (finding.probe.scores(-white, distances) > 1) & ~finding.members


def resettle(
    held: WeightedSample,
    groups: list[np.ndarray],
    bare: Rule,
    gaussian: bool,
    n_rows: int,
    most: float = BREAKDOWN,
) -> Rule:
    """Start again from all rows within `bare`, and give a probe to each group that still calls for one."""
    if not groups:
        return bare
    settler, rule = Settler(held, bare, gaussian, n_rows, most), bare
    for group in groups:
        if finding := settler.settle(settler.kept & group):
            settler.kept = settler.kept & ~finding.members
            rule = rule.with_probe(finding.probe)
    return rule
