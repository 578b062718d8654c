"""Gather what the report shows about the rows, in one pass and in bounded memory."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._fit.model import Model
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._kernels.rows import moments
from streamrobust._stats.moments import Moments

PLOTTED_ROWS = 4000  # more would only darken the plots
WORST_ROWS = 15
STRETCHES = 200  # of the file, in which outliers are counted
SCORE_EDGES = 10 ** (np.arange(-60, 121) / 20)  # in units of the cut; the end bins take all that lies beyond
LARGEST = 1e100  # values are cut to this for the plain covariance, so that it does not overflow


@dataclass(frozen=True)
class Worst:
    """The most abnormal rows. Adding two keeps the worst of both."""

    numbers: np.ndarray
    scores: np.ndarray
    rows: np.ndarray

    def top(self) -> "Worst":
        order = np.argsort(self.scores, kind="stable")[:WORST_ROWS]
        return Worst(self.numbers[order], self.scores[order], self.rows[order])

    def __add__(self, other: "Worst") -> "Worst":
        return Worst(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))).top()


@dataclass(frozen=True)
class Survey:
    plain: Moments  # of all complete rows
    sample: list[np.ndarray]
    worst: Worst
    scores: np.ndarray  # the rows in each bin of SCORE_EDGES
    stretches: np.ndarray  # all rows, the dropped and the incomplete ones, in each stretch
    members: np.ndarray  # all rows and the dropped ones: of no cluster, and then of each
    n_flagged: int  # the rows that score below the offset


@dataclass(frozen=True)
class Surveying(Reduction[Survey]):
    name = "survey"
    model: Model
    offset: float
    n_rows: int

    def chunk(self, batch: Batch) -> Survey:
        level, n_rows, rows, first_row = self.model.rule.level, self.n_rows, batch.x, batch.first_row
        scores, clusters = self.model.scores_and_clusters(rows)
        missing, dropped, numbers = np.isnan(scores), scores < -level, first_row + np.arange(len(rows))
        complete = np.flatnonzero(~missing)
        plain = Moments(len(complete), *moments(np.clip(rows, -LARGEST, LARGEST, dtype=float), complete))
        sample = rows[~missing & (row_uniforms(0, first_row, len(rows)) < PLOTTED_ROWS / n_rows)]
        worst = Worst(numbers[complete], scores[complete], rows[complete]).top()
        bins = np.searchsorted(SCORE_EDGES[1:-1], -scores[complete] / level)
        histogram = np.bincount(bins, minlength=len(SCORE_EDGES) - 1)
        count = min(STRETCHES, n_rows)
        kinds = np.ones(len(rows)), dropped, missing
        stretches = np.array([np.bincount(numbers * count // n_rows, kind, count) for kind in kinds])
        places = 1 + len(self.model.clusters or ())
        members = np.array(
            [np.bincount(clusters[part] + 1, minlength=places) for part in (complete, dropped)]
        )
        return Survey(
            plain, [sample], worst, histogram, stretches, members, int((scores < self.offset).sum())
        )
