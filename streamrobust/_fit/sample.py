"""Samples of the rows that count, the same for any chunking: a uniform one, and one rich in suspects."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.sample import WeightedSample, canonical_order
from streamrobust._core.ties import HANDFUL
from streamrobust._engine.memory import MAPPED_BYTES, in_own_pages, joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._fit.weights import MOST_COPIES
from streamrobust._io.sources import Source
from streamrobust._kernels.hashing import row_uniforms, uniforms_at
from streamrobust._search.lift import Lift
from streamrobust._search.partition import Partition, Sketch

NEAR_CUT = 0.75  # an abnormality above this matters when a cut is moved


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    n_rows: int  # that it was drawn from,
    n_counted: int  # and those of them that count: the complete ones, or those with any value
    gaps: np.ndarray  # their cells that hold NaN or infinity, in each column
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
    """Takes each complete row with probability `rate`, with its target as its last column."""

    name = "sample"
    rate: float
    seed: int

    def chunk(self, block: Block) -> Drawn:
        complete = block.complete()
        taken = complete & (row_uniforms(self.seed, block.first_row, len(block.x)) < self.rate)
        rows = block.x[taken] if block.y is None else np.column_stack([block.x[taken], block.y[taken]])
        gaps = (~np.isfinite(block.x[~complete])).sum(0)
        gaps = gaps if block.y is None else np.append(gaps, (~np.isfinite(block.y)).sum())
        return Drawn([rows], int(complete.sum()), gaps)


def draw_sample(data: Passes, rate: float, seed: int, targets: Source | None = None) -> Sample:
    drawn = data.reduce(UniformSample(rate, seed), targets)
    return Sample(joined(drawn.pieces), data.source.n_rows, drawn.n_complete, drawn.gaps)


@dataclass(frozen=True)
class Taken:
    pieces: list[np.ndarray]
    n_rows: int
    n_counted: int
    gaps: np.ndarray
    together: np.ndarray  # empty unless incomplete rows count

    def sample(self) -> Sample:
        """In `canonical_order`."""
        rows = joined(self.pieces, canonical_order(*self.pieces))
        return Sample(
            rows, self.n_rows, self.n_counted, self.gaps, self.together if self.together.size else None
        )


@dataclass(frozen=True)
class Sampling(Reduction[Taken]):
    """Takes a row that counts with probability `rate`; a weighted one about weight·rate/`unit` times."""

    name = "rows"
    rate: float
    seed: int
    uses_gaps: bool
    unit: float = 1.0
    in_memory: bool = False  # then the blocks outlast the pass, and one that is taken whole needs no copy

    def chunk(self, block: Block) -> Taken:
        counted = block.complete_x.copy()
        together = np.empty((0, 0), int)
        present = np.isfinite(block.x[~counted])
        if self.uses_gaps:
            ones = present.astype(np.float32)
            together = np.count_nonzero(counted) + (ones.T @ ones).astype(int)
            counted[~counted] = present.any(1)
        chances = (
            min(self.rate, 1) if block.weights is None else block.weights * (min(self.rate, 1) / self.unit)
        )
        surplus = chances - uniforms_at(self.seed, block.numbers)
        chosen = np.flatnonzero((surplus > 0) & counted)
        if block.weights is not None:
            chosen = chosen.repeat(np.minimum(np.ceil(surplus[chosen]), MOST_COPIES).astype(int))
        is_whole = block.weights is None and len(chosen) == len(block.x) and not self.uses_gaps
        rows = block.x if is_whole and self.in_memory else block.x.take(chosen, 0)
        if self.uses_gaps:  # so that their bits do not decide the rows' order
            np.putmask(rows, ~np.isfinite(rows), np.nan)
        rows = rows if self.in_memory else in_own_pages(rows)
        return Taken([rows], len(counted), int(counted.sum()), (~present).sum(0), together)

    def combine(self, left: Taken, right: Taken) -> Taken:
        """Small pieces are joined as they come, or their number would grow with the rows."""
        taken = super().combine(left, right)
        if min(left.pieces[-1].nbytes, right.pieces[0].nbytes) < MAPPED_BYTES:
            seam = slice(len(left.pieces) - 1, len(left.pieces) + 1)
            taken.pieces[seam] = [in_own_pages(np.concatenate(taken.pieces[seam]))]
        return taken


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
    rate: float
    rate_near_cut: float
    rate_by_projection: float
    abnormality: np.ndarray | None = None  # of all rows, if that is known

    def chunk(self, block: Block) -> Gathered:
        by_projection = len(self.forms) > 0 and self.rate < 1
        if self.abnormality is None or by_projection:
            placed = self.lift.rule.place(block.x, white=by_projection)
            abnormality = placed.abnormality
        else:
            abnormality = self.abnormality[block.span]
        chances = self.rate + self.rate_near_cut * (abnormality > NEAR_CUT)
        chances[np.isnan(abnormality)] = 0
        if by_projection:
            kept, projections = self.lift.project(placed, self.forms)
            chances[kept] += self.rate_by_projection * (projections**2).sum(1)
        taken = row_uniforms(1, block.first_row, len(block.x)) < chances
        return Gathered([block.x.compress(taken, 0)], [np.minimum(chances[taken], 1)])


def draw_suspects(
    data: Passes,
    found: Partition,
    sketch: Sketch,
    n_rows: int,
    size: int,
    abnormality: np.ndarray | None = None,
) -> WeightedSample:
    """About `size` of the `n_rows` complete rows, in one pass. `abnormality` is theirs, if it is known."""
    rule = found.rule
    known = found.rows.sample
    forms = sketch.large
    near = known.weights[rule.abnormality(known.rows) > NEAR_CUT].sum() + HANDFUL / len(known.rows)
    rate = size / n_rows / (2 + (len(forms) > 0))
    sampling = ImportanceSample(
        Lift(rule),
        forms,
        rate=1.0 if n_rows <= size else rate,
        rate_near_cut=rate / near,
        rate_by_projection=rate / max(sketch.values[: len(forms)].sum(), 1),
        abnormality=abnormality,
    )
    gathered = data.reduce(sampling)
    order = canonical_order(*gathered.pieces)
    return WeightedSample.of(joined(gathered.pieces, order), joined(gathered.chances, order))
