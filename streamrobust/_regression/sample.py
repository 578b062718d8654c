"""The rows that the search runs on: a fair sample, and some rows of each level and column that it lacks."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Both, Reduction
from streamrobust._fit.weights import Totalling, Totals
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._regression.design import Slots

THIN = 32  # rows; the median of fewer is too unsure a start for a term


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # in random order
    n_complete: int  # of all rows
    n_counted: int  # those of them with a weight above zero
    gaps: np.ndarray  # in each column
    totals: Totals | None  # of the weights, if there are any

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == self.n_counted


@dataclass(frozen=True)
class Drawn:
    pieces: list[np.ndarray]
    tickets: list[np.ndarray]  # each row's random number
    n_complete: int
    n_counted: int
    gaps: np.ndarray


@dataclass(frozen=True)
class Drawing(Reduction[Drawn]):
    """Takes each row that counts with probability `rate`."""

    name = "sample"
    slots: Slots
    rate: float
    seed: int

    def chunk(self, block: Block) -> Drawn:
        complete = block.complete()
        counted = complete & (self.slots.weights(block.x) > 0)
        tickets = row_uniforms(self.seed, block.first_row, len(block.x))
        taken = counted & (tickets < self.rate)
        gaps = (~np.isfinite(block.x[~complete])).sum(0)
        return Drawn([block.x[taken]], [tickets[taken]], int(complete.sum()), int(counted.sum()), gaps)


@dataclass(frozen=True)
class CheckingWeights(Totalling):
    """Of the weights in the last column."""

    def chunk(self, block: Block) -> Totals:
        return super().chunk(replace(block, x=block.x[:, -1:]))


@dataclass(frozen=True)
class Members:
    rows: np.ndarray
    tickets: np.ndarray
    terms: np.ndarray  # for which each row was taken


@dataclass(frozen=True)
class Stratifying(Reduction[Members]):
    """Takes, for each thin term, those `count` of its rows that have the lowest random numbers.

    A numeric column's rows are those in which it does not have its `usual` value.
    """

    name = "rare rows"
    slots: Slots
    is_thin: np.ndarray  # for each term
    usual: np.ndarray  # for each numeric column
    count: int
    seed: int

    def chunk(self, block: Block) -> Members:
        counted = np.flatnonzero(block.complete() & (self.slots.weights(block.x) > 0))
        rows = block.x[counted]
        tickets = row_uniforms(self.seed, block.first_row, len(block.x))[counted]
        columns = np.flatnonzero(self.is_thin[1 : 1 + self.slots.n_numeric])
        unusual = rows[:, columns] != self.usual[columns]
        terms = np.hstack([np.where(unusual, 1 + columns, 0), self.slots.levels(rows)])
        numbers, places = np.nonzero(self.is_thin[terms])
        terms = terms[numbers, places]
        first = self._first(tickets[numbers], terms)
        return Members(rows[numbers[first]], tickets[numbers[first]], terms[first])

    def combine(self, left: Members, right: Members) -> Members:
        tickets = np.append(left.tickets, right.tickets)
        terms = np.append(left.terms, right.terms)
        first = self._first(tickets, terms)
        return Members(np.vstack([left.rows, right.rows])[first], tickets[first], terms[first])

    def _first(self, tickets: np.ndarray, terms: np.ndarray) -> np.ndarray:
        order = np.lexsort((tickets, terms))
        ranks = np.arange(len(order)) - np.searchsorted(terms[order], terms[order])
        return order[ranks < self.count]


def draw_sample(data: Passes, slots: Slots, size: int, seed: int) -> Sample:
    """About `size` rows, in one pass; or in two if most rows are incomplete, or some terms are rare."""
    drawing = Drawing(slots, size / data.source.n_rows, seed)
    totals = None
    if slots.is_weighted:
        both = data.reduce(Both(drawing, CheckingWeights()))
        drawn = both.first
        totals = both.second
    else:
        drawn = data.reduce(drawing)
    sample = _in_random_order(drawn, totals)
    if sample.is_whole:
        return sample
    usual = np.zeros(slots.n_numeric)
    if len(sample.rows):
        usual = np.quantile(sample.rows[: 2 * THIN + 1, : slots.n_numeric], 0.5, axis=0, method="lower")
    is_thin = _rows_of_terms(sample.rows, slots, usual) < THIN
    is_thin[0] = False  # the constant
    if not is_thin.any() and len(sample.rows) > size / 4:
        return sample
    del sample
    count = int(np.clip(size // max(is_thin.sum(), 1), 1, 2 * THIN))
    again = data.reduce(
        Both(replace(drawing, rate=size / drawn.n_counted), Stratifying(slots, is_thin, usual, count, seed))
    )
    again.first.pieces.append(again.second.rows)
    again.first.tickets.append(again.second.tickets)
    return _in_random_order(again.first, totals)


def _in_random_order(drawn: Drawn, totals: Totals | None) -> Sample:
    """A row that was taken twice has one random number, and counts once."""
    _, order = np.unique(joined(drawn.tickets), return_index=True)
    return Sample(joined(drawn.pieces)[order], drawn.n_complete, drawn.n_counted, drawn.gaps, totals)


def _rows_of_terms(rows: np.ndarray, slots: Slots, usual: np.ndarray) -> np.ndarray:
    counts = np.bincount(slots.levels(rows).ravel(), minlength=slots.n_terms)
    counts[1 : 1 + slots.n_numeric] = (rows[:, : slots.n_numeric] != usual).sum(0)
    return counts
