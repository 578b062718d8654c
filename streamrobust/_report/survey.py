"""Gather what the report shows about the rows, in one pass and in bounded memory."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.moments import Moments
from streamrobust._core.sample import LARGEST
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._io.writers import CAUSES
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._model.causes import causes_of
from streamrobust._model.model import Model
from streamrobust._model.worst import Worst

PLOTTED_ROWS = 4000  # more would only darken the plots
PLOTTED_VALUES = 2**21  # in those rows, which bounds their memory
WORST_ROWS = 15
EXAMPLES = 8  # of a cluster's rows
STRETCHES = 200  # of the file, in which outliers are counted
SCORE_EDGES = 10 ** (np.arange(-60, 121) / 20)  # in units of the cut; the end bins take all that lies beyond


@dataclass(frozen=True)
class Pairwise:
    """Sums over the rows that have both of two columns, from which pandas would get its plain statistics."""

    counts: np.ndarray
    sums: np.ndarray  # of the first column, about a fixed centre,
    squares: np.ndarray  # and of its squares
    products: np.ndarray

    @classmethod
    def of(cls, offsets: np.ndarray, present: np.ndarray) -> "Pairwise":
        """`offsets` are zero in the gaps."""
        gappy = ~present.all(1)
        values, gaps, across = offsets[gappy], (~present[gappy]).astype(float), np.ones(present.shape[1])
        return cls(
            len(offsets) - np.add.outer(gaps.sum(0), gaps.sum(0)) + gaps.T @ gaps,
            np.outer(offsets[~gappy].sum(0), across) + values.T @ (1 - gaps),
            np.outer((offsets[~gappy] ** 2).sum(0), across) + (values**2).T @ (1 - gaps),
            offsets.T @ offsets,
        )

    @np.errstate(all="ignore")
    def statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean offsets, the deviations and the correlations; NaN where too few values tell."""
        means = self.sums / self.counts
        spreads = np.sqrt(np.maximum(self.squares - self.sums * means, 0))
        correlation = np.clip((self.products - self.sums * means.T) / spreads / spreads.T, -1, 1)
        return means.diagonal(), spreads.diagonal() / np.sqrt(self.counts.diagonal() - 1), correlation


@dataclass(frozen=True)
class Examples:
    """For each cluster, its size and a few of its rows, drawn at random."""

    sizes: np.ndarray
    numbers: np.ndarray
    draws: np.ndarray  # the rows with the lowest are taken; infinite for one that is no member

    @classmethod
    def of(cls, sizes: np.ndarray, numbers: np.ndarray, draws: np.ndarray) -> "Examples":
        order = np.argsort(draws, axis=1, kind="stable")[:, :EXAMPLES]
        return cls(sizes, *(np.take_along_axis(values, order, 1) for values in (numbers, draws)))

    def __add__(self, other: "Examples") -> "Examples":
        numbers, draws = np.hstack([self.numbers, other.numbers]), np.hstack([self.draws, other.draws])
        return self.of(self.sizes + other.sizes, numbers, draws)


@dataclass(frozen=True)
class Survey:
    plain: Moments  # of all rows that count, with their gaps filled
    pairwise: Pairwise  # of all cells, about the model's location
    sample: list[np.ndarray]
    worst: Worst
    spoilt: Worst  # the rows with the farthest bad cells
    bad_cells: np.ndarray  # in each column
    scores: np.ndarray  # the rows in each bin of SCORE_EDGES
    stretches: np.ndarray  # all rows, the dropped and the missing ones, in each stretch
    losses: np.ndarray  # the dropped rows of each cluster
    causes: np.ndarray  # the rows of each of `CAUSES`
    n_incomplete: int
    examples: Examples


@dataclass(frozen=True)
class Surveying(Reduction[Survey]):
    name = "survey"
    model: Model
    offset: float
    n_rows: int

    def chunk(self, block: Block) -> Survey:
        model, n_rows, rows, first_row = self.model, self.n_rows, block.x, block.first_row
        scored, present = model.scorer(rows), np.isfinite(rows)
        scores, missing, dropped = -scored.ranked(), scored.missing, ~scored.kept & ~scored.missing
        bad, farthest = present & np.isnan(scored.rows.trusted), np.full(len(rows), np.nan)
        if (spoilt := bad.any(1)).any():
            examined = model.law.examined(scored.rows.trusted[spoilt], np.full(rows.shape[1], np.inf))
            farthest[spoilt] = np.where(bad[spoilt], abs(examined.residuals(rows[spoilt])), 0).max(1)
        whole = plain_rows(rows, scored.rows.filled)
        bins = np.searchsorted(SCORE_EDGES[1:-1], -scores[~missing] / model.rule.level)
        count = min(STRETCHES, n_rows)
        stretch, kinds = (
            (first_row + np.arange(len(rows))) * count // n_rows,
            (np.ones(len(rows)), dropped, missing),
        )
        members, draws = model.members(scored), row_uniforms(0, first_row, len(rows))
        numbers = np.broadcast_to(first_row + np.arange(len(rows)), members.shape)
        return Survey(
            Moments.of(whole, ~missing),
            Pairwise.of(np.where(present, whole - model.location, 0), present),
            [rows[~missing & (draws < min(PLOTTED_ROWS, PLOTTED_VALUES / rows.shape[1]) / n_rows)]],
            Worst.of(block, scores, self.offset, WORST_ROWS),
            Worst.of(block, -farthest, 0, WORST_ROWS),
            bad.sum(0),
            np.bincount(bins, minlength=len(SCORE_EDGES) - 1),
            np.array([np.bincount(stretch, kind, count) for kind in kinds]),
            (members & dropped).sum(1),
            np.bincount(causes_of(model, scored, scores < self.offset), minlength=len(CAUSES)),
            int((~present.all(1)).sum()),
            Examples.of(members.sum(1), numbers, np.where(members, draws, np.inf)),
        )


def plain_rows(rows: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """With their bad cells, and cut so that a plain covariance does not overflow."""
    return as_floats(np.clip(np.where(np.isfinite(rows), rows, filled), -LARGEST, LARGEST, dtype=float))
