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
TELLING = 3  # of a dropped cluster's columns are blamed for a member that has none of them at fault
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
    """Why some rows are abnormal. The first four arrays have an entry for each cell."""

    rows: np.ndarray
    expected: np.ndarray  # given the row's cells that are not at fault
    deviations: np.ndarray  # from the expected value; NaN in a gap
    at_fault: np.ndarray
    clusters: np.ndarray  # each row's place in the model's list, or −1
    causes: np.ndarray  # each row's position in `CAUSES`

    @classmethod
    def of(cls, model: Model, rows: np.ndarray, scored: Scored, offset: float) -> "Reasons":
        """A row that scores below `offset` is flagged."""
        trusted = scored.rows.trusted
        present = np.isfinite(rows)
        examined = model.law.examined(trusted, np.full(rows.shape[1], FAULT))
        at_fault = examined.flagged | np.isnan(trusted)
        clusters = model.places(scored)
        for place, cluster in enumerate(model.clusters or ()):
            if cluster.dropped:
                unexplained = (clusters == place) & ~(at_fault & present)[:, cluster.columns].any(1)
                at_fault[np.ix_(unexplained, cluster.columns[:TELLING])] = True
        return cls(
            rows=rows,
            expected=model.transform.inverse(examined.expected),
            deviations=examined.residuals(model.transform(rows)),
            at_fault=at_fault & present,
            clusters=clusters,
            causes=causes_of(model, scored, -scored.ranked() < offset),
        )

    def worst(self) -> np.ndarray:
        """The column of each row's worst cell, among those at fault if there are any; −1 if it has none."""
        candidates = self.at_fault | ~self.at_fault.any(1, keepdims=True)
        sizes = np.where(candidates, abs(self.deviations), np.nan)
        return np.where(np.isnan(sizes).all(1), -1, np.nan_to_num(sizes, nan=-1).argmax(1))

    def lines(self, numbers: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """A `LINE` for each cell at fault, each row's worst first. A `needed` row gets at least one line."""
        worst = self.worst()
        needed = needed & (worst >= 0)
        named = self.at_fault.copy()
        named[needed, worst[needed]] = True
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


def lines_of(model: Model, offset: float, rows: np.ndarray, numbers: np.ndarray, every: bool) -> np.ndarray:
    """The rows' lines. A flagged row gets a line even with no cell at fault; under `every`, any row does."""
    scored = model.scorer(rows)
    flagged = -scored.ranked() < offset
    return Reasons.of(model, rows, scored, offset).lines(numbers, needed=flagged | every)


def explained(data: Passes, lines: LinesOf, scores: RowFunction, top: int | None) -> np.ndarray:
    """The lines of all rows, or of the `top` ones with the lowest scores; in one pass."""
    check_top(1 if top is None else top)
    data.source.require_order("the lines would name the wrong rows")
    if top is None and data.source.n_rows:
        return joined(data.reduce(ReasonLines(lines, data.memory_limit)).pieces)
    worst = worst_rows(data, scores, offset=0, count=top or 1)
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
