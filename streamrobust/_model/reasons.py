"""Why rows are abnormal: which cells are at fault, and what the rest of each row leads one to expect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamrobust._core.scorer import Scored
from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.rowwise import RowFunction
from streamrobust._errors import BadValueError
from streamrobust._kernels.floats import as_floats
from streamrobust._model.causes import causes_of
from streamrobust._model.model import Model
from streamrobust._model.worst import check_top, worst_rows

FAULT = 3.0  # deviations from its expected value; one honest Gaussian cell in 370 lies farther
TELLING = 3  # of a dropped cluster's columns are named for a row of it in which none is at fault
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
LINES_SHARE = 1 / 6  # of `memory_limit`: they are joined, and then become a frame
LinesOf = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]  # as `lines_of`, with a model and an offset


@dataclass(frozen=True)
class Reasons:
    rows: np.ndarray
    expected: np.ndarray
    deviations: np.ndarray  # NaN in a gap
    at_fault: np.ndarray
    clusters: np.ndarray  # each row's place in the model's list, or −1
    causes: np.ndarray  # each row's position in `CAUSES`

    @classmethod
    def of(cls, model: Model, rows: np.ndarray, scored: Scored, offset: float) -> "Reasons":
        """A row that scores below `offset` is flagged."""
        trusted, clusters = scored.rows.trusted, model.places(scored)
        examined = model.law.examined(trusted, np.full(rows.shape[1], FAULT))
        at_fault, present = examined.flagged | np.isnan(trusted), np.isfinite(rows)
        for place, cluster in enumerate(model.clusters or ()):
            if cluster.dropped:
                unexplained = (clusters == place) & ~(at_fault & present)[:, cluster.columns].any(1)
                at_fault[np.ix_(unexplained, cluster.columns[:TELLING])] = True
        causes = causes_of(model, scored, -scored.ranked() < offset)
        return cls(rows, examined.expected, examined.residuals(rows), at_fault & present, clusters, causes)

    def worst(self) -> np.ndarray:
        """The column of each row's worst cell, among those at fault if there are any; −1 if it has none."""
        sizes = np.where(self.at_fault | ~self.at_fault.any(1, keepdims=True), abs(self.deviations), np.nan)
        return np.where(np.isnan(sizes).all(1), -1, np.nan_to_num(sizes, nan=-1).argmax(1))

    def lines(self, numbers: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """A `LINE` for each cell at fault, the worst of each row first. A row that is `needed` gets one."""
        named, worst = self.at_fault.copy(), self.worst()
        named[needed & (worst >= 0), worst[needed & (worst >= 0)]] = True
        i, j = np.nonzero(named)
        order = np.lexsort((-abs(self.deviations[i, j]), i))
        i, j = i[order], j[order]
        cells = self.rows[i, j], self.expected[i, j], self.deviations[i, j]
        fields = numbers[i], j, *cells, self.clusters[i], self.causes[i]
        return np.rec.fromarrays(fields, LINE).view(LINE, np.ndarray)


def lines_of(model: Model, offset: float, rows: np.ndarray, numbers: np.ndarray, every: bool) -> np.ndarray:
    """A row that scores below `offset` gets a line even if no cell is at fault; or else `every` row does."""
    scored = model.scorer(rows)
    return Reasons.of(model, rows, scored, offset).lines(numbers, (-scored.ranked() < offset) | every)


def explained(data: Passes, lines: LinesOf, scores: RowFunction, top: int | None) -> np.ndarray:
    """The lines of all rows, or of the `top` ones with the lowest scores; in one pass."""
    check_top(1 if top is None else top)
    if top is None and data.source.n_rows:
        return joined(data.reduce(Explaining(lines, data.memory_limit)).pieces)
    worst = worst_rows(data, scores, 0, top or 1)
    return lines(as_floats(worst.rows), worst.numbers, True)


@dataclass(frozen=True)
class Lines:
    pieces: list[np.ndarray]


@dataclass(frozen=True)
class Explaining(Reduction[Lines]):
    name = "reasons"
    lines: LinesOf
    memory_limit: int

    def chunk(self, block: Block) -> Lines:
        return Lines([self.lines(block.x, block.first_row + np.arange(len(block.x)), False)])

    def combine(self, left: Lines, right: Lines) -> Lines:
        pieces = left.pieces + right.pieces
        if sum(map(len, pieces)) > (most := int(LINES_SHARE * self.memory_limit / LINE.itemsize)):
            raise BadValueError(
                f"More than {most:,} cells are at fault, which is all that memory_limit has room for. Ask "
                "for the worst rows with top=, write each row's reason with `streamrobust apply --explain`, "
                "or raise memory_limit."
            )
        return Lines(pieces)
