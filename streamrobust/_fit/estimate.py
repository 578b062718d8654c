"""Apply a rule in one pass, and sum the moments of the rows that it keeps."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._errors import BadValueError
from streamrobust._kernels.rows import moments
from streamrobust._stats.consistency import correct_truncation
from streamrobust._stats.lift import Lift, as_forms
from streamrobust._stats.moments import Moments
from streamrobust._stats.rule import Rule
from streamrobust._stats.whitener import Whitener

NEAR = 0.75  # an abnormality above this is close enough to a cut to matter when the cut is moved
# The values that a rule's level may be raised to: from just above 1, where they are densest, up to 1e150.
LEVELS = np.append(1.0, np.exp(np.geomspace(1e-6, 345, 2047)))


@dataclass(frozen=True)
class Estimate:
    """The mean and covariance of the rows that `rule` keeps, with what else the pass counted."""

    rule: Rule
    gaussian: bool  # whether the rule's cuts, and the correction for them, assume Gaussian rows
    location: np.ndarray
    covariance: np.ndarray
    n_complete: int
    n_kept: int
    n_near: int
    n_beyond: np.ndarray  # the rows above each of LEVELS
    watched: np.ndarray  # the kept rows' variance along each lifted vector that was watched

    @property
    def n_dropped(self) -> int:
        return self.n_complete - self.n_kept

    @property
    def dropped_share(self) -> float:
        return self.n_dropped / self.n_complete

    def frame(self) -> Whitener:
        return Whitener.of(self.location, self.covariance)

    @np.errstate(over="ignore")
    def movement(self) -> float:
        """How far the estimate lies from the rule's own frame, in units of its sampling error."""
        frame = self.rule.frame
        whitening = frame.whitening[:, : frame.rank]
        shift = (self.location - frame.centre) @ whitening
        change = whitening.T @ self.covariance @ whitening - np.eye(frame.rank)
        noise = max(frame.rank * (frame.rank + 3), 1) / max(self.n_kept, 1)
        return float(np.sqrt((2 * shift @ shift + (change**2).sum()) / noise))


def measure(
    data: Passes, rule: Rule, gaussian: bool, assume_centered: bool, watch: np.ndarray | None = None
) -> Estimate:
    forms = None if watch is None else as_forms(watch, rule.frame.rank)
    kept, n_complete, n_near, histogram, powers = vars(data.reduce(KeptMoments(rule, forms))).values()
    n = max(kept.count, 1)  # a rule that keeps nothing is refused by its phase, not here
    location, covariance = kept.about_zero() if assume_centered else (kept.mean, kept.scatter / max(n - 1, 1))
    if not np.isfinite(covariance).all():
        raise BadValueError(
            "The covariance overflows, because too many rows hold huge values. "
            "Rescale the columns, or replace codes for missing values by NaN."
        )
    if gaussian:
        location, covariance = correct_truncation(rule, location, covariance, n, assume_centered)
    n_beyond = np.cumsum(histogram[::-1])[::-1][1:]
    watched = powers[1] / n - (powers[0] / n) ** 2
    return Estimate(rule, gaussian, location, covariance, n_complete, kept.count, n_near, n_beyond, watched)


@dataclass(frozen=True)
class Tally:
    kept: Moments
    n_complete: int
    n_near: int
    histogram: np.ndarray
    powers: np.ndarray


@dataclass(frozen=True)
class KeptMoments(Reduction[Tally]):
    name = "moments"
    rule: Rule
    forms: np.ndarray | None

    def chunk(self, batch: Batch) -> Tally:
        return _tally(self.rule, self.forms, batch.x)


def _tally(rule: Rule, forms: np.ndarray | None, rows: np.ndarray) -> Tally:
    white, distances, abnormality = rule.judge(rows)
    kept = np.flatnonzero(abnormality <= rule.level)
    n_complete, n_near = len(rows) - int(np.isnan(abnormality).sum()), int((abnormality > NEAR).sum())
    histogram = np.bincount(np.searchsorted(LEVELS, abnormality[abnormality > 1]), minlength=len(LEVELS) + 1)
    values = np.empty((0, 0)) if forms is None else Lift(rule).project(white, distances, kept, forms)
    columns = values.T.copy()  # NumPy sums down a narrow array ten times more slowly
    powers = np.array([columns.sum(1), (columns**2).sum(1)])
    return Tally(Moments(len(kept), *moments(rows, kept)), n_complete, n_near, histogram, powers)
