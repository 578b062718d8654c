"""Samples of the rows that count, the same for any chunking: a uniform one, and one rich in suspects."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Batch, Reduction
from streamrobust._io.sources import Source
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._stats.lift import Lift
from streamrobust._stats.sample import WeightedSample, canonical_order
from streamrobust._stats.search import Partition, Sketch
from streamrobust._stats.ties import HANDFUL

NEAR_CUT = 0.75  # an abnormality above this matters when a cut is moved


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    n_counted: int  # of the whole source's rows: the complete ones, or those with any value
    gaps: np.ndarray  # its cells that hold NaN or infinity, in each column
    together: np.ndarray | None = None  # if incomplete rows count: the rows that have each pair of columns

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_counted


@dataclass(frozen=True)
class Drawn:
    pieces: list[np.ndarray]
    n_complete: int
    gaps: np.ndarray


@dataclass(frozen=True)
class UniformSample(Reduction[Drawn]):
    """Takes each complete row with probability `rate`. A target becomes the row's last column."""

    name, version = "sample", 2
    rate: float
    seed: int

    def chunk(self, batch: Batch) -> Drawn:
        complete = batch.complete()
        taken = complete & (row_uniforms(self.seed, batch.first_row, len(batch.x)) < self.rate)
        rows = batch.x[taken] if batch.y is None else np.column_stack([batch.x[taken], batch.y[taken]])
        gaps = (~np.isfinite(batch.x[~complete])).sum(0)
        gaps = gaps if batch.y is None else np.append(gaps, (~np.isfinite(batch.y)).sum())
        return Drawn([rows], int(complete.sum()), gaps)


def draw_sample(data: Passes, rate: float, seed: int, targets: Source | None = None) -> Sample:
    drawn = data.reduce(UniformSample(rate, seed), targets)
    return Sample(joined(drawn.pieces), drawn.n_complete, drawn.gaps)


@dataclass(frozen=True)
class DrawnWithGaps:
    pieces: list[np.ndarray]
    n_counted: int
    together: np.ndarray


@dataclass(frozen=True)
class SampleWithGaps(Reduction[DrawnWithGaps]):
    """Takes each row that has any value with probability `rate`. Its gaps all become the same NaN."""

    name = "sample-with-gaps"
    rate: float
    seed: int

    def chunk(self, batch: Batch) -> DrawnWithGaps:
        counted = batch.complete()
        n_complete, present = int(counted.sum()), np.isfinite(batch.x[~counted]).astype(np.float32)
        counted[~counted] = present.any(1)
        rows = batch.x[counted & (row_uniforms(self.seed, batch.first_row, len(batch.x)) < self.rate)]
        np.putmask(rows, ~np.isfinite(rows), np.nan)
        return DrawnWithGaps([rows], int(counted.sum()), n_complete + (present.T @ present).astype(int))


def draw_with_gaps(data: Passes, rate: float, seed: int) -> Sample:
    drawn = data.reduce(SampleWithGaps(rate, seed))
    gaps = data.source.n_rows - drawn.together.diagonal()
    return Sample(joined(drawn.pieces), drawn.n_counted, gaps, drawn.together)


@dataclass(frozen=True)
class Gathered:
    pieces: list[np.ndarray]
    chances: list[np.ndarray]


@dataclass(frozen=True)
class ImportanceSample(Reduction[Gathered]):
    """Takes any complete row, one near or beyond a cut, and a kept one by its squared projections."""

    name = "suspects"
    lift: Lift
    forms: np.ndarray
    rates: tuple[float, float, float]  # for each of those three

    def chunk(self, batch: Batch) -> Gathered:
        white, distances, abnormality = self.lift.rule.judge(batch.x)
        chances = np.where(np.isnan(abnormality), 0, self.rates[0] + self.rates[1] * (abnormality > NEAR_CUT))
        if len(self.forms) and self.rates[0] < 1:
            kept = np.flatnonzero(abnormality <= 1)
            projections = self.lift.project(white, distances, kept, self.forms)
            chances[kept] += self.rates[2] * (projections**2).sum(1)
        taken = row_uniforms(1, batch.first_row, len(batch.x)) < chances
        return Gathered([batch.x[taken]], [np.minimum(chances[taken], 1)])


def draw_suspects(data: Passes, found: Partition, sketch: Sketch, n_rows: int, size: int) -> WeightedSample:
    """About `size` of the `n_rows` complete rows, in one pass."""
    rule, known, forms = found.rule, found.rows.sample, sketch.large
    near = known.weights[rule.abnormality(known.rows) > NEAR_CUT].sum() + HANDFUL / len(known.rows)
    rate = size / n_rows / (2 + (len(forms) > 0))
    rates = 1.0 if n_rows <= size else rate, rate / near, rate / max(sketch.values[: len(forms)].sum(), 1)
    gathered = data.reduce(ImportanceSample(Lift(rule), forms, rates))
    rows = joined(gathered.pieces)
    order = canonical_order(rows)
    return WeightedSample.of(rows.take(order, 0), np.concatenate(gathered.chances)[order])
