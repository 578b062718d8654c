"""The rows that a network is fitted to: complete, not flagged by the covariance filter, and centred."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import Rule
from streamrobust._engine.memory import SAMPLE_SHARE
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, R, Reduction
from streamrobust._errors import BadValueError
from streamrobust._fit.columns import gappy_columns, row_numbers
from streamrobust._fit.sample import Sample, draw_sample
from streamrobust._io.sources import Source
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.network import usable_rows
from streamrobust._network.geometry import Geometry, measure_x, settle_geometry, whitening_of
from streamrobust._network.loss import Rows
from streamrobust._network.network import Network, outputs, with_amplitudes
from streamrobust._network.options import StartOptions

ROWS_PER_COLUMN = 50  # the least for the sample, or its linear fit would be mostly noise
ABSURD = 1e30  # an abnormality beyond which a row is a fill code, and could overflow any sum


@dataclass(frozen=True)
class Cleaner:
    """Turns a block into the x and y that the kernels take. The new y is (y − level) / spread."""

    rule: Rule | None
    centre: np.ndarray
    level: float = 0.0
    spread: float = 1.0
    pilot: Network | None = None  # a row is dropped if its y is further than `reach` from this one's output
    reach: float = np.inf

    def __call__(self, block: Block) -> Block:
        kept = block.complete()
        if self.rule is not None:
            kept &= self.rule.abnormality(block.x) <= self.rule.level
        x, y = usable_rows(block.x, block.targets, np.flatnonzero(kept), self.centre, self.level, self.spread)
        rows = self.near(Rows(x, y))
        return Block(x=rows.x, first_row=block.first_row, y=rows.y)

    def near(self, rows: Rows) -> Rows:
        if self.pilot is None:
            return rows
        return rows.where(abs(rows.y - outputs(self.pilot, rows.x)) <= self.reach)

    @np.errstate(over="ignore", invalid="ignore")
    def restore(self, network: Network) -> Network:
        """A network of the cleaned x and y, as one of the data's own."""
        network = replace(network, biases=network.biases - network.weights @ self.centre)
        amplitudes = self.spread * network.signs / len(network.signs)
        network = with_amplitudes(network, amplitudes, self.level + self.spread * network.intercept)
        if not np.isfinite([*network.weights.flat, *network.biases, network.intercept]).all():
            raise BadValueError("The network's weights overflow, because y is huge beside x. Rescale y.")
        return network


@dataclass(frozen=True)
class Table:
    data: Passes
    targets: Source
    cleaner: Cleaner
    geometry: Geometry
    sample: Rows
    flagged: Rows  # the rest of the sample, which the cleaner's rule drops
    abnormality: np.ndarray  # of each flagged row
    n_complete: int
    constant: bool  # whether y has only one value
    remarks: list[str]  # warnings about the table's columns

    def reduce(self, reduction: Reduction[R]) -> R:
        """One pass over the cleaned rows."""
        return self.data.reduce(OnCleanRows(self.cleaner, reduction), self.targets)

    def with_flagged(self, level: float, rng: np.random.Generator) -> "Table":
        """The same table, with the flagged rows whose abnormality is at most `level`."""
        left = self.abnormality > level
        taken = self.flagged.where(~left)
        x = np.vstack([self.sample.x, taken.x])
        y = np.append(self.sample.y, taken.y)
        order = rng.permutation(len(y))
        metric = x.T @ x / len(y)
        rule = self.cleaner.rule and replace(self.cleaner.rule, level=level)
        return replace(
            self,
            cleaner=replace(self.cleaner, rule=rule),
            geometry=replace(self.geometry, metric=metric, whitening=whitening_of(metric)),
            sample=Rows(x[order], y[order]),
            flagged=self.flagged.where(left),
            abnormality=self.abnormality[left],
        )

    def near(self, pilot: Network, reach: float) -> "Table":
        """The same table, without the rows whose y is further than `reach` from the pilot's."""
        cleaner = replace(self.cleaner, pilot=pilot, reach=reach)
        return replace(self, cleaner=cleaner, sample=cleaner.near(self.sample))


