"""How the values of data are to be read, beyond the choice of its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError


@dataclass(frozen=True)
class Reading:
    """`open_data`'s options of these names; None where one was not given."""

    missing_values: tuple[float | str, ...] | None = None
    band_axis: int | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, missing_values: Any = None, band_axis: Any = None, encoding: Any = None) -> "Reading":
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
        return cls(missing_values, None if band_axis is None else int(band_axis), encoding)

    def over(self, fallback: "Reading") -> "Reading":
        return Reading(**(fallback.given() | self.given()))

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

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
