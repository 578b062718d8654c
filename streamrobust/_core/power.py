"""The power transform, which pulls in the long tail of a skewed column."""

from dataclasses import dataclass, field

import numpy as np

from streamrobust._kernels.floats import as_floats


@dataclass(frozen=True)
class Power:
    """Box and Cox's power of a value beyond the `knee`, joined smoothly to the identity before it.

    So zeros and values of the other sign stay as they are, and the result has the column's unit.
    """

    exponent: float  # 0 for the logarithm, and below 1
    knee: float  # negative if the long tail is

    @np.errstate(over="ignore")
    def __call__(self, values: np.ndarray) -> np.ndarray:
        logs = self._logs(values)
        grown = np.expm1(self.exponent * logs) / self.exponent if self.exponent else logs
        return np.where(logs > 0, self.knee * (1 + grown), values)

    @np.errstate(over="ignore")
    def inverse(self, values: np.ndarray) -> np.ndarray:
        grown = np.maximum(np.divide(values, self.knee, dtype=float) - 1, 0)
        logs = np.log1p(self.exponent * grown) / self.exponent if self.exponent else grown
        largest = np.finfo(values.dtype).max
        return np.where(grown > 0, np.clip(self.knee * np.exp(logs), -largest, largest), values)

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        return (self.exponent - 1) * self._logs(values)

    def _logs(self, values: np.ndarray) -> np.ndarray:
        """Of each value over the knee, which as a ratio might overflow; and 0 before the knee."""
        size = abs(self.knee)
        logs = np.log(np.maximum(np.multiply(values, np.sign(self.knee), dtype=float), size))
        return np.where(values > size if self.knee > 0 else values < -size, logs - np.log(size), 0)


@dataclass(frozen=True)
class PowerTransform:
    """A `Power` for some of the columns. With none it is false, and hands on the rows that it is given."""

    powers: dict[int, Power] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.powers)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if not self:
            return rows
        transformed = np.array(as_floats(rows))
        for column, power in self.powers.items():
            transformed[:, column] = power(transformed[:, column])
        return as_floats(transformed)

    def inverse(self, transformed: np.ndarray) -> np.ndarray:
        if not self:
            return transformed
        rows = transformed.copy()
        for column, power in self.powers.items():
            rows[:, column] = power.inverse(rows[:, column])
        return rows

    def log_jacobians(self, rows: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """For each row, what the log density of the cells that `trusted` has gains in their own units."""
        total = np.zeros(len(rows))
        for column, power in self.powers.items():
            total += np.where(np.isfinite(trusted[:, column]), power.log_slopes(rows[:, column]), 0)
        return total

    def exponents(self, n_columns: int) -> np.ndarray:
        return np.array([self.powers[j].exponent if j in self.powers else 1.0 for j in range(n_columns)])
