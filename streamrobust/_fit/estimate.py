"""Apply a rule in a pass: sum the kept rows' moments, and count all rows' scores and groups."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamrobust._core.conditional import Conditional, Expectation
from streamrobust._core.imputer import GaussianImputer
from streamrobust._core.moments import Moments
from streamrobust._core.ranking import histogram
from streamrobust._core.rule import Rule
from streamrobust._core.scorer import Scored, Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Pair, Reduction
from streamrobust._errors import BadValueError
from streamrobust._fit.weights import Weighing
from streamrobust._missing.em import maximized, solved, whitener_of
from streamrobust._monitor.batches import Runs, Watching

SETTLED = 0.1  # of the sampling error: EM stops this near its fixed point, which adds 0.5% to the error


@dataclass(frozen=True)
class Tally:
    kept: Moments
    squares: float  # the sum of their observations' squared weights
    unseen: np.ndarray  # the part of their scatter that stands for their gaps
    scores: np.ndarray  # the `histogram` of the rows that count, outside odd batches
    group_sizes: np.ndarray  # in the rule's order,
    group_losses: np.ndarray  # and how many rows of each the rule drops,
    group_repeats: np.ndarray  # and how many of those an earlier dropped group has too
    n_counted: int  # all rows but the missing ones
    n_lost: int  # the rows that the rule drops
    n_dropped: int  # by the rule, or with their batches
    n_bad_cells: int

    @property
    def dropped_share(self) -> float:
        """By the rule, and by weight."""
        return float((self.scores.sum() - self.kept.count) / (self.scores.sum() or 1))


@dataclass(frozen=True)
class KeptMoments(Reduction[Tally]):
    name, version = "moments", 4
    scorer: Scorer
    law: Conditional | None  # by which gaps are expected, if there are any
    weighing: Weighing
    n_rows: int
    batch_size: int = 1
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # the numbers of odd batches

    def chunk(self, block: Block) -> Tally:
        return self.of(block, self.scorer(block.x))

    def of(self, block: Block, scored: Scored) -> Tally:
        kept, members, scores, trusted = scored.kept, scored.members(), scored.graded(), scored.rows.trusted
        sizes, losses = (np.array(list(map(np.count_nonzero, m)), int) for m in (members, members & ~kept))
        counted = ~scored.missing
        lost = counted & ~kept
        repeats = _repeats(members, lost, self.scorer.rule)
        if len(self.left_out):
            odd = np.isin((block.first_row + np.arange(len(kept))) // self.batch_size, self.left_out)
            kept, scores = kept & ~odd, np.where(odd, np.nan, scores)
        weights, squares = self.weighing.of(block, self.n_rows) or (None, kept)
        if self.law is None or scored.rows.n_gaps is None:
            expected = Expectation(Moments.of(block.x, kept, weights), np.zeros((1, 1)))
        else:
            expected = self.law.expectation(
                trusted.compress(kept, 0), None if weights is None else weights[kept]
            )
        n_bad = 0 if trusted is block.x else int((np.isfinite(block.x) & np.isnan(trusted))[counted].sum())
        sums = expected.moments, float(squares.sum(where=kept)), expected.unseen, histogram(scores, weights)
        counts = int(counted.sum()), int(lost.sum()), int((counted & ~kept).sum()), n_bad
        return Tally(*sums, sizes, losses, repeats, *counts)


def _repeats(members: np.ndarray, lost: np.ndarray, rule: Rule) -> np.ndarray:
    """For each group, its `lost` rows that are in an earlier dropped group. Only wide groups overlap."""
    repeats = np.zeros(len(members), int)
    if rule.wide:
        taken = np.zeros(len(lost), bool)
        for number, own in enumerate(members):
            repeats[number] = np.count_nonzero(own & taken)
            if number < len(rule.discriminants):
                taken |= own & lost
    return repeats


@dataclass(frozen=True)
class Watched(Reduction[Pair[Tally, Runs]]):
    """Like `Both`, but the rows are judged only once."""

    name = "moments"
    summing: KeptMoments
    watching: Watching

    def chunk(self, block: Block) -> Pair[Tally, Runs]:
        scored = self.summing.scorer(block.x, white=True)
        return Pair(self.summing.of(block, scored), self.watching.of(block, scored))

    def result_type(self) -> tuple[type, type]:
        return Tally, Runs

    def combine(self, left: Pair[Tally, Runs], right: Pair[Tally, Runs]) -> Pair[Tally, Runs]:
        tally = self.summing.combine(left.first, right.first)
        return Pair(tally, self.watching.combine(left.second, right.second))


@dataclass(frozen=True)
class Pooled:
    """The mean and the unbiased covariance of some kept rows."""

    location: np.ndarray
    covariance: np.ndarray
    weight: float
    squares: float

    @classmethod
    def of(cls, theta: np.ndarray, weight: float, squares: float, centred: bool) -> "Pooled":
        """From the maximum of the likelihood, which is overwritten."""
        pooled = cls(theta[0], theta[1:], weight, squares)
        theta[1:] /= pooled._bias(centred)
        return pooled

    @property
    def n_effective(self) -> float:
        """Kish's number of equally weighted rows that would be as informative."""
        return max(self.weight / self.squares * self.weight, 1.0) if self.squares else 1.0

    def _bias(self, centred: bool) -> float:
        return max(self.n_effective - 1 + centred, 1) / self.n_effective

    def aged(self, left: float) -> "Pooled":
        return replace(self, weight=self.weight * left, squares=self.squares * left**2)

    def moments(self, centred: bool) -> Moments:
        return Moments(self.weight, self.location, self.covariance * (self.weight * self._bias(centred)))


@dataclass(frozen=True)
class Estimate:
    pooled: Pooled
    tally: Tally  # of the last pass
    settled: bool  # False if EM was stopped short of its fixed point


def first_law(scorer: Scorer, start: np.ndarray | None) -> Conditional | None:
    """By which the first pass of `measure` expects the gaps."""
    if start is not None:
        return Conditional.of(whitener_of(start))
    return scorer.imputer.law if isinstance(scorer.imputer, GaussianImputer) else None


def measure(
    data: Passes,
    summing: KeptMoments,
    centred: bool,
    start: np.ndarray | None,
    done: Tally | None = None,
    past: Pooled | None = None,
) -> Estimate:
    """In one pass; or in those that EM takes from the θ `start`. The first may be `done` already.

    Earlier rows, the `past`, count too.
    """
    tally: Tally

    def expect(law: Conditional | None) -> Expectation:
        nonlocal tally, done
        tally, done = done or data.reduce(replace(summing, law=law)), None
        return Expectation(tally.kept if past is None else past.moments(centred) + tally.kept, tally.unseen)

    if start is None:
        theta, settled = maximized(expect(summing.law).moments, centred), True
    else:
        theta, settled = solved(expect, start, SETTLED, centred, max(data.remaining + (done is not None), 1))
    if not np.isfinite(theta).all():
        raise BadValueError(
            "The covariance overflows, because too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )
    weight, squares = (past.weight, past.squares) if past else (0, 0)
    pooled = Pooled.of(theta, weight + tally.kept.count, squares + tally.squares, centred)
    return Estimate(pooled, tally, settled)
