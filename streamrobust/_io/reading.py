"""How data is to be read, which a model keeps for new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.text.layout import Layout


@dataclass(frozen=True)
class Reading:
    """`open_data`'s options of these names; None where one was not given."""

    missing_values: tuple[float | str, ...] | None = None
    band_axis: int | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None
    # Not options: of a file without names, the columns that were chosen, and how many it has.
    positions: tuple[int, ...] | None = None
    width: int | None = None

    @classmethod
    def of(
        cls,
        missing_values: Any = None,
        band_axis: Any = None,
        encoding: Any = None,
        separator: Any = None,
        header: Any = None,
        skip_rows: Any = None,
        comment: Any = None,
        positions: Sequence[int] | None = None,
        width: int | None = None,
    ) -> "Reading":
        """Check what a user gave."""
        if band_axis is not None and not _is_axis(band_axis):
            raise BadValueError(f"band_axis must be 0, 1 or 2, or count from the end, but is {band_axis!r}.")
        try:
            "".encode("utf_8" if encoding is None else encoding)
        except (LookupError, TypeError):
            raise BadValueError(f"encoding must be a name such as 'cp1251', but is {encoding!r}.") from None
        if missing_values is not None:
            several = np.iterable(missing_values) and not isinstance(missing_values, str | Mapping)
            missing_values = tuple(map(_code, missing_values if several else [missing_values]))
        return cls(
            missing_values=missing_values,
            band_axis=None if band_axis is None else int(band_axis),
            encoding=encoding,
            **vars(Layout.of(separator, header, skip_rows, comment)),
            positions=None if positions is None else tuple(positions),
            width=width,
        )

    def over(self, fallback: "Reading") -> "Reading":
        return Reading(**(fallback.given() | self.given()))

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def without_positions(self) -> "Reading":
        return replace(self, positions=None, width=None)

    @property
    def layout(self) -> Layout:
        return Layout(self.separator, self.header, self.skip_rows, self.comment)

    @property
    def codes(self) -> tuple[float, ...]:
        return tuple(code for code in self.missing_values or () if not isinstance(code, str))

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(code for code in self.missing_values or () if isinstance(code, str))


def _is_axis(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and -3 <= int(value) < 3


def _code(value: Any) -> float | str:
    """A text that spells a number is that number. NaN and infinity are missing anyway."""
    if not isinstance(value, str | Real):
        raise BadValueError(f"missing_values must list numbers or words, but has {value!r}.")
    try:
        number = float(value)
    except ValueError:
        return str(value)
    return number if np.isfinite(number) else str(value)
