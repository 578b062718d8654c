"""Times that are written as text. One spelling holds for a whole column, and its cells tell which."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, timezone
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import decode_bytes
from streamrobust._formats.text.numerals import GAPS
from streamrobust._io.clocks import STAMP_COLUMNS, Clock, Durations, Numbers, Timestamps

ISO = "ISO8601"
DATE_FORMATS = (
    *(
        f"{start}{year}"
        for start in ("%d/%m/", "%m/%d/", "%d.%m.", "%d-%b-", "%d %b ")
        for year in ("%Y", "%y")
    ),
    *("%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d", "%b %d %Y"),
)
# What may follow a date. Spreadsheets leave out the seconds, or the whole time, where those are zero.
TIME_FORMATS = " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", " %I:%M:%S.%f %p", ""
OFFSET = r"[T ]\d[\d:.,]* ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
DURATION = r"(?:-?\d+ days?,?(?: |$))?(?:\+?\d+:\d\d:\d\d(?:\.\d+)?)?"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
INTEGER = r"-?\d{1,18}|[1-8]\d{18}"  # within 64 bits
THOUSANDS = r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"


@dataclass(frozen=True)
class Spelling(Clock):
    """A clock that reads text, and gives times back as `typed` does."""

    typed: Clock

    def stamps(self, cells: pd.Series) -> np.ndarray:
        texts = texts_of(cells)
        stamps = np.full((len(cells), STAMP_COLUMNS), np.nan)
        if len(texts):
            parsed = self.parse(texts)
            stamps[texts.index] = np.where(np.isnan(parsed), np.inf, parsed)
        return stamps

    def parse(self, texts: pd.Series) -> np.ndarray:
        """The stamps, with NaN where a text is not spelled in this way."""
        raise NotImplementedError

    def times(self, stamps: np.ndarray) -> Any:
        return self.typed.times(stamps)


@dataclass(frozen=True)
class DateText(Spelling):
    date_format: str
    has_offset: bool  # from UTC; a time without one has no place among times with one
    is_guess: bool = False  # whether another format reads the column just as well, as with 03/03/2026

    def parse(self, texts: pd.Series) -> np.ndarray:
        stamps = np.full((len(texts), STAMP_COLUMNS), np.nan)
        texts = texts.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True).str.replace(", ", " ")
        is_unread = np.array(texts.str.contains(OFFSET) == self.has_offset, bool)
        is_unread &= ~texts.isin(["now", "today"]).to_numpy()  # which pandas would read
        for one in self._formats():
            if is_unread.any():
                times = pd.to_datetime(texts[is_unread], format=one, utc=True, errors="coerce")
                stamps[is_unread] = self.typed.stamps(times)
                is_unread &= np.isnan(stamps[:, 0])
        return stamps

    def _formats(self) -> list[str]:
        if self.date_format == ISO:
            return [ISO]
        ends = ["%z", " %z"] if self.has_offset else [""]
        return [self.date_format + time + end for time in TIME_FORMATS for end in ends]


@dataclass(frozen=True)
class DurationText(Spelling):
    """As pandas writes durations, and as the time of day is written."""

    def parse(self, texts: pd.Series) -> np.ndarray:
        durations = texts.where(texts.str.fullmatch(DURATION))
        return self.typed.stamps(pd.to_timedelta(durations, errors="coerce"))


@dataclass(frozen=True)
class NumberText(Spelling):
    decimal_mark: str

    def parse(self, texts: pd.Series) -> np.ndarray:
        texts = texts.str.replace(self.decimal_mark, ".")
        stamps = np.full((len(texts), STAMP_COLUMNS), np.nan)
        is_integer = texts.str.fullmatch(INTEGER).to_numpy(bool)
        is_float = texts.str.fullmatch(NUMBER).to_numpy(bool) & ~is_integer
        stamps[is_integer] = self.typed.stamps(texts[is_integer].astype("i8"))
        stamps[is_float] = self.typed.stamps(texts[is_float].astype(float))
        return stamps


def texts_of(cells: pd.Series) -> pd.Series:
    """The cells that are no gaps, as trimmed text, under their positions."""
    cells = cells.dropna()
    if cells.dtype == object:
        cells = cells.map(decode_bytes)
    texts = cells.astype(str).str.strip().str.replace(r" (UTC|GMT)$", "Z", regex=True)
    return texts[~texts.str.lower().isin([*GAPS, "nat"])]


def settle_spelling(pieces: Iterable[pd.Series], name: str, usual_format: str | None = None) -> Clock:
    """The spelling that reads the most cells. The column's pieces are read until only one is left.

    Among several that read as many, the `usual_format` of dates holds; or else the one that keeps the order.
    """
    texts = filter(len, map(texts_of, pieces))
    first = next(texts, None)
    if first is None:
        return DateText(Timestamps(), ISO, has_offset=False)
    if plain := _without_dates(first):
        return plain
    spellings = _date_spellings(first)
    if len(spellings) == 1:
        return spellings[0]
    n_backward = dict.fromkeys(spellings, 0)
    doubtful = None  # the first text that the spellings read differently
    for piece in chain([first], texts):
        seconds = {spelling: spelling.parse(piece)[:, 0] for spelling in spellings}
        spellings = _with_fewest({one: int(np.isnan(seconds[one]).sum()) for one in spellings})
        if len(spellings) == 1:
            return spellings[0]
        for spelling in spellings:
            n_backward[spelling] += int((np.diff(seconds[spelling]) < 0).sum())
        differing = piece[np.abs(seconds[spellings[0]] - seconds[spellings[1]]) > 0]
        if doubtful is None and len(differing):
            doubtful = differing.iloc[0]
    for spelling in spellings:
        if spelling.date_format == usual_format:
            return spelling
    if doubtful is None:
        return replace(spellings[0], is_guess=True)
    in_order = [spelling for spelling in spellings if not n_backward[spelling]]
    if len(in_order) == 1:
        return in_order[0]
    raise BadValueError(
        f"In {name!r}, {doubtful!r} could have the day or the month first, and no other time tells which. "
        "Write the dates as in 2026-12-31, or pass a frame whose times you have converted with "
        "pandas.to_datetime and its dayfirst."
    )


def begins_with_date(cells: pd.Series) -> bool:
    """Whether the first cell that is not empty is a date, or the text of one."""
    texts = texts_of(cells)[:1]
    return len(texts) > 0 and _without_dates(texts) is None and _reads(_date_spellings(texts)[0], texts)


def _with_fewest(counts: dict[DateText, int]) -> list[DateText]:
    return [spelling for spelling, count in counts.items() if count == min(counts.values())]


def _without_dates(texts: pd.Series) -> Spelling | None:
    """The spelling of numbers or of durations, if the first text is one."""
    text = texts.iloc[0]
    if re.fullmatch(NUMBER, text.replace(",", ".")):
        has_decimal_comma = (texts.str.contains(",") & ~texts.str.fullmatch(THOUSANDS)).any()
        return NumberText(Numbers(), "," if has_decimal_comma else ".")
    return DurationText(Durations()) if re.fullmatch(DURATION, text) else None


def _date_spellings(texts: pd.Series) -> list[DateText]:
    """Those that read the first text. If none does, one that will report that text as unreadable."""
    text = texts.iloc[0]
    has_offset = re.search(OFFSET, text) is not None
    typed = Timestamps(_zone_of(text) if has_offset else None)
    iso = DateText(typed, ISO, has_offset)
    if _reads(iso, texts[:1]):
        return [iso]
    others = (DateText(typed, date_format, has_offset) for date_format in DATE_FORMATS)
    return [spelling for spelling in others if _reads(spelling, texts[:1])] or [iso]


def _reads(spelling: Spelling, texts: pd.Series) -> bool:
    return not np.isnan(spelling.parse(texts)).any()


def _zone_of(text: str) -> timezone:
    """Text names no zone, so times are given back with the offset that this one ends with."""
    offset = re.split(r"(?=[-+Z])", text)[-1]
    time = pd.to_datetime(f"2000-01-01T00:00{offset}", format=ISO, errors="coerce")
    return UTC if pd.isna(time) else timezone(time.utcoffset())
