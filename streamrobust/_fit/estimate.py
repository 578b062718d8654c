"""Apply a rule in one pass: sum the kept rows' moments, and count all rows' scores and groups."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._errors import BadValueError
from streamrobust._stats.consistency import correct_truncation
from streamrobust._stats.moments import Moments
from streamrobust._stats.ranking import histogram, ranked
from streamrobust._stats.rule import Rule
from streamrobust._stats.verdict import Verdict
from streamrobust._stats.whitener import Whitener


@dataclass(frozen=True)
class Tally:
    kept: Moments
    scores: np.ndarray  # the complete rows' `histogram`
    group_sizes: np.ndarray  # in the rule's order,
    group_losses: np.ndarray  # and how many rows of each are dropped

    @property
    def n_complete(self) -> int:
        return int(self.scores.sum())

    @property
    def n_dropped(self) -> int:
        return self.n_complete - self.kept.count


@dataclass(frozen=True)
class KeptMoments(Reduction[Tally]):
    name = "moments"
    rule: Rule
    ranking: Whitener | None

    def chunk(self, batch: Batch) -> Tally:
        rule, n_groups = self.rule, len(self.rule.discriminants) + len(self.rule.kept_groups)
        white, distances, abnormality = rule.judge(batch.x)
        kept, groups = abnormality <= rule.level, rule.groups_of(batch.x, white, distances)
        sizes, losses = (
            np.bincount(part + 1, minlength=n_groups + 1)[1:] for part in (groups, groups[~kept])
        )
        scores = histogram(ranked(abnormality, batch.x, self.ranking))
        return Tally(Moments.of(batch.x, kept), scores, sizes, losses)


@dataclass(frozen=True)
class Estimate:
    """The mean and covariance of the rows that `rule` keeps, with what else the pass counted."""

    rule: Rule
    location: np.ndarray
    covariance: np.ndarray
    tally: Tally


def measure(data: Passes, rule: Rule, verdict: Verdict, assume_centered: bool) -> Estimate:
    tally = data.reduce(KeptMoments(rule, verdict.ranking))
    kept, n = tally.kept, max(tally.kept.count, 1)
    location, covariance = kept.about_zero() if assume_centered else (kept.mean, kept.scatter / max(n - 1, 1))
    if not np.isfinite(covariance).all():
        raise BadValueError(
            "The covariance overflows, because too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )
    if verdict.gaussian:
        location, covariance = correct_truncation(rule, location, covariance, n, assume_centered)
    return Estimate(rule, location, covariance, tally)
