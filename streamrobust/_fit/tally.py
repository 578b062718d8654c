"""The pass that applies a rule: it sums the kept rows' moments, and counts all rows' scores and groups."""

from dataclasses import dataclass, field

import numpy as np

from streamrobust._core.conditional import Conditional, Expectation
from streamrobust._core.extent import Extent
from streamrobust._core.imputer import Imputed
from streamrobust._core.moments import Moments
from streamrobust._core.ranking import histogram
from streamrobust._core.rule import Rule
from streamrobust._core.scorer import Scored, Scorer
from streamrobust._engine.reduction import Block, Reduction, added
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.baseline import Baseline, Sums, line_type
from streamrobust._monitor.batches import Runs, Watching

NO_RUNS = Runs(np.empty(0, line_type(0)), np.empty(0), Sums(np.empty(0), np.empty(0), np.empty(0)))
NO_MOMENTS = Moments(0, np.empty(0), np.empty((0, 0)))


@dataclass(frozen=True)
class Tally:
    kept: Moments
    extent: Extent  # of their trusted cells, in their own units
    untransformed: Moments  # of the same rows in their own units, if the scorer has a transform
    squares: float  # the sum of their observations' squared weights
    unseen: np.ndarray  # the part of their scatter that stands for their gaps
    scores: np.ndarray  # the `histogram` of the rows that count, outside odd batches
    group_sizes: np.ndarray  # in the rule's order,
    group_losses: np.ndarray  # and how many rows of each the rule drops,
    group_repeats: np.ndarray  # and how many of those an earlier dropped group has too
    n_counted: int  # all rows but the missing ones
    n_lost: int  # the rows that the rule drops,
    n_dropped: int  # and those together with the other rows of odd batches
    n_bad_cells: int

    @property
    def dropped_share(self) -> float:
        """The share of the weight outside odd batches that the rule drops."""
        return float((self.scores.sum() - self.kept.count) / (self.scores.sum() or 1))


@dataclass(frozen=True)
class PassSums:
    tally: Tally
    runs: Runs  # the batches' statistics; none unless the pass had a baseline


@dataclass(frozen=True)
class Summing(Reduction[PassSums]):
    """This is where a row is dropped: the moments are of the rows that `scorer` keeps."""

    name = "moments"
    scorer: Scorer
    law: Conditional | None  # by which gaps are expected, if there are any
    weighing: Weighing
    n_rows: int
    baseline: Baseline | None = None  # against which batches are measured in the same pass
    batch_size: int = 1
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # the numbers of odd batches

    def chunk(self, block: Block) -> PassSums:
        if self.baseline is None:
            return PassSums(self._tally(block, self.scorer(block.x)), NO_RUNS)
        scored = self.scorer(block.x, white=True)
        return PassSums(self._tally(block, scored), self._watching.of(block, scored))

    def combine(self, left: PassSums, right: PassSums) -> PassSums:
        runs = NO_RUNS if self.baseline is None else self._watching.combine(left.runs, right.runs)
        return PassSums(added(left.tally, right.tally), runs)

    @property
    def _watching(self) -> Watching:
        assert self.baseline is not None
        return Watching(self.scorer, self.baseline, self.n_rows)

    def _tally(self, block: Block, scored: Scored) -> Tally:
        counted = ~scored.missing
        lost = counted & ~scored.kept
        kept = scored.kept
        scores = scored.graded()
        if len(self.left_out):
            batch_numbers = (block.first_row + np.arange(len(kept))) // self.batch_size
            odd = np.isin(batch_numbers, self.left_out)
            kept = kept & ~odd
            scores = np.where(odd, np.nan, scores)
        weights, squares = self.weighing.of(block, self.n_rows) or (None, kept)
        expected = self._expectation(block, scored, kept, weights)
        members = scored.members()
        trusted = scored.rows.trusted
        if self.scorer.transform:
            trusted = as_floats(np.where(np.isfinite(trusted), block.x, np.nan))
        return Tally(
            kept=expected.moments,
            extent=Extent.of(trusted, kept if weights is None else kept & (weights > 0)),
            untransformed=self._untransformed(block, scored, kept, weights),
            squares=float(squares.sum(where=kept)),
            unseen=expected.unseen,
            scores=histogram(scores, weights),
            group_sizes=_counts(members),
            group_losses=_counts(members & ~scored.kept),
            group_repeats=_repeats(members, lost, self.scorer.rule),
            n_counted=int(counted.sum()),
            n_lost=int(lost.sum()),
            n_dropped=int((counted & ~kept).sum()),
            n_bad_cells=_count_bad_cells(block.x, scored.rows, counted),
        )

    def _expectation(
        self, block: Block, scored: Scored, kept: np.ndarray, weights: np.ndarray | None
    ) -> Expectation:
        """The E-step. Of complete rows it is their moments."""
        if self.law is None or scored.rows.n_gaps is None:
            return Expectation(Moments.of(scored.rows.trusted, kept, weights), np.zeros((1, 1)))
        rows = scored.rows.trusted.compress(kept, 0)
        return self.law.expectation(rows, None if weights is None else weights[kept])

    def _untransformed(
        self, block: Block, scored: Scored, kept: np.ndarray, weights: np.ndarray | None
    ) -> Moments:
        """Gaps get random draws, since the inverse of a conditional mean lies short of a long tail's mean."""
        transform = self.scorer.transform
        if not transform:
            return NO_MOMENTS
        if self.law is None or scored.rows.n_gaps is None:
            return Moments.of(block.x, kept, weights)
        trusted = scored.rows.trusted
        drawn = transform.inverse(self.law.drawn(trusted, block.first_row, 1.0))
        return Moments.of(as_floats(np.where(np.isfinite(trusted), block.x, drawn)), kept, weights)


def _counts(masks: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(mask) for mask in masks], int)


def _count_bad_cells(rows: np.ndarray, imputed: Imputed, counted: np.ndarray) -> int:
    if imputed.n_gaps is None:
        return 0
    return int((np.isfinite(rows) & np.isnan(imputed.trusted))[counted].sum())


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
