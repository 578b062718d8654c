"""The CF conventions' `valid_range`, `valid_min` and `valid_max`: a number beyond them is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ValidRange:
    low: float = -np.inf
    high: float = np.inf
    is_float: bool = False  # whether the attributes have a floating type

    def in_values(
        self, dtype: np.dtype, scale: Sequence[float], offset: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest valid value, once numbers stored as `dtype` are unpacked.

        The limits count in stored numbers. But floating limits on packed integers count in unpacked values,
        which is how NetCDF's Java library reads them, and how the NCEP reanalyses are written.
        """
        is_packed = any(factor != 1 for factor in scale) or any(offset)
        if dtype.kind != "f" and is_packed and self.is_float:
            half_step = np.abs(scale) / 2  # packing moves a value by as much
            return self.low - half_step, self.high + half_step
        first, second = (limit * np.array(scale) + np.array(offset) for limit in self._stored_limits(dtype))
        return np.minimum(first, second), np.maximum(first, second)  # a negative scale swaps them

    def _stored_limits(self, dtype: np.dtype) -> tuple[float, float]:
        """An integer's limits lie halfway to the first invalid number, so that rounding cannot cross them."""
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return float(dtype.type(self.low)), float(dtype.type(self.high))
        return np.ceil(self.low) - 0.5, np.floor(self.high) + 0.5
