"""Apply a rule in a pass: sum the kept rows' moments, and count all rows' scores and groups."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._errors import BadValueError
from streamrobust._stats.conditional import Conditional, Expectation
from streamrobust._stats.em import maximized, solved
from streamrobust._stats.judge import Judge
from streamrobust._stats.moments import Moments
from streamrobust._stats.ranking import histogram

SETTLED = 0.1  # of the sampling error: EM stops this near its fixed point, which adds 0.5% to the error


@dataclass(frozen=True)
class Tally:
    kept: Moments
    scores: np.ndarray  # the counted rows' `histogram`
    group_sizes: np.ndarray  # in the rule's order,
    group_losses: np.ndarray  # and how many rows of each are dropped
    n_bad_cells: int
    unseen: np.ndarray  # the part of the kept rows' scatter that stands for their gaps

    @property
    def n_counted(self) -> int:
        """All rows but the missing ones."""
        return int(self.scores.sum())

    @property
    def n_dropped(self) -> int:
        return self.n_counted - self.kept.count


@dataclass(frozen=True)
class KeptMoments(Reduction[Tally]):
    name, version = "moments", 2
    judge: Judge
    law: Conditional | None = None  # by which gaps are expected, if there are any

    def chunk(self, batch: Batch) -> Tally:
        judged = self.judge(batch.x)
        kept, groups, trusted = judged.kept, judged.groups(), judged.rows.trusted
        sizes, losses = (
            np.bincount(part + 1, minlength=self.judge.rule.n_groups + 1)[1:]
            for part in (groups, groups[~kept])
        )
        scores = histogram(judged.ranked())
        if self.law is None or judged.rows.n_gaps is None:
            return Tally(Moments.of(batch.x, kept), scores, sizes, losses, 0, np.zeros((1, 1)))
        n_bad = int((np.isfinite(batch.x) & np.isnan(trusted))[~judged.missing].sum())
        expected = self.law.expectation(trusted.compress(kept, 0))
        return Tally(expected.moments, scores, sizes, losses, n_bad, expected.unseen)


@dataclass(frozen=True)
class Estimate:
    """The mean and covariance of the rows that `judge` keeps, with what else the last pass counted."""

    judge: Judge
    location: np.ndarray
    covariance: np.ndarray
    tally: Tally
    settled: bool = True  # False if EM was stopped short of its fixed point


def measure(data: Passes, judge: Judge, centred: bool, start: np.ndarray | None) -> Estimate:
    """In one pass; or, for rows with gaps or bad cells, in those that EM takes from the θ `start`."""
    tally: Tally

    def expect(law: Conditional | None) -> Expectation:
        nonlocal tally
        tally = data.reduce(KeptMoments(judge, law))
        return Expectation(tally.kept, tally.unseen)

    if start is None:
        theta, settled = maximized(expect(None).moments, centred), True
    else:
        theta, settled = solved(expect, start, SETTLED, centred, max(data.remaining, 1))
    n = max(tally.kept.count, 1)
    if not np.isfinite(covariance := theta[1:] * (n / max(n - 1 + centred, 1))).all():
        raise BadValueError(
            "The covariance overflows, because too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )
    return Estimate(judge, theta[0], covariance, tally, settled)
