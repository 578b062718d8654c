"""The CF conventions by which xarray and NetCDF store gaps and pack numbers, and a user's codes for gaps."""

import base64
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.valid_range import ValidRange

VALID = "valid_range", "valid_min", "valid_max"


@dataclass(frozen=True)
class Packing:
    """A value is the stored number times `scale`, plus `offset`. A stored number among `gaps` is missing."""

    gaps: tuple[Any, ...] = ()
    scale: tuple[float, ...] = (1.0,)  # one for all columns, or for each
    offset: tuple[float, ...] = (0.0,)
    kind: str = ""  # "u" or "i", if stored integers are to be taken as that
    codes: tuple[float, ...] = ()  # further gaps, which may be given as stored or as unpacked values
    valid: ValidRange | None = None

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Packing | None":
        """None if the stored values are the real ones."""
        gaps = _numbers(attributes.get("_FillValue")) + _numbers(attributes.get("missing_value"))
        unsigned = str(attributes.get("_Unsigned")).lower()
        packing = cls(
            gaps=tuple(gap for gap in gaps if not np.isnan(gap)),
            scale=_factors(attributes, "scale_factor", 1.0),
            offset=_factors(attributes, "add_offset", 0.0),
            kind={"true": "u", "false": "i"}.get(unsigned, ""),
            valid=_valid_range(attributes),
        )
        return None if packing == cls() else packing

    @property
    def marks_only_gaps(self) -> bool:
        """Whether all stored numbers but the gaps are the real values."""
        return self == Packing(self.gaps, valid=self.valid)

    def valid_values(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest valid value of an array that is stored as `dtype`."""
        valid = self.valid or ValidRange()
        is_unsigned = (self.kind or dtype.kind) == "u" and dtype.kind in "iu"
        if is_unsigned and valid.high < 0:  # a file without unsigned types has none for its attributes
            n_numbers = 256**dtype.itemsize
            valid = replace(valid, high=valid.high + n_numbers)
            if -np.inf < valid.low < 0:
                valid = replace(valid, low=valid.low + n_numbers)
        if valid.low > valid.high:
            raise BadValueError(
                f"The data's valid range, from {valid.low:g} to {valid.high:g}, is empty. Mend its attribute "
                "valid_range, or valid_min and valid_max."
            )
        return valid.in_values(dtype, self.scale, self.offset)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """The values as float64, with NaN for gaps and for masked entries."""
        numbers = np.ma.getdata(stored)
        is_gap = np.ma.getmaskarray(stored) | _among(numbers, self.gaps + self.codes)
        if self.kind and numbers.dtype.kind in "iu":
            numbers = numbers.astype(f"{self.kind}{numbers.dtype.itemsize}")
            is_gap |= _among(numbers, self.gaps)
        values = numbers.astype(float) * np.array(self.scale) + np.array(self.offset)
        if self.valid:
            least, greatest = self.valid_values(stored.dtype)
            is_gap |= (values < least) | (values > greatest)
        # A float32 column holds its code rounded, even once it has been widened.
        rounded_codes = tuple(_as_type(self.codes, np.dtype("f4")).tolist())
        values[is_gap | _among(values, self.codes + rounded_codes)] = np.nan
        return values


def _among(values: np.ndarray, codes: tuple) -> np.ndarray | bool:
    return np.isin(values, _as_type(codes, values.dtype)) if codes else False


def _as_type(codes: tuple, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(codes, dtype if dtype.kind == "f" else None)


def _numbers(attribute: Any) -> list[Any]:
    """The numbers that an attribute holds or spells."""
    if attribute is None:
        return []
    if isinstance(attribute, str):
        return _numbers_in_text(attribute)
    numbers = []
    for value in np.ravel(attribute).tolist():
        if isinstance(value, bytes):
            numbers += _numbers_in_text(value.decode(errors="replace"))
        elif isinstance(value, str):
            numbers += _numbers_in_text(value)
        elif value is not None:
            numbers.append(value)
    return numbers


def _numbers_in_text(text: str) -> list[float]:
    """One number, or none for a word."""
    with suppress(ValueError):
        return [float(text)]
    if re.fullmatch(r"[A-Za-z\d+/]{11}=", text):  # in Zarr format 3, xarray writes a float's bytes in Base64
        return list(struct.unpack("<d", base64.b64decode(text)))
    return []


def _valid_range(attributes: Mapping[str, Any]) -> ValidRange | None:
    """`valid_range` goes before `valid_min` and `valid_max`, as in NetCDF's own libraries."""
    both = attributes.get("valid_range")
    limits = _numbers(re.split(r"[\s,\[\]()]+", both) if isinstance(both, str) else both)
    if len(limits) not in (0, 2):
        raise BadValueError(f"The data's valid_range is {both!r}, and not two numbers. Mend that attribute.")
    lows = limits[:1] or _numbers(attributes.get("valid_min"))
    highs = limits[1:] or _numbers(attributes.get("valid_max"))
    if not lows and not highs:
        return None
    given = [attributes[name] for name in VALID if name in attributes]
    is_float = any(np.asarray(limit).dtype.kind == "f" for limit in given)
    return ValidRange(min(lows, default=-np.inf), max(highs, default=np.inf), is_float)


def _factors(attributes: Mapping[str, Any], name: str, default: float) -> tuple[float, ...]:
    factors = tuple(map(float, _numbers(attributes.get(name, default))))
    if not factors:
        raise BadValueError(f"The data's {name} is {attributes[name]!r}, and no number. Mend that attribute.")
    return factors[:1] if len(set(factors)) == 1 else factors


def is_time(attributes: Mapping[str, Any]) -> bool:
    is_date = bool(re.search(r" since +-?\d", str(attributes.get("units"))))
    is_duration = "timedelta" in str(attributes.get("dtype"))
    return is_date or is_duration
