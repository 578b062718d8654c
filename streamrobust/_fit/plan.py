"""What a fit settles before its first pass, and the checks of what that pass finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.columns import check_coverage, check_sampled, gappy_columns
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

    @classmethod
    def of(
        cls,
        data: Passes,
        options: Options,
        rng: np.random.Generator,
        weighing: Weighing,
        may_be_wide: bool = True,
    ) -> "Plan":
        source, seed = data.source, int(rng.integers(2**63))
        return cls(options, weighing, seed, source.n_rows, source.labels, data.sizing_limit, may_be_wide)

    def are_few(self, n_rows: float) -> bool:
        return self.may_be_wide and are_few(n_rows, len(self.labels))

    def is_wide(self, n_rows: float) -> bool:
        return self.may_be_wide and is_wide(n_rows, len(self.labels), self.options)

    @property
    def ages_to_few(self) -> bool:
        """Whether age or weight may leave too few rows for the columns, however many the table has."""
        return self.may_be_wide and self.weighing != Weighing()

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

    def check_gaps(self, sample: Sample) -> None:
        if (n_missing := self.n_rows - sample.n_counted) and self.options.nan_policy == "raise":
            raise BadValueError(
                f"{n_missing:,} of {self.n_rows:,} rows hold NaN or infinity. "
                f"{gappy_columns(sample.gaps, self.labels)}. Mend them, leave them out with "
                "nan_policy='omit', or use their other cells with 'use'."
            )

    def has_gaps(self, sample: Sample, n_rows: int) -> bool:
        """In the rows that count, of the `n_rows` that it was drawn from."""
        return self.options.uses_gaps and bool(sample.gaps.max() > n_rows - sample.n_counted)

    def checked(self, data: Passes, sample: Sample) -> Sample:
        """Refuse what cannot be fitted. If most rows did not count, the sample is drawn again."""
        self.check_gaps(sample)
        d, n_counted, few = len(self.labels), sample.n_counted, self.are_few(sample.n_counted)
        if self.options.flag_cells and n_counted > 1 and few:
            raise BadValueError(
                f"flag_cells cannot tell a bad cell with only {n_counted:,} rows of {d:,} columns. Add rows, "
                "choose fewer columns, or leave flag_cells out."
            )
        if sample.together is not None:
            check_coverage(sample.together, self.labels, few)
        elif n_counted <= min(d, self.n_rows // 2):
            raise BadValueError(
                f"Only {n_counted} of {self.n_rows:,} rows are free of NaN and infinity, too few for {d} "
                f"columns. {gappy_columns(sample.gaps, self.labels)}. Leave out the worst, or let incomplete "
                "rows count with nan_policy='use'."
            )
        is_part = self.size < self.n_rows * self.weighing.copies and not sample.is_whole
        if is_part and len(sample.rows) < min(self.size / 2, ROWS_PER_COLUMN * d + FEWEST_ROWS):
            sample = data.reduce(self.sampling(self.size, n_counted)).sample()
        if len(sample.rows) < 2:
            raise BadValueError(
                "Only one sample, or none, has both values and a weight above zero. Give more rows a weight."
            )
        if sample.together is not None and not sample.is_whole and not few:
            check_sampled(sample.rows, self.labels)
        return sample
