"""Times of each type as *stamps*, and back. A stamp is two floats: whole seconds, and nanoseconds.

The seconds are NaN for a missing time, and infinite for one that cannot be read.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

STAMP_COLUMNS = 2  # that end a timed row: its whole seconds, and its nanoseconds
BILLION = 10**9
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": BILLION}  # of the units that pandas has
EXACT_BITS = 53  # of an integer that a float holds


@dataclass(frozen=True)
class Clock:
    """Turns a column's cells into stamps, and stamps back into the times that the user gave."""

    width: ClassVar[int] = STAMP_COLUMNS
    dtype: ClassVar[np.dtype] = np.dtype(float)

    def __call__(self, cells: Any) -> np.ndarray:
        """The stamps of a column of pandas or of Arrow."""
        return self.stamps(as_series(cells))

    def stamps(self, cells: pd.Series) -> np.ndarray:
        raise NotImplementedError

    def times(self, stamps: np.ndarray) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Timestamps(Clock):
    """Counted from 1970 in UTC. Times without a zone are taken as they stand."""

    zone: Any = None

    def stamps(self, cells: pd.Series) -> np.ndarray:
        times = pd.DatetimeIndex(cells)
        return stamps_of((times if times.tz is None else times.tz_convert(None)).to_numpy())

    def times(self, stamps: np.ndarray) -> Any:
        times = pd.DatetimeIndex(_counted(stamps, "M8"))
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)


@dataclass(frozen=True)
class Dates(Timestamps):
    def times(self, stamps: np.ndarray) -> Any:
        return super().times(stamps).date


@dataclass(frozen=True)
class Periods(Clock):
    """A period's stamp is that of its start."""

    frequency: str

    def stamps(self, cells: pd.Series) -> np.ndarray:
        return stamps_of(as_periods(cells, self.frequency).to_timestamp().to_numpy())

    def times(self, stamps: np.ndarray) -> Any:
        return pd.PeriodIndex(_counted(stamps, "M8"), freq=self.frequency)


@dataclass(frozen=True)
class Durations(Clock):
    def stamps(self, cells: pd.Series) -> np.ndarray:
        return stamps_of(pd.TimedeltaIndex(cells).to_numpy())

    def times(self, stamps: np.ndarray) -> Any:
        return pd.TimedeltaIndex(_counted(stamps, "m8"))


@dataclass(frozen=True)
class Numbers(Clock):
    """Numbers count as seconds. The last bits of a long integer go among the nanoseconds, so none is lost."""

    are_floats: bool = False

    def stamps(self, cells: pd.Series) -> np.ndarray:
        stamps = np.zeros((len(cells), STAMP_COLUMNS))
        if cells.dtype.kind not in "iu":
            stamps[:, 0] = cells.to_numpy(float, na_value=np.nan)
            return stamps
        values = cells.to_numpy(f"{cells.dtype.kind}8", na_value=0)
        is_long = np.abs(values.astype(float)) >= 2**EXACT_BITS
        last_bits = values % 2 ** (64 - EXACT_BITS) * is_long
        stamps[:, 0] = np.where(cells.isna(), np.nan, values - last_bits)
        stamps[:, 1] = last_bits * BILLION
        return stamps

    def times(self, stamps: np.ndarray) -> Any:
        leading = stamps[:, 0]
        if self.are_floats or (leading % 1).any():
            return leading + stamps[:, 1] / BILLION
        dtype = "u8" if (leading >= 2**63).any() else "i8"
        return leading.astype(dtype) + (stamps[:, 1] // BILLION).astype(dtype)


def as_series(cells: Any) -> pd.Series:
    """A column of pandas or of Arrow, without an index and without categories."""
    series = pd.Series(cells.to_pandas() if hasattr(cells, "to_pandas") else cells).reset_index(drop=True)
    if isinstance(series.dtype, pd.ArrowDtype):
        return as_series(series.array.__arrow_array__())
    return pd.Series(series.to_numpy()) if isinstance(series.dtype, pd.CategoricalDtype) else series


def as_periods(cells: pd.Series, frequency: str) -> pd.PeriodIndex:
    """From periods, or from their ordinals, which Arrow stores."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(cells)
    ordinals = cells.astype("Int64").to_numpy("i8", na_value=pd.NaT.value)
    return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)


def stamps_of(times: np.ndarray) -> np.ndarray:
    """Those of NumPy's dates or durations, in seconds or a finer unit."""
    unit, _ = np.datetime_data(times.dtype)
    per_second = PER_SECOND[unit]
    seconds, rest = np.divmod(times.view("i8"), per_second)
    stamps = np.column_stack([seconds, rest * (BILLION // per_second)]).astype(float)
    stamps[np.isnat(times)] = np.nan
    return stamps


def _counted(stamps: np.ndarray, kind: str) -> np.ndarray:
    """NumPy's dates or durations. Microseconds reach further, so they are the unit unless they lose."""
    seconds, nanoseconds = stamps.astype("i8").T
    if (nanoseconds % 1000).any():
        return (seconds * BILLION + nanoseconds).view(f"{kind}[ns]")
    return (seconds * 10**6 + nanoseconds // 1000).view(f"{kind}[us]")
