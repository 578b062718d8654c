"""Why rows are abnormal: which cells are at fault, and what the rest of each row leads one to expect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamrobust._core.blame import FAULT, blamed
from streamrobust._core.extent import Extent
from streamrobust._core.scorer import Scored
from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.rowwise import RowFunction
from streamrobust._errors import BadValueError
from streamrobust._kernels.floats import as_floats
from streamrobust._model.causes import causes_of
from streamrobust._model.model import Model
from streamrobust._model.worst import worst_rows
from streamrobust._options import check_top

TELLING = 3  # of a dropped cluster's columns are blamed for a member in which none of them stands out
DWARFED = 2.0  # a fault does not explain a row that has a trusted cell this many times as far out
LINE = np.dtype(
    [
        ("row", "i8"),
        ("column", "i8"),
        ("value", "f8"),
        ("expected", "f8"),
        ("deviations", "f8"),
        ("cluster", "i8"),
        ("cause", "i1"),
    ]
)
LINES_SHARE = 1 / 6  # of `memory_limit`, since the lines are copied when joined, and again into a frame
LinesOf = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]  # as `lines_of`, with a model and an offset


@dataclass(frozen=True)
class Reasons:
    """Why some rows are abnormal. The first five arrays have an entry for each cell."""

    rows: np.ndarray
    expected: np.ndarray  # given the row's cells that are not at fault
    deviations: np.ndarray  # from the expected value; NaN in a gap
    at_fault: np.ndarray
    far: np.ndarray  # deviations from the mean, for a far cell that agrees with its row; else 0
    clusters: np.ndarray  # each row's place in the model's list, or −1
    causes: np.ndarray  # each row's position in `CAUSES`
    means: np.ndarray  # of the columns

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, model: Model, rows: np.ndarray, scored: Scored, offset: float) -> "Reasons":
        """A row that scores below `offset` is flagged."""
        trusted = scored.rows.trusted
        present = np.isfinite(rows)
        transformed = model.transform(rows)
        extent = Extent(*model.transform(np.vstack([model.extent.lows, model.extent.highs])))
        blame = blamed(model.law, extent, trusted)
        at_fault = present & (blame.at_fault | np.isnan(trusted))
        z = model.law.standardized(transformed)
        far = abs(z) > FAULT
        clusters = model.places(scored)
        for place, cluster in enumerate(model.clusters or ()):
            if cluster.dropped:
                hidden = (clusters == place) & ~(at_fault | far)[:, cluster.columns].any(1)
                at_fault[np.ix_(hidden, cluster.columns[:TELLING])] = True
        at_fault &= present
        deviations = np.where(present, (transformed - blame.origins) / blame.spreads, np.nan)
        largest_fault = np.where(at_fault, abs(deviations), 0).max(1, keepdims=True)
        consistent = far & ~at_fault & (abs(z) > DWARFED * largest_fault)
        return cls(
            rows=rows,
            expected=model.transform.inverse(blame.expected),
            deviations=deviations,
            at_fault=at_fault,
            far=np.where(consistent, z, 0.0),
            clusters=clusters,
            causes=causes_of(model, scored, -scored.ranked() < offset),
            means=model.location,
        )

    def worst(self) -> np.ndarray:
        """The column of each row's worst cell, among those at fault if there are any; −1 if it has none.

        In a far row whose cells agree, it is the farthest cell.
        """
        candidates = self.at_fault | ~self.at_fault.any(1, keepdims=True)
        sizes = np.where(candidates, abs(self.deviations), np.nan)
        only_far = self.far.any(1) & ~self.at_fault.any(1)
        sizes[only_far] = abs(self.far[only_far])
        return np.where(np.isnan(sizes).all(1), -1, np.nan_to_num(sizes, nan=-1).argmax(1))

    def lines(self, numbers: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """A `LINE` for each cell at fault, each row's worst first.

        A `needed` row gets at least one line, and one for its farthest cell if no fault explains the row.
        """
        worst = self.worst()
        needed = needed & (worst >= 0)
        named = self.at_fault.copy()
        named[needed, worst[needed]] = True
        far = needed & self.far.any(1)
        named[far, abs(self.far[far]).argmax(1)] = True
        i, j = np.nonzero(named)
        order = np.lexsort((-abs(self.deviations[i, j]), i))
        i = i[order]
        j = j[order]
        lines = np.empty(len(order), LINE)
        lines["row"] = numbers[i]
        lines["column"] = j
        lines["value"] = self.rows[i, j]
        lines["expected"] = self.expected[i, j]
        lines["deviations"] = self.deviations[i, j]
        lines["cluster"] = self.clusters[i]
        lines["cause"] = self.causes[i]
        return lines


def bad_cell_sizes(model: Model, rows: np.ndarray, scored: Scored | None = None) -> np.ndarray:
    """By how many deviations each row's worst bad cell is off; NaN for a row without one."""
    trusted = (scored or model.scorer(rows)).rows.trusted
    bad = np.isfinite(rows) & np.isnan(trusted)
    spoilt = bad.any(1)
    farthest = np.full(len(rows), np.nan)
    if spoilt.any():
        examined = model.law.examined(trusted[spoilt], np.full(rows.shape[1], np.inf))
        sizes = abs(examined.residuals(model.transform(rows[spoilt])))
        farthest[spoilt] = np.where(bad[spoilt], sizes, 0).max(1)
    return farthest


def lines_of(model: Model, offset: float, rows: np.ndarray, numbers: np.ndarray, every: bool) -> np.ndarray:
    """The rows' lines. A flagged row gets a line even with no cell at fault; under `every`, any row does."""
    scored = model.scorer(rows)
    flagged = -scored.ranked() < offset
    return Reasons.of(model, rows, scored, offset).lines(numbers, needed=flagged | every)


def explained(
    data: Passes, lines: LinesOf, scores: RowFunction, priorities: RowFunction | None, top: int | None
) -> np.ndarray:
    """The lines of all rows, or of the `top` worst ones; in one pass."""
    check_top(1 if top is None else top)
    data.source.require_order("the lines would name the wrong rows")
    if top is None and data.source.n_rows:
        return joined(data.reduce(ReasonLines(lines, data.memory_limit)).pieces)
    worst = worst_rows(data, scores, offset=0, count=top or 1, priorities=priorities)
    return lines(as_floats(worst.rows), worst.numbers, True)


@dataclass(frozen=True)
class Lines:
    pieces: list[np.ndarray]


@dataclass(frozen=True)
class ReasonLines(Reduction[Lines]):
    name = "reasons"
    lines: LinesOf
    memory_limit: int

    def chunk(self, block: Block) -> Lines:
        return Lines([self.lines(block.x, block.first_row + np.arange(len(block.x)), False)])

    def combine(self, left: Lines, right: Lines) -> Lines:
        pieces = left.pieces + right.pieces
        most = int(LINES_SHARE * self.memory_limit / LINE.itemsize)
        if sum(map(len, pieces)) > most:
            raise BadValueError(
                f"More than {most:,} cells are at fault, which is all that memory_limit has room for. Ask "
                "for the worst rows with top=, write each row's reason with `streamrobust apply --explain`, "
                "or raise memory_limit."
            )
        return Lines(pieces)
