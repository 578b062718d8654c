"""Gather what the report shows about the rows, in one pass and in bounded memory."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._kernels.rows import moments
from streamrobust._stats.moments import Moments
from streamrobust._stats.rule import Rule

PLOTTED_ROWS = 4000  # more would only darken the plots
WORST_ROWS = 15
STRETCHES = 200  # of the file, in which outliers are counted
SCORE_EDGES = np.geomspace(1e-3, 1e6, 181)  # in units of the cut; the end bins take all that lies beyond
LARGEST = 1e100  # values are cut to this for the plain covariance, so that it does not overflow


@dataclass(frozen=True)
class Worst:
    """The most abnormal rows. Adding two keeps the worst of both."""

    numbers: np.ndarray
    abnormality: np.ndarray
    rows: np.ndarray

    def top(self) -> "Worst":
        order = np.argsort(-self.abnormality, kind="stable")[:WORST_ROWS]
        return Worst(self.numbers[order], self.abnormality[order], self.rows[order])

    def __add__(self, other: "Worst") -> "Worst":
        return Worst(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))).top()


@dataclass(frozen=True)
class Survey:
    plain: Moments  # of all complete rows
    sample: list[np.ndarray]
    worst: Worst
    scores: np.ndarray  # the rows in each bin of SCORE_EDGES
    stretches: np.ndarray  # all rows, the dropped and the incomplete ones, in each stretch
    by_probe: np.ndarray  # the rows beyond each probe's cut


@dataclass(frozen=True)
class Surveying(Reduction[Survey]):
    name = "survey"
    rule: Rule
    n_rows: int

    def chunk(self, batch: Batch) -> Survey:
        rule, n_rows, rows, first_row = self.rule, self.n_rows, batch.x, batch.first_row
        white, distances, abnormality = rule.judge(rows)
        missing, numbers = np.isnan(abnormality), first_row + np.arange(len(rows))
        complete = np.flatnonzero(~missing)
        plain = Moments(len(complete), *moments(np.clip(rows, -LARGEST, LARGEST, dtype=float), complete))
        sample = rows[~missing & (row_uniforms(0, first_row, len(rows)) < PLOTTED_ROWS / n_rows)]
        worst = Worst(numbers[complete], abnormality[complete], rows[complete]).top()
        scores = np.bincount(
            np.searchsorted(SCORE_EDGES[1:-1], abnormality[complete] / rule.level),
            minlength=len(SCORE_EDGES) - 1,
        )
        count = min(STRETCHES, n_rows)
        kinds = np.ones(len(rows)), abnormality > rule.level, missing
        stretches = np.array([np.bincount(numbers * count // n_rows, kind, count) for kind in kinds])
        by_probe = np.array(
            [(probe.scores(white, distances) > rule.level).sum() for probe in rule.discriminants], int
        )
        return Survey(plain, [sample], worst, scores, stretches, by_probe)
