"""Scan a batch against trusted rows, in one pass over it; and two over them, unless they fit in memory."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.moments import Moments
from streamrobust._core.rule import Rule
from streamrobust._core.sample import WeightedSample, canonical_order
from streamrobust._core.ties import HANDFUL
from streamrobust._core.whitener import Whitener
from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._fit.sizes import FEWEST_ROWS, wide_rows
from streamrobust._kernels.hashing import row_uniforms
from streamrobust._kernels.whitening import squared_lengths
from streamrobust._monitor.permutation import entropy_root, p_value, radius2_of, short_rows
from streamrobust._search.partition import CLASSES, Limits
from streamrobust._search.wide import pruned

HELD_OUT = 1 / 4  # of the trusted rows are kept from the whitener, to be permuted with the batch
FEWEST_TRUSTED = 40  # complete rows
MOST_TESTED = 8192  # rows of either side


@dataclass(frozen=True)
class Split:
    n_complete: int
    some: list[np.ndarray]  # of the rows for the whitener
    held: list[np.ndarray]


@dataclass(frozen=True)
class Splitting(Reduction[Split]):
    name = "reference"
    seed: int
    rate: float  # at which rows are drawn

    def draws(self, block: Block) -> np.ndarray:
        return row_uniforms(self.seed, block.first_row, len(block.x))

    def held(self, block: Block) -> np.ndarray:
        return self.draws(block) < min(self.rate, HELD_OUT)

    def chunk(self, block: Block) -> Split:
        complete, held = block.complete(), self.held(block)
        some = complete & ~held & (self.draws(block) >= 1 - self.rate)
        return Split(int(complete.sum()), [block.x[some]], [block.x[complete & held]])


@dataclass(frozen=True)
class Framing(Reduction[Moments]):
    """The moments of the trusted rows that the rule keeps, and that are not held out."""

    name = "frame"
    splitting: Splitting
    rule: Rule

    def chunk(self, block: Block) -> Moments:
        return Moments.of(block.x, (self.rule.abnormality(block.x) <= 1) & ~self.splitting.held(block))


@dataclass(frozen=True)
class Second:
    sums: np.ndarray  # of the shortened white rows' products
    n_complete: int
    some: list[np.ndarray]


@dataclass(frozen=True)
class Summing(Reduction[Second]):
    name = "batch"
    whitener: Whitener
    radius2: float
    seed: int
    rate: float

    def chunk(self, block: Block) -> Second:
        complete = block.complete()
        short = short_rows(*self.whitener.whiten(block.x), self.radius2)
        drawn = complete & (row_uniforms(self.seed, block.first_row, len(block.x)) < self.rate)
        return Second(short.T @ short, int(complete.sum()), [block.x[drawn]])


@dataclass(frozen=True)
class Scanner:
    centre: np.ndarray
    matrix: np.ndarray
    p_value: float
    n_missing: tuple[int, int]  # in the batch, and in the reference

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return squared_lengths(rows, self.centre, self.matrix)

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """Lower is more suspect, as a model's scores are."""
        return -self.scores(rows)


def _bounded(rows: np.ndarray, n_rows: int) -> tuple[Rule, np.ndarray]:
    """The radius and the fences of a sample of the trusted rows, and the ridge that whitens them.

    Trusted rows may have topics of their own. So no group is sought, and all within `CLASSES` count.
    """
    limits = Limits(n_rows, Options().max_contamination, None)
    found = pruned(WeightedSample.of(rows), limits, CLASSES)
    assert found.ridge is not None
    radius2 = max(found.radius2, found.usual_distance2 + CLASSES**2)
    return Rule(found.whitener, radius2, fences=found.fences), found.ridge


def scanned(data: Passes, reference: Passes, rng: np.random.Generator) -> Scanner:
    d, (first_seed, second_seed) = data.source.n_columns, rng.integers(2**63, size=2).tolist()
    size = int(np.clip(wide_rows(d, data.memory_limit) // 2, FEWEST_ROWS, MOST_TESTED))
    if reference.source.n_rows <= size:
        reference = reference.held()
    splitting = Splitting(first_seed, size / reference.source.n_rows)
    split = reference.reduce(splitting)
    held, n_trusted = joined(split.held), split.n_complete
    if n_trusted < FEWEST_TRUSTED or not len(held) or sum(map(len, split.some)) < HANDFUL:
        raise BadValueError(
            f"The reference has only {n_trusted:,} rows that are free of NaN and infinity, "
            "too few to scan by. "
            f"Pass {FEWEST_TRUSTED} or more, or fill the gaps with impute."
        )
    rule, ridge = _bounded(joined(split.some, canonical_order(*split.some)), n_trusted)
    frame = reference.reduce(Framing(splitting, rule))
    if not np.isfinite(frame.scatter).all():
        raise BadValueError("The reference holds values so large that their squares overflow. Mend them.")
    whitener = Whitener.of(frame.mean, (frame.scatter + np.diag(ridge)) / frame.count)
    radius2 = radius2_of(whitener.distances(held))
    second = data.reduce(Summing(whitener, radius2, second_seed, size / data.source.n_rows))
    if not len(some := joined(second.some)):
        raise BadValueError("Too few rows of X are free of NaN and infinity. Fill the gaps with impute.")
    p = p_value(*whitener.whiten(np.vstack([some, held])), len(some), rng)
    n_missing = data.source.n_rows - second.n_complete, reference.source.n_rows - n_trusted
    return Scanner(
        frame.mean, whitener.whitening @ entropy_root(second.sums / second.n_complete), p, n_missing
    )
