"""What a fitted model says about a block of rows."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._fit.covariance import Fit
from streamrobust._kernels.rows import whiten
from streamrobust._stats.ranking import EDGES, Quantiles, ranked
from streamrobust._stats.rule import Rule
from streamrobust._stats.whitener import Whitener

FIELDS = {"score": "f8", "distance": "f8", "outlier": "?", "missing": "?"}
EXTRA_FIELDS = {"p_value": "f8", "cluster": "i4"}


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
        rule: Rule,
        ranking: Whitener | None,
        quantiles: Quantiles | None,
        clusters: tuple[Listing, ...] | None,
    ) -> None:
        """A model of format 1 has neither quantiles nor clusters."""
        self.location, self.covariance, self.rule, self.ranking = location, covariance, rule, ranking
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
            Listing(group, size, size / tally.n_complete, about.separation, about.columns, 2 * lost > size)
            for group, (about, size, lost) in enumerate(parts)
            if size
        ]
        clusters.sort(key=lambda c: -c.share * (1 - c.share) * c.separation**2)  # what it adds to a variance
        quantiles = Quantiles.of(tally.scores[:-1] * (estimate.rule.level >= EDGES))
        return cls(
            estimate.location,
            estimate.covariance,
            estimate.rule,
            fit.verdict.ranking,
            quantiles,
            tuple(clusters),
        )

    def precision(self) -> np.ndarray:
        return self._inverse_root @ self._inverse_root.T

    def correlation(self) -> np.ndarray:
        """A constant column is correlated with no other."""
        deviations = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        scales = np.where(deviations > 0, deviations, np.inf)
        correlation = np.clip(self.covariance / np.outer(scales, scales), -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        return whiten(rows, self.location, self._inverse_root)[0]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        if self.whitener.rank == len(self.location):  # its triangle is half the work
            return self.whitener.whiten(rows)[1]
        return whiten(rows, self.location, self._inverse_root)[1]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return -ranked(self.rule.abnormality(rows), rows, self.ranking)

    def labels(self, offset: float, rows: np.ndarray) -> np.ndarray:
        """The ranking only orders the scores above −1, so a lower offset does not need it."""
        scores = self.scores(rows) if offset > -1 else -self.rule.abnormality(rows)
        return np.where(scores >= offset, 1, -1)

    def p_values(self, rows: np.ndarray) -> np.ndarray:
        assert self.quantiles is not None
        return self.quantiles.p_values(-self.scores(rows))

    def cluster_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in `clusters`, or −1."""
        return self._places(rows, *self.rule.whitener.whiten(rows))

    def scores_and_clusters(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`scores` and `cluster_numbers`, from one whitening."""
        white, distances, abnormality = self.rule.judge(rows)
        return -ranked(abnormality, rows, self.ranking), self._places(rows, white, distances)

    def _places(self, rows: np.ndarray, white: np.ndarray, distances: np.ndarray) -> np.ndarray:
        places = np.full(len(self.rule.discriminants) + len(self.rule.kept_groups) + 1, -1)
        for place, cluster in enumerate(self.clusters or ()):
            places[cluster.group] = place
        return places[self.rule.groups_of(rows, white, distances)]

    def results(self, offset: float, extra: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
        """The records that the `apply` command writes."""
        results = np.empty(len(rows), [*FIELDS.items(), *((name, EXTRA_FIELDS[name]) for name in extra)])
        if "cluster" in extra:
            scores, results["cluster"] = self.scores_and_clusters(rows)
        else:
            scores = self.scores(rows)
        results["score"], results["distance"] = scores, self.distances(rows)
        results["outlier"], results["missing"] = scores < offset, np.isnan(scores)
        if "p_value" in extra and self.quantiles is not None:
            results["p_value"] = self.quantiles.p_values(-scores)
        return results


@dataclass(frozen=True)
class LogDensity:
    total: float
    n_complete: int


@dataclass(frozen=True)
class LogLikelihood(Reduction[LogDensity]):
    name = "likelihood"
    model: Model

    def chunk(self, batch: Batch) -> LogDensity:
        distances = self.model.distances(batch.x)
        count = int((~np.isnan(distances)).sum())
        return LogDensity(-float(np.nansum(distances) + count * self.model.log_volume) / 2, count)
