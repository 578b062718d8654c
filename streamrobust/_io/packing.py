"""The CF conventions by which xarray and NetCDF store gaps and pack numbers."""

import base64
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

BAND_NAMES = (
    "band",
    "bands",
    "channel",
    "channels",
    "wavelength",
)  # as a cube's first axis, they hold its bands


@dataclass(frozen=True)
class Packing:
    gaps: tuple[Any, ...]
    scale: float
    offset: float
    unsigned: bool

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Packing | None":
        """None if the stored values are the real ones."""
        codes = [attributes.get(name) for name in ("_FillValue", "missing_value")]
        gaps = tuple(gap for code in codes if code is not None for gap in _numbers(code) if not np.isnan(gap))
        scale, offset = (
            _numbers(attributes.get(*pair))[0] for pair in (("scale_factor", 1), ("add_offset", 0))
        )
        packing = cls(gaps, float(scale), float(offset), str(attributes.get("_Unsigned")).lower() == "true")
        return None if packing == cls((), 1.0, 0.0, False) else packing

    def decode(self, stored: np.ndarray) -> np.ndarray:
        gaps = np.isin(stored, np.array(self.gaps, stored.dtype if stored.dtype.kind == "f" else None))
        if self.unsigned and stored.dtype.kind == "i":
            stored = stored.astype(f"u{stored.dtype.itemsize}")
        return np.where(gaps, np.nan, stored.astype(float) * self.scale + self.offset)


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, str):
        try:
            return [float(value)]
        except ValueError:  # in Zarr format 3, xarray writes a float's bytes in Base64
            return list(struct.unpack("<d", base64.b64decode(value)))
    return np.ravel(value).tolist()


def is_time(attributes: Mapping[str, Any]) -> bool:
    return " since " in str(attributes.get("units")) or "timedelta" in str(attributes.get("dtype"))


def band_axis(dimensions: Any) -> int:
    """Where a cube with these dimension names keeps its bands."""
    return 0 if len(dimensions) == 3 and str(dimensions[0]).lower() in BAND_NAMES else -1
