"""The plain mean and deviation of each column, outliers and all, to set beside the robust ones."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.steps import Steps, with_first_pass
from streamrobust._fit.plan import Plan
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.spreads import column_spreads, even_spreads

T = TypeVar("T")
LARGEST_FLOAT = np.finfo(float).max


@dataclass(frozen=True)
class Plain:
    """It holds no variance, which huge values would overflow. The sum of two is that of all their rows."""

    weight: np.ndarray  # the sum of the weights of each column's cells,
    squares: np.ndarray  # and of their squares
    mean: np.ndarray
    spread: np.ndarray  # the root of the mean square about the mean

    @classmethod
    def empty(cls, n_columns: int) -> "Plain":
        return cls(*np.zeros((4, n_columns)))

    @property
    @np.errstate(over="ignore")
    def deviation(self) -> np.ndarray:
        """The root of the unbiased variance, as the robust one is."""
        n_effective = (self.weight / np.where(self.squares > 0, self.squares, 1) * self.weight).clip(1)
        return np.minimum(self.spread * np.sqrt(n_effective / (n_effective - 1).clip(1)), LARGEST_FLOAT)

    def aged(self, left: float) -> "Plain":
        return replace(self, weight=self.weight * left, squares=self.squares * left**2)

    def __add__(self, other: "Plain") -> "Plain":
        weight = self.weight + other.weight
        own, others = np.array([self.weight, other.weight]) / np.where(weight > 0, weight, 1)
        means = np.array([self.mean, other.mean])
        within = np.hypot(np.sqrt(own) * self.spread, np.sqrt(others) * other.spread)
        between = 2 * np.sqrt(own * others) * (other.mean / 2 - self.mean / 2)
        with np.errstate(over="ignore"):  # by rounding, at the largest float
            mean = np.clip(own * self.mean + others * other.mean, means.min(0), means.max(0))
            spread = np.minimum(np.hypot(within, between), LARGEST_FLOAT)
        return Plain(weight, self.squares + other.squares, mean, spread)


@dataclass(frozen=True)
class SummingPlain(Reduction[Plain]):
    """Of the rows that count, each with its weight and its age. Gaps are passed over."""

    name = "plain"
    weighing: Weighing
    n_rows: int
    uses_gaps: bool

    def chunk(self, block: Block) -> Plain:
        counted = np.ones(len(block.x), bool) if self.uses_gaps else block.complete()
        weighed = self.weighing.of(block, self.n_rows)
        if not weighed:
            return Plain(*even_spreads(block.x, counted))
        weights, squares = weighed
        return Plain(*column_spreads(block.x, weights * counted, squares))


def with_plain(steps: Steps[T], plan: Plan, past: Plain | None) -> Steps[tuple[T, Plain | None]]:
    """The result of `steps`; and from its first pass, `past` together with its rows. None stays None."""
    if past is None:
        return (yield from steps), None
    summing = SummingPlain(replace(plan.weighing, scale=1.0), plan.n_rows, plan.options.uses_gaps)
    result, part = yield from with_first_pass(steps, summing)
    return result, past.aged(plan.past_share) + part
