"""The most abnormal rows of a source, from one pass."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.memory import require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.rowwise import RowFunction

COPIES = 16  # of the worst rows fit in memory: those that wait for a merge, and what is worked out about them


@dataclass(frozen=True)
class Worst:
    """The rows of the highest priority, then of the lowest scores, and the earlier of equal ones.

    Adding two keeps the worst of both.
    """

    numbers: np.ndarray
    priorities: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    count: int  # the most rows to keep
    n_flagged: int  # among all the rows that these were chosen from
    n_missing: int  # rows without a score, among all those too

    @classmethod
    def of(
        cls, block: Block, scores: np.ndarray, offset: float, count: int, priorities: np.ndarray | None = None
    ) -> "Worst":
        """A row without a score is never chosen, and a priority of NaN counts as 0."""
        n_missing = int(np.isnan(scores).sum())
        priorities = np.zeros(len(scores)) if priorities is None else np.nan_to_num(priorities)
        priorities[np.isnan(scores)] = 0
        order = np.lexsort((scores, -priorities))[: min(count, len(scores) - n_missing)]
        return cls(
            numbers=block.first_row + order,
            priorities=priorities[order],
            scores=scores[order],
            rows=block.x[order],
            count=count,
            n_flagged=int((scores < offset).sum()),
            n_missing=n_missing,
        )

    def __add__(self, other: "Worst") -> "Worst":
        scores = np.append(self.scores, other.scores)
        priorities = np.append(self.priorities, other.priorities)
        order = np.lexsort((scores, -priorities))[: self.count]
        return Worst(
            numbers=np.append(self.numbers, other.numbers)[order],
            priorities=priorities[order],
            scores=scores[order],
            rows=np.vstack([self.rows, other.rows])[order],
            count=self.count,
            n_flagged=self.n_flagged + other.n_flagged,
            n_missing=self.n_missing + other.n_missing,
        )


@dataclass(frozen=True)
class WorstRows(Reduction[Worst]):
    name = "worst"
    scores: RowFunction
    offset: float
    count: int
    priorities: RowFunction | None

    def chunk(self, block: Block) -> Worst:
        priorities = None if self.priorities is None else self.priorities(block.x)
        return Worst.of(block, self.scores(block.x), self.offset, self.count, priorities)


def worst_rows(
    data: Passes, scores: RowFunction, offset: float, count: int, priorities: RowFunction | None = None
) -> Worst:
    n_rows = data.source.n_rows
    d = data.source.n_columns
    n_bytes = COPIES * 8 * (d + 3) * min(count, n_rows)
    require_memory(n_bytes, data.memory_limit, f"top={count}", "ask for fewer")
    if not n_rows:
        return Worst(
            numbers=np.empty(0, int),
            priorities=np.empty(0),
            scores=np.empty(0),
            rows=np.empty((0, d)),
            count=count,
            n_flagged=0,
            n_missing=0,
        )
    return data.reduce(WorstRows(scores, offset, int(count), priorities))
