"""What a fitted model says about a block of rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._fit.covariance import Fit
from streamrobust._kernels.rows import whiten
from streamrobust._stats.cells import Cells, seen
from streamrobust._stats.conditional import Conditional
from streamrobust._stats.judge import Judge, Judged
from streamrobust._stats.ranking import EDGES, Quantiles
from streamrobust._stats.valley import FAR
from streamrobust._stats.whitener import Whitener


@dataclass(frozen=True)
class Listing:
    """A cluster, as a model stores it."""

    group: int  # its number in the rule
    n_rows: int
    share: float
    separation: float
    columns: tuple[int, ...]
    dropped: bool


class Model:
    def __init__(
        self,
        location: np.ndarray,
        covariance: np.ndarray,
        judge: Judge,
        quantiles: Quantiles | None,
        clusters: tuple[Listing, ...] | None,
    ) -> None:
        """A model of format 1 has neither quantiles nor clusters."""
        self.location, self.covariance, self.judge, self.rule = location, covariance, judge, judge.rule
        self.quantiles, self.clusters = quantiles, clusters
        self.whitener = Whitener.of(location, covariance)
        self._inverse_root = self.whitener.inverse_root()
        self.log_volume = self.whitener.log_determinant() + self.whitener.rank * np.log(2 * np.pi)

    @classmethod
    def of(cls, fit: Fit) -> "Model":
        estimate, tally = fit.estimate, fit.estimate.tally
        parts = zip(
            fit.verdict.descriptions, tally.group_sizes.tolist(), tally.group_losses.tolist(), strict=True
        )
        clusters = [
            Listing(group, size, size / tally.n_counted, about.separation, about.columns, 2 * lost > size)
            for group, (about, size, lost) in enumerate(parts)
            if size
        ]
        clusters.sort(key=lambda c: -c.share * (1 - c.share) * c.separation**2)  # what it adds to a variance
        quantiles = Quantiles.of(tally.scores[:-1] * (estimate.judge.rule.level >= EDGES))
        return cls(estimate.location, estimate.covariance, estimate.judge, quantiles, tuple(clusters))

    @cached_property
    def law(self) -> Conditional:
        return Conditional.of(self.whitener)

    @property
    def uses_gaps(self) -> bool:
        return self.judge.cells is not None and self.judge.cells.uses_gaps

    @property
    def flags_cells(self) -> bool:
        return self.judge.cells is not None and self.judge.cells.cuts is not None

    def precision(self) -> np.ndarray:
        return self._inverse_root @ self._inverse_root.T

    def correlation(self) -> np.ndarray:
        """A constant column is correlated with no other."""
        deviations = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        scales = np.where(deviations > 0, deviations, np.inf)
        correlation = np.clip(self.covariance / np.outer(scales, scales), -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    def bad_cells(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(rows.shape, bool) if self.judge.cells is None else self.judge.cells.bad(rows)

    @np.errstate(over="ignore")
    def imputed(self, rows: np.ndarray) -> np.ndarray:
        """A dropped row's far cells stay, but tell nothing of its gaps: the law does not reach them."""
        cells = self.judge.cells or Cells(self.law, None, True)
        judged = replace(self.judge, cells=replace(cells, uses_gaps=True))(rows)
        trusted, n_gaps = judged.rows.trusted, judged.rows.n_gaps
        if n_gaps is None:
            return rows
        filled = self.law.filled(trusted)[0].astype(rows.dtype)
        odd = ~judged.kept & (n_gaps > 0)
        expected = self.law.examined(trusted[odd], np.full(rows.shape[1], FAR)).expected
        filled[odd] = np.where(np.isfinite(trusted[odd]), trusted[odd], expected)
        return filled

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        return whiten(seen(rows, self.judge.cells, self.law).filled, self.location, self._inverse_root)[0]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """On the cells that count, which is the distance of the row with the others filled in."""
        return self.filled_distances(seen(rows, self.judge.cells, self.law).filled)

    def filled_distances(self, rows: np.ndarray) -> np.ndarray:
        if self.whitener.rank == len(self.location):  # its triangle is half the work
            return self.whitener.whiten(rows)[1]
        return whiten(rows, self.location, self._inverse_root)[1]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return -self.judge(rows).ranked()

    def labels(self, offset: float, rows: np.ndarray) -> np.ndarray:
        """The ranking only orders the scores above −1, so a lower offset does not need it."""
        scores = self.scores(rows) if offset > -1 else -self.judge(rows).abnormality
        return np.where(scores >= offset, 1, -1)

    def p_values(self, rows: np.ndarray) -> np.ndarray:
        assert self.quantiles is not None
        return self.quantiles.p_values(-self.scores(rows))

    def cluster_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.places(self.judge(rows))

    def places(self, judged: Judged) -> np.ndarray:
        """Each row's place in `clusters`, or −1."""
        places = np.full(self.rule.n_groups + 1, -1)
        for place, cluster in enumerate(self.clusters or ()):
            places[cluster.group] = place
        return places[judged.groups()]


@dataclass(frozen=True)
class LogDensity:
    total: float
    n_counted: int


@dataclass(frozen=True)
class LogLikelihood(Reduction[LogDensity]):
    """That of a row's cells is the filled row's, less that of its gaps given the cells."""

    name = "likelihood"
    model: Model

    def chunk(self, batch: Batch) -> LogDensity:
        model = self.model
        rows = seen(batch.x, model.judge.cells, model.law)
        counted = ~np.isnan(distances := model.filled_distances(rows.filled))
        deviance = float(distances[counted].sum() + counted.sum() * model.log_volume)
        if rows.n_gaps is not None:
            deviance -= model.law.log_volume_of_gaps(rows.trusted[counted])
        return LogDensity(-deviance / 2, int(counted.sum()))
