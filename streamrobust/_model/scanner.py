"""Scan a batch against trusted rows.

The batch is read once. The trusted rows are read twice, unless they fit in memory: to draw two samples, and
to sum the moments that whiten the batch.
"""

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
    fitted: list[np.ndarray]  # a sample of the rows that the whitener is fitted to
    held_out: list[np.ndarray]  # a sample of the others


@dataclass(frozen=True)
class ReferenceSamples(Reduction[Split]):
    """Two disjoint samples of the trusted rows."""

    name = "reference"
    seed: int
    rate: float  # at which rows are drawn

    def draws(self, block: Block) -> np.ndarray:
        return row_uniforms(self.seed, block.first_row, len(block.x))

    def held_out(self, block: Block) -> np.ndarray:
        return self.draws(block) < min(self.rate, HELD_OUT)

    def chunk(self, block: Block) -> Split:
        complete = block.complete()
        held_out = self.held_out(block)
        fitted = ~held_out & (self.draws(block) >= 1 - self.rate)
        return Split(
            n_complete=int(complete.sum()),
            fitted=[block.x[complete & fitted]],
            held_out=[block.x[complete & held_out]],
        )


@dataclass(frozen=True)
class ReferenceMoments(Reduction[Moments]):
    """The moments of the trusted rows that the rule keeps, and that are not held out."""

    name = "frame"
    samples: ReferenceSamples
    rule: Rule

    def chunk(self, block: Block) -> Moments:
        kept = self.rule.abnormality(block.x) <= 1
        return Moments.of(block.x, kept & ~self.samples.held_out(block))


@dataclass(frozen=True)
class SecondMoment:
    sums: np.ndarray  # Σ yyᵀ, over the whitened and shortened rows y
    n_complete: int
    sample: list[np.ndarray]


@dataclass(frozen=True)
class BatchMoments(Reduction[SecondMoment]):
    """The batch's second moment, and a sample of its rows for the permutation test."""

    name = "batch"
    whitener: Whitener
    radius2: float
    seed: int
    rate: float

    def chunk(self, block: Block) -> SecondMoment:
        complete = block.complete()
        white, distances = self.whitener.whiten(block.x)
        short = short_rows(white, distances, self.radius2)
        drawn = complete & (row_uniforms(self.seed, block.first_row, len(block.x)) < self.rate)
        return SecondMoment(sums=short.T @ short, n_complete=int(complete.sum()), sample=[block.x[drawn]])


@dataclass(frozen=True)
class Scanner:
    """The result of a scan. A row's quantum-entropy score is ‖(x − centre) @ matrix‖²."""

    centre: np.ndarray
    matrix: np.ndarray
    p_value: float
    n_missing: tuple[int, int]  # in the batch, and in the reference

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return squared_lengths(rows, self.centre, self.matrix)

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """Lower is more suspect, as a model's scores are."""
        return -self.scores(rows)


def _reference_rule(rows: np.ndarray, n_rows: int) -> tuple[Rule, np.ndarray]:
    """The radius and the fences of a sample of the trusted rows, and the ridge that whitens them.

    Trusted rows may have topics of their own. So no group is sought, and all within `CLASSES` count.
    """
    limits = Limits(n_rows, Options().max_contamination, None)
    found = pruned(WeightedSample.of(rows), limits, CLASSES)
    assert found.ridge is not None
    radius2 = max(found.radius2, found.usual_distance2 + CLASSES**2)
    return Rule(found.whitener, radius2, fences=found.fences), found.ridge


def scanned(data: Passes, reference: Passes, rng: np.random.Generator) -> Scanner:
    reference_seed, batch_seed = rng.integers(2**63, size=2).tolist()
    affordable = wide_rows(data.source.n_columns, data.memory_limit) // 2
    size = int(np.clip(affordable, FEWEST_ROWS, MOST_TESTED))
    if reference.source.n_rows <= size:
        reference = reference.held()

    samples = ReferenceSamples(seed=reference_seed, rate=size / reference.source.n_rows)
    split = reference.reduce(samples)
    held_out = joined(split.held_out)
    n_trusted = split.n_complete
    if n_trusted < FEWEST_TRUSTED or not len(held_out) or sum(map(len, split.fitted)) < HANDFUL:
        raise BadValueError(
            f"The reference has only {n_trusted:,} rows that are free of NaN and infinity, "
            "too few to scan by. "
            f"Pass {FEWEST_TRUSTED} or more, or fill the gaps with impute."
        )
    rule, ridge = _reference_rule(joined(split.fitted, canonical_order(*split.fitted)), n_trusted)
    moments = reference.reduce(ReferenceMoments(samples, rule))
    if not np.isfinite(moments.scatter).all():
        raise BadValueError("The reference holds values so large that their squares overflow. Mend them.")
    whitener = Whitener.of(moments.mean, (moments.scatter + np.diag(ridge)) / moments.count)

    radius2 = radius2_of(whitener.distances(held_out))
    batch = data.reduce(BatchMoments(whitener, radius2, seed=batch_seed, rate=size / data.source.n_rows))
    tested = joined(batch.sample)
    if not len(tested):
        raise BadValueError("Too few rows of X are free of NaN and infinity. Fill the gaps with impute.")
    white, distances = whitener.whiten(np.vstack([tested, held_out]))
    return Scanner(
        centre=moments.mean,
        matrix=whitener.whitening @ entropy_root(batch.sums / batch.n_complete),
        p_value=p_value(white, distances, len(tested), rng),
        n_missing=(data.source.n_rows - batch.n_complete, reference.source.n_rows - n_trusted),
    )
