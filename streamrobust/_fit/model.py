"""What a fitted model says about a block of rows."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._kernels.rows import whiten
from streamrobust._stats.rule import Rule
from streamrobust._stats.whitener import Whitener

RESULT = np.dtype([("score", "f8"), ("distance", "f8"), ("outlier", "?"), ("missing", "?")])
RANKING_SCALE = 5.0  # gives a typical row an abnormality near 0.1, as it has without a ranking frame


class Model:
    def __init__(
        self, location: np.ndarray, covariance: np.ndarray, rule: Rule, ranking: Whitener | None
    ) -> None:
        self.location, self.covariance, self.rule, self.ranking = location, covariance, rule, ranking
        self.frame = Whitener.of(location, covariance)
        self._inverse_root = self.frame.inverse_root()
        self.log_volume = self.frame.log_determinant() + self.frame.rank * np.log(2 * np.pi)

    def precision(self) -> np.ndarray:
        return self._inverse_root @ self._inverse_root.T

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        return whiten(rows, self.location, self._inverse_root)[0]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        if self.frame.rank == len(self.location):  # its triangle is half the work
            return self.frame.whiten(rows)[1]
        return whiten(rows, self.location, self._inverse_root)[1]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Minus the abnormality; but with a ranking frame, the distance there orders the ordinary rows."""
        abnormality = self.rule.abnormality(rows)
        if self.ranking is None:
            return -abnormality
        ordinary = abnormality <= 1
        lengths = np.log1p(
            np.minimum(self.ranking.whiten(rows)[1][ordinary], 1e300) / max(self.ranking.rank, 1)
        )
        abnormality[ordinary] = lengths / (RANKING_SCALE + lengths)
        return -abnormality

    def labels(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.rule.abnormality(rows) <= self.rule.level, 1, -1)

    def results(self, rows: np.ndarray) -> np.ndarray:
        """The records that the `apply` command writes."""
        results = np.empty(len(rows), RESULT)
        results["score"], results["distance"] = self.scores(rows), self.distances(rows)
        results["outlier"], results["missing"] = (
            results["score"] < -self.rule.level,
            np.isnan(results["score"]),
        )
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
