"""The CF conventions by which xarray and NetCDF store gaps and pack numbers, and a user's codes for gaps."""

import base64
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError


@dataclass(frozen=True)
class Packing:
    gaps: tuple[Any, ...] = ()
    scale: tuple[float, ...] = (1.0,)  # one for all columns, or for each
    offset: tuple[float, ...] = (0.0,)
    kind: str = ""  # "u" or "i", if stored integers are to be taken as that
    codes: tuple[float, ...] = ()  # further gaps, which may be given as stored or as unpacked values

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Packing | None":
        """None if the stored values are the real ones."""
        codes = (code for name in ("_FillValue", "missing_value") for code in _numbers(attributes.get(name)))
        packing = cls(
            tuple(code for code in codes if not np.isnan(code)),
            _factors(attributes, "scale_factor", 1.0),
            _factors(attributes, "add_offset", 0.0),
            {"true": "u", "false": "i"}.get(str(attributes.get("_Unsigned")).lower(), ""),
        )
        return None if packing == cls() else packing

    def decode(self, stored: np.ndarray) -> np.ndarray:
        gaps, stored = np.ma.getmaskarray(stored), np.ma.getdata(stored)
        gaps = gaps | _among(stored, self.gaps + self.codes)
        if self.kind and stored.dtype.kind in "iu":
            stored = stored.astype(f"{self.kind}{stored.dtype.itemsize}")
            gaps |= _among(stored, self.gaps)
        values = stored.astype(float) * np.array(self.scale) + np.array(self.offset)
        # A float32 column holds its code rounded, even once it has been widened.
        values[gaps | _among(values, self.codes + tuple(_as_type(self.codes, np.dtype("f4")).tolist()))] = (
            np.nan
        )
        return values


def _among(values: np.ndarray, codes: tuple) -> np.ndarray | bool:
    return np.isin(values, _as_type(codes, values.dtype)) if codes else False


def _as_type(codes: tuple, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(codes, dtype if dtype.kind == "f" else None)


def _numbers(value: Any) -> list[Any]:
    """A word gives none: no number equals it."""
    if isinstance(value, str):
        try:
            return [float(value)]
        except ValueError:  # in Zarr format 3, xarray writes a float's bytes in Base64
            return (
                list(struct.unpack("<d", base64.b64decode(value)))
                if re.fullmatch(r"[A-Za-z\d+/]{11}=", value)
                else []
            )
    values = [] if value is None else np.ravel(value).tolist()
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in values)
    return [number for v in texts for number in (_numbers(v) if isinstance(v, str | None) else [v])]


def _factors(attributes: Mapping[str, Any], name: str, default: float) -> tuple[float, ...]:
    if not (factors := tuple(map(float, _numbers(attributes.get(name, default))))):
        raise BadValueError(f"The data's {name} is {attributes[name]!r}, and no number. Mend that attribute.")
    return factors[:1] if len(set(factors)) == 1 else factors


def is_time(attributes: Mapping[str, Any]) -> bool:
    return bool(re.search(r" since +-?\d", str(attributes.get("units")))) or "timedelta" in str(
        attributes.get("dtype")
    )