@dataclass(frozen=True)
class OnCleanRows(Reduction[R]):
    """Another reduction, of the cleaned rows."""

    cleaner: Cleaner
    inner: Reduction[R]

    def __post_init__(self) -> None:
        vars(self).update(name=self.inner.name)

    def chunk(self, block: Block) -> R:
        return self.inner.chunk(self.cleaner(block))

    def combine(self, left: R, right: R) -> R:
        return self.inner.combine(left, right)

    def result_type(self) -> type:
        return self.inner.result_type()


@dataclass(frozen=True)
class Range:
    low: float
    high: float


@dataclass(frozen=True)
class TargetRange(Reduction[Range]):
    name = "range"

    def chunk(self, block: Block) -> Range:
        return Range(block.targets.min(initial=np.inf), block.targets.max(initial=-np.inf))

    def combine(self, left: Range, right: Range) -> Range:
        return Range(min(left.low, right.low), max(left.high, right.high))


def prepare(
    data: Passes, targets: Source, options: StartOptions, sample_rows: int, rng: np.random.Generator
) -> Table:
    """Learn which rows to use and how x is spread, and draw a sample of about `sample_rows` rows."""
    d = data.source.n_columns
    rule, estimate = measure_x(data, options, rng)
    drawn = _sample(data, targets, sample_rows, int(rng.integers(2**63)))
    rows = as_floats(drawn.rows)  # with y as the last column
    n_complete = drawn.n_counted
    n_rows = data.source.n_rows
    labels = data.source.labels
    remarks = []
    if n_complete < n_rows:
        remarks.append(
            f"{n_rows - n_complete:,} of {n_rows:,} rows hold NaN or infinity in x or y and were left out. "
            f"{gappy_columns(drawn.gaps, [*labels, *(targets.names or ['y'])])}."
        )
    abnormality = np.zeros(len(rows)) if rule is None else rule.abnormality(rows[:, :-1])
    kept = abnormality <= (rule.level if rule else 0)
    if kept.sum() < 2:
        raise BadValueError(
            f"Only {kept.sum()} sample(s) have an ordinary x and no NaN or infinity in x or y, and a network "
            f"needs more. {' '.join([*remarks, 'Add rows, or fill the gaps.'])}"
        )
    order = rng.permutation(np.flatnonzero(kept))
    geometry = settle_geometry(rows, order, estimate, options)
    y = rows[order, d].astype(float)
    y_range = Range(y.min(), y.max())
    if y_range.low == y_range.high and not drawn.is_whole:  # y may still vary outside the sample
        y_range = data.reduce(OnCleanRows(Cleaner(rule, np.zeros(d)), TargetRange()), targets)
    level = float(np.median(y)) if options.fit_bias else 0.0
    spread = _spread(y - level, options.robust) or (y_range.high - y_range.low) or 1.0
    dropped = np.flatnonzero(~kept & (abnormality <= ABSURD))
    remarks += row_numbers(rows[:, :d], n_complete, n_rows, labels)

    def clean(numbers: np.ndarray) -> Rows:
        return Rows(*usable_rows(rows, rows[:, d].copy(), numbers, geometry.centre, level, spread))

    return Table(
        data=data,
        targets=targets,
        cleaner=Cleaner(rule=rule, centre=geometry.centre, level=level, spread=spread),
        geometry=geometry,
        sample=clean(order),
        flagged=clean(dropped),
        abnormality=abnormality[dropped],
        n_complete=n_complete,
        constant=bool(y_range.low == y_range.high),
        remarks=remarks,
    )


def _sample(data: Passes, targets: Source, size: int, seed: int) -> Sample:
    n_rows = data.source.n_rows
    d = data.source.n_columns
    affordable = int(SAMPLE_SHARE * data.sizing_limit) // (8 * (d + 1))
    size = max(min(size, affordable), ROWS_PER_COLUMN * d)
    sample = draw_sample(data, size / n_rows, seed, targets)
    if not sample.is_whole and len(sample.rows) < size / 4:  # most rows were incomplete
        sample = draw_sample(data, size / sample.n_counted, seed, targets)
    return sample


def _spread(y: np.ndarray, robust: bool) -> float:
    if robust:
        return Rows(np.empty((len(y), 0)), y).scale(y)
    largest = float(abs(y).max())
    if not largest:
        return 0.0
    return largest * float(np.sqrt(np.mean((y / largest) ** 2)))  # the root mean square, without overflow
