"""How much each row counts: by its sample weight, and by its age."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._core.ties import HANDFUL
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._errors import BadValueError
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.hashing import row_uniforms

MOST_COPIES = HANDFUL - 1  # of a row in a sample, so that no row is a group by itself
ROUNDING = 1e-9  # within this, a ratio of weights is a whole number


@dataclass(frozen=True)
class Weighing:
    unit: float = 1.0  # the weight of one row of a sample,
    copies: float = 1.0  # and the rows' mean weight in such units
    scale: float = 1.0  # weights are summed in this unit, so that their sum is like a number of rows
    are_counts: bool = True  # or else a row is one observation, whatever its weight
    half_life: float | None = None
    is_given: bool = False  # whether the rows have sample weights

    def of(self, block: Block, n_rows: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Each row's weight, and the sum of the squared weights of its observations. None if all are 1."""
        if block.weights is None and self.half_life is None and self.scale == 1:
            return None
        given = np.ones(len(block.x)) if block.weights is None else block.weights
        each = self.left(n_rows - 1 - block.first_row - np.arange(len(block.x))) / self.scale
        return given * each, given * each**2 * (1 if self.are_counts else given)

    def left(self, age: np.ndarray | int) -> np.ndarray:
        """The share of its weight that a row has after so many more."""
        return np.exp2(-np.asarray(age) / (self.half_life or np.inf))


@dataclass(frozen=True)
class Thinning:
    """Hides rows, so that those that are left stand for the weighted ones."""

    unit: float

    def __call__(self, block: Block) -> Block:
        assert block.weights is not None
        shown = row_uniforms(2, block.first_row, len(block.x)) * self.unit < block.weights
        rows = np.where(shown[:, None], block.x, np.nan)
        rows.flags.writeable = False
        return Block(rows, block.first_row)


@dataclass(frozen=True)
class Totals:
    total: float
    squares: float
    least: float  # of the positive weights
    most: float
    n_positive: int
    n_fractions: int


@dataclass(frozen=True)
class Totalling(Reduction[Totals]):
    name = "weights"

    def chunk(self, block: Block) -> Totals:
        weights = block.x.ravel().astype(float)
        wrong = np.flatnonzero(~((weights >= 0) & (weights < LARGEST)))
        if len(wrong):
            raise BadValueError(
                f"sample_weight must be finite and not negative, and below {LARGEST:g}, but is "
                f"{weights[wrong[0]]} in row {block.first_row + wrong[0]:,}. Give such rows the weight 0."
            )
        positive = weights[weights > 0]
        return Totals(
            total=float(weights.sum()),
            squares=float(weights @ weights),
            least=float(positive.min(initial=np.inf)),
            most=float(weights.max()),
            n_positive=len(positive),
            n_fractions=int(np.count_nonzero(weights % 1)),
        )

    def combine(self, left: Totals, right: Totals) -> Totals:
        summed = super().combine(left, right)
        return replace(summed, least=min(left.least, right.least), most=max(left.most, right.most))


def weighed(weights: Source | None, half_life: float | None, memory_limit: int) -> Weighing:
    """Check the weights, in a pass over them alone."""
    if weights is None or not weights.n_rows:
        return Weighing(half_life=half_life)
    if isinstance(weights, DaskSource) and weights.array.ndim == 1:
        weights = replace(weights, array=weights.array[:, None])
    found = Passes(weights, memory_limit).reduce(Totalling())
    if found.most < 1 / LARGEST:
        raise BadValueError("sample_weight is zero for all rows. Give some of them a weight.")
    multiples = found.total / found.least
    is_exact = found.most / found.least < MOST_COPIES + ROUNDING
    is_exact = is_exact and abs(multiples - round(multiples)) < ROUNDING * multiples
    unit = found.least if is_exact else found.total / found.n_positive
    scale = found.squares / found.total if found.n_fractions else 1.0
    return Weighing(
        unit=unit,
        copies=found.total / unit / weights.n_rows,
        scale=scale,
        are_counts=not found.n_fractions,
        half_life=half_life,
        is_given=True,
    )
