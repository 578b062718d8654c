"""What a fit or an update settles before its first pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.columns import gappy_columns
from streamrobust._fit.options import Options
from streamrobust._fit.sample import Sample, Sampling
from streamrobust._fit.sizes import FEWEST_ROWS, ROWS_PER_COLUMN, are_few, is_wide, sample_rows
from streamrobust._fit.weights import Weighing


@dataclass(frozen=True)
class Plan:
    options: Options
    weighing: Weighing
    seed: int
    n_rows: int
    labels: Sequence[str | int]
    sizing_limit: int
    may_be_wide: bool = True
    most_rows: float = math.inf  # in the sample, which then shares the memory with others
    searches_source: bool = True  # or else the rule is learnt on the sample, whatever its size

    @classmethod
    def of(
        cls,
        data: Passes,
        options: Options,
        rng: np.random.Generator,
        weighing: Weighing,
        may_be_wide: bool = True,
    ) -> "Plan":
        source = data.source
        seed = int(rng.integers(2**63))
        return cls(options, weighing, seed, source.n_rows, source.labels, data.sizing_limit, may_be_wide)

    def are_few(self, n_rows: float) -> bool:
        return self.may_be_wide and are_few(n_rows, len(self.labels))

    def is_wide(self, n_rows: float) -> bool:
        return self.may_be_wide and is_wide(n_rows, len(self.labels), self.options)

    @property
    def ages_to_few(self) -> bool:
        """Whether age or weight may leave too few rows for the columns, however many the table has."""
        return self.may_be_wide and replace(self.weighing, is_given=False) != Weighing()

    @property
    def size(self) -> int:
        """Of the sample."""
        wide = self.is_wide(self.n_rows * self.weighing.copies)
        size = sample_rows(self.n_rows, len(self.labels), self.options, self.sizing_limit, wide)
        return int(min(size, self.most_rows))

    def sampling(self, size: float, among: float) -> Sampling:
        """Draws about `size` rows from so many."""
        rate = size / (among * self.weighing.copies)
        return Sampling(rate, self.seed, self.options.uses_gaps, self.weighing.unit)

    @property
    def past_share(self) -> float:
        """The share of the earlier rows' weight that remains after these."""
        return float(self.weighing.left(self.n_rows))

    @property
    def _needs_positions(self) -> bool:
        """Weights, ages and batches go by the rows' positions, which a sample does not keep."""
        return (
            self.weighing.is_given
            or self.options.batch_size is not None
            or self.options.half_life is not None
        )

    def hold_if_small(self, data: Passes) -> Passes:
        """Read the rows into memory, if the sample would hold them all and yet could not replace them."""
        is_small = self.n_rows <= self.size and self.options.sample_size != 0
        return data.held() if is_small and self._needs_positions else data

    def sample_is_source(self, sample: Sample) -> bool:
        """Whether passes over the sample give what passes over the source would."""
        is_whole = sample.is_whole and sample.n_rows == self.n_rows and len(sample.rows) > 0
        return is_whole and self.options.sample_size != 0 and not self._needs_positions

    def n_counted(self, sample: Sample) -> int:
        """The source's rows that count. From a preview, this is an estimate."""
        return round(sample.n_counted * self.n_rows / sample.n_rows)

    def needs_filling(self, sample: Sample) -> bool:
        """Whether rows that count have gaps, or may get some for their bad cells."""
        has_gaps = bool(sample.gaps.max() > sample.n_rows - sample.n_counted)
        return self.options.flag_cells or (self.options.uses_gaps and has_gaps)

    def falls_short(self, sample: Sample) -> bool:
        """Whether so few rows counted that the sample must be drawn again, at a higher rate."""
        is_part = self.size < self.n_rows * self.weighing.copies and not sample.is_whole
        least = min(self.size / 2, ROWS_PER_COLUMN * len(self.labels) + FEWEST_ROWS)
        return is_part and len(sample.rows) < least

    def check_gaps(self, sample: Sample) -> None:
        n_missing = self.n_rows - sample.n_counted
        if n_missing and self.options.nan_policy == "raise":
            raise BadValueError(
                f"{n_missing:,} of {self.n_rows:,} rows hold NaN or infinity. "
                f"{gappy_columns(sample.gaps, self.labels)}. Mend them, leave them out with "
                "nan_policy='omit', or use their other cells with 'use'."
            )
