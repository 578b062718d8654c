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
from streamrobust._model.reasons import bad_cell_sizes
from streamrobust._model.worst import Worst
from streamrobust._report.profiles import Members
from streamrobust._report.scene import NO_TILES, Tiles, Tiling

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
    sums: np.ndarray  # of the first column's offsets from a fixed centre
    squares: np.ndarray  # of the first column's squared offsets
    products: np.ndarray  # of the two columns' offsets

    @classmethod
    def of(cls, offsets: np.ndarray, present: np.ndarray) -> "Pairwise":
        """`offsets` are zero in the gaps."""
        gappy = ~present.all(1)
        values = offsets[gappy]
        gaps = (~present[gappy]).astype(float)
        complete = offsets[~gappy]  # these rows count for every pair of columns
        across = np.ones(present.shape[1])
        return cls(
            counts=len(offsets) - np.add.outer(gaps.sum(0), gaps.sum(0)) + gaps.T @ gaps,
            sums=np.outer(complete.sum(0), across) + values.T @ (1 - gaps),
            squares=np.outer((complete**2).sum(0), across) + (values**2).T @ (1 - gaps),
            products=offsets.T @ offsets,
        )

    @np.errstate(all="ignore")
    def statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean offsets, the deviations and the correlations; NaN where too few values tell."""
        means = self.sums / self.counts
        spreads = np.sqrt(np.maximum(self.squares - self.sums * means, 0))
        correlation = np.clip((self.products - self.sums * means.T) / spreads / spreads.T, -1, 1)
        deviations = spreads.diagonal() / np.sqrt(self.counts.diagonal() - 1)
        return means.diagonal(), deviations, correlation


@dataclass(frozen=True)
class Examples:
    """For each cluster, its size and a few of its rows, drawn at random."""

    sizes: np.ndarray
    numbers: np.ndarray
    draws: np.ndarray  # random keys, of which the lowest are taken; infinite for a row outside the cluster

    @classmethod
    def of(cls, sizes: np.ndarray, numbers: np.ndarray, draws: np.ndarray) -> "Examples":
        order = np.argsort(draws, axis=1, kind="stable")[:, :EXAMPLES]
        return cls(
            sizes=sizes,
            numbers=np.take_along_axis(numbers, order, 1),
            draws=np.take_along_axis(draws, order, 1),
        )

    def __add__(self, other: "Examples") -> "Examples":
        numbers = np.hstack([self.numbers, other.numbers])
        draws = np.hstack([self.draws, other.draws])
        return self.of(self.sizes + other.sizes, numbers, draws)


@dataclass(frozen=True)
class Survey:
    plain: Moments  # of all rows that count, transformed and with their gaps filled
    pairwise: Pairwise  # of all cells, about the model's location
    sample: list[np.ndarray]  # the rows to plot
    worst: Worst  # the most abnormal rows
    spoilt: Worst  # the rows with the farthest bad cells
    bad_cells: np.ndarray  # in each column
    scores: np.ndarray  # the rows in each bin of SCORE_EDGES
    stretches: np.ndarray  # (3, stretches): the numbers of all rows, of dropped rows and of missing rows
    losses: np.ndarray  # the dropped rows of each cluster
    causes: np.ndarray  # the rows of each of `CAUSES`
    n_incomplete: int
    examples: Examples
    members: Members
    tiles: Tiles  # of an image

    @property
    def n_rows(self) -> int:
        return int(self.stretches[0].sum())

    @property
    def n_dropped(self) -> int:
        return int(self.stretches[1].sum())

    @property
    def n_missing(self) -> int:
        return int(self.stretches[2].sum())


@dataclass(frozen=True)
class SurveyRows(Reduction[Survey]):
    name = "survey"
    model: Model
    offset: float
    n_rows: int
    tiling: Tiling | None = None  # of an image

    def chunk(self, block: Block) -> Survey:
        model = self.model
        rows = block.x
        numbers = block.first_row + np.arange(len(rows))
        scored = model.scorer(rows)
        scores = -scored.ranked()
        missing = scored.missing
        dropped = ~scored.kept & ~missing
        present = np.isfinite(rows)
        bad = present & np.isnan(scored.rows.trusted)
        whole = plain_rows(rows, model.transform.inverse(scored.rows.filled))
        members = model.members(scored)

        bins = np.searchsorted(SCORE_EDGES[1:-1], -scores[~missing] / model.rule.level)
        n_stretches = min(STRETCHES, self.n_rows)
        stretch = numbers * n_stretches // self.n_rows
        stretches = [
            np.bincount(stretch, mask, n_stretches) for mask in (np.ones(len(rows)), dropped, missing)
        ]
        draws = row_uniforms(0, block.first_row, len(rows))
        plotted_share = min(PLOTTED_ROWS, PLOTTED_VALUES / rows.shape[1]) / self.n_rows
        return Survey(
            plain=Moments.of(plain_rows(model.transform(rows), scored.rows.filled), ~missing),
            pairwise=Pairwise.of(np.where(present, whole - model.location, 0), present),
            sample=[rows[~missing & (draws < plotted_share)]],
            worst=Worst.of(block, scores, self.offset, WORST_ROWS),
            spoilt=Worst.of(block, -bad_cell_sizes(model, rows, scored), 0, WORST_ROWS),
            bad_cells=bad.sum(0),
            scores=np.bincount(bins, minlength=len(SCORE_EDGES) - 1),
            stretches=np.array(stretches),
            losses=(members & dropped).sum(1),
            causes=np.bincount(causes_of(model, scored, scores < self.offset), minlength=len(CAUSES)),
            n_incomplete=int((~present.all(1)).sum()),
            examples=Examples.of(
                sizes=members.sum(1),
                numbers=np.broadcast_to(numbers, members.shape),
                draws=np.where(members, draws, np.inf),
            ),
            members=Members.of(model, rows, members, draws),
            tiles=self.tiling.sums(numbers, -scores, model.rule.level) if self.tiling else NO_TILES,
        )


def plain_rows(rows: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """The rows with their gaps filled but their bad cells left, cut so that a covariance cannot overflow."""
    return as_floats(np.clip(np.where(np.isfinite(rows), rows, filled), -LARGEST, LARGEST, dtype=float))
