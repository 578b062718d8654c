"""Search a sample whose cells are all there and trusted, or one with missing or bad cells.

For the second kind, the rule and the law that fills the gaps depend on each other, and are fitted in turn.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.imputer import GaussianImputer, Imputer
from streamrobust._core.sample import WeightedSample
from streamrobust._core.scorer import Scorer
from streamrobust._engine.steps import run
from streamrobust._fit.estimate import maximize
from streamrobust._fit.options import Options
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.searches import Search
from streamrobust._fit.sizes import ROWS_PER_COLUMN, SAMPLE_ONE_IN, pilot_rows
from streamrobust._fit.tally import Summing
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.floats import as_floats
from streamrobust._missing.cell_fit import CellFit, first_fit, refitted
from streamrobust._search import tall
from streamrobust._search.decision import Decision
from streamrobust._search.partition import Partition

STRETCH = 1.15  # a law stands unless the refit changes a deviation by more than this,
CHANGED = 0.005  # or the bad cells of more than this share of the rows
QUIET = 0.4  # of the noise; with less, the rows that have a column would stand apart from those that lack it


@dataclass(frozen=True)
class CompleteCells:
    """Nothing is to be filled in."""

    @property
    def imputer(self) -> Imputer:
        return Imputer()

    def search(self, search: Search) -> tuple[Partition, "CompleteCells"]:
        found = search.begin(self.imputer)
        return search.on_sample(found, self.imputer) if search.ends_on_sample else found, self

    def start(self, found: Partition, search: Search, options: Options) -> np.ndarray | None:
        """The mean and covariance from which EM goes on over the source, if it is needed."""
        return None

    def scorer(self, decision: Decision, options: Options) -> Scorer:
        if not options.uses_gaps:
            return Scorer(decision.rule, decision.ranking)
        law = Conditional.of(decision.rule.whitener)  # for the gaps of new rows
        return Scorer(decision.rule, decision.ranking, GaussianImputer(law, None, uses_gaps=True))


@dataclass(frozen=True)
class GappyCells:
    """Cells are missing, or may be bad. It has the methods of `CompleteCells`."""

    fit: CellFit
    rows: np.ndarray  # the sample's first, to which the law is fitted

    @classmethod
    def of(cls, search: Search, options: Options, ridged: bool) -> "GappyCells":
        """From as many rows as it takes for each column to have enough values."""
        d = search.rows.shape[1]
        size = int(np.clip(search.limits.n_rows // SAMPLE_ONE_IN, pilot_rows(d), search.n_gathered))
        while (
            size < len(search.rows)
            and np.isfinite(search.rows[:size]).sum(0).min() < ROWS_PER_COLUMN * d // 2
        ):
            size *= 2
        rows = search.rows[:size]
        return cls(first_fit(rows, options.flag_cells, options.uses_gaps, search.limits, ridged), rows)

    @cached_property
    def imputer(self) -> GaussianImputer:
        return self.fit.imputer()

    def search(self, search: Search) -> tuple[Partition, "GappyCells"]:
        cells = self
        found = search.begin(cells.imputer)
        better = cells._refit(found, search) if search.has_pilot else None
        if better:
            cells = better
            found = search.begin(cells.imputer)
        if not search.ends_on_sample:
            return found, cells
        found = search.on_sample(found, cells.imputer)
        better = cells._refit(found, search)
        if better:
            cells = better
            found = search.on_sample(search.begin(cells.imputer), cells.imputer)
        return cells._test_quietly(found, search), cells

    def start(self, found: Partition, search: Search, options: Options) -> np.ndarray | None:
        """EM on the whole sample gives a nearer start, which saves passes. Too few rows get no EM."""
        if self.fit.ridged:
            return None
        n_rows, d = search.rows.shape
        if n_rows >= search.limits.n_rows and search.ends_on_sample:
            return self.fit.theta
        summing = Summing(Scorer(found.rule, imputer=self.imputer), self.fit.law(), Weighing(), n_rows)
        sample = search.data.over_sample(search.rows)
        near = run(maximize(sample, summing, Pooled.empty(d), self.fit.theta, options.assume_centered)).pooled
        return np.vstack([near.location, near.covariance])

    def scorer(self, decision: Decision, options: Options) -> Scorer:
        return Scorer(decision.rule, decision.ranking, self.imputer)

    def _refit(self, found: Partition, search: Search) -> "GappyCells | None":
        """With the law of the rows that are now kept, unless that is much the same."""
        kept = Scorer(found.rule, imputer=self.imputer)(self.rows).kept
        better = replace(self, fit=refitted(self.fit, self.rows[kept], search.limits))
        return better if self._differs_from(better) else None

    def _differs_from(self, other: "GappyCells") -> bool:
        old = self.imputer
        new = other.imputer
        stretches = np.linalg.svd(old.law.whitener.root @ new.law.whitener.whitening, compute_uv=False)
        changed = (old.bad(self.rows) != new.bad(self.rows)).any(1).mean()
        return bool(max(stretches[0], 1 / stretches[-1]) > STRETCH or changed > CHANGED)

    def _test_quietly(self, found: Partition, search: Search) -> Partition:
        """Noise can fill the valley before a near group. So test the suspects once more, with less of it.

        A group that shows only so is listed, and is dropped only if the other rows turn out to be Gaussian.
        """
        if found.sketch is None:
            return found
        rows = as_floats(search.rows[: search.n_gathered])
        imputer = self.imputer
        listing = replace(search.limits, min_separation=np.inf)
        quiet = tall.search(
            found, found.sketch, WeightedSample.of(imputer.drawn(rows, 0, QUIET)), listing, False
        )
        if len(quiet.groups) <= len(found.groups):
            return found
        quiet = replace(quiet, settled=found.settled)
        return tall.transferred(quiet, WeightedSample.of(imputer.drawn(rows, 0)), search.limits)
