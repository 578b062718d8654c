"""The design matrix: a constant, the numeric columns, and an indicator for each level of each category."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from streamrobust._core.sample import EVEN_ROWS, LARGEST


@dataclass(frozen=True)
class Slots:
    """What a row holds: the numeric columns, a code for each category, y, and perhaps a weight."""

    n_numeric: int
    n_levels: tuple[int, ...]  # of each category
    is_weighted: bool = False

    @property
    def target(self) -> int:
        return self.n_numeric + len(self.n_levels)

    @property
    def first_levels(self) -> np.ndarray:
        """The number of each category's first term, and then the count of all terms."""
        return np.cumsum([1 + self.n_numeric, *self.n_levels])

    @property
    def n_terms(self) -> int:
        return int(self.first_levels[-1])

    def levels(self, rows: np.ndarray) -> np.ndarray:
        """For each of some complete rows, the terms of its levels."""
        return rows[:, self.n_numeric : self.target].astype(np.intp) + self.first_levels[:-1]

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, -1].astype(float) if self.is_weighted else np.ones(len(rows))


@dataclass(frozen=True)
class Design:
    """Rows in standard units. The indicators are never spelled out, so many levels cost little."""

    dense: np.ndarray  # the constant and the numeric columns
    levels: np.ndarray  # the terms whose indicator is 1, one for each category
    y: np.ndarray
    weights: np.ndarray
    n_terms: int

    def where(self, rows: np.ndarray | slice) -> "Design":
        return Design(self.dense[rows], self.levels[rows], self.y[rows], self.weights[rows], self.n_terms)

    @property
    def _width(self) -> int:
        return self.dense.shape[1]

    @cached_property
    def _indicators(self) -> sparse.csc_array:
        """With a line for each term, and a column for each row."""
        n, k = self.levels.shape
        return sparse.csc_array(
            (np.ones(n * k), self.levels.ravel(), k * np.arange(n + 1)), (self.n_terms, n)
        )

    def fitted(self, coefficients: np.ndarray) -> np.ndarray:
        """For a vector of coefficients, or for several as a matrix's columns."""
        values = self.dense @ coefficients[: self._width]
        for terms in self.levels.T:
            values += coefficients[terms]
        return values

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        return self.y - self.fitted(coefficients)

    def summed(self, factors: np.ndarray) -> np.ndarray:
        """Σ factor·x"""
        total = self._indicators @ factors if self.levels.size else np.zeros(self.n_terms)
        total[: self._width] = factors @ self.dense
        return total

    def gram(self, factors: np.ndarray) -> np.ndarray:
        """Σ factor·x·xᵀ"""
        scaled = self.dense * factors[:, None]
        gram = np.zeros((self.n_terms, self.n_terms))
        if self.levels.size:
            gram[:, : self._width] = self._indicators @ scaled
            gram[: self._width] = gram[:, : self._width].T
            for first, second in product(self.levels.T, repeat=2):
                np.add.at(gram.ravel(), first * self.n_terms + second, factors)
        gram[: self._width, : self._width] = scaled.T @ self.dense
        return gram

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        """xᵀ·matrix·x for each row."""
        half = (matrix[: self._width, : self._width] @ self.dense.T).T
        for terms in self.levels.T:
            half += 2 * matrix[terms, : self._width]
        values = np.einsum("ij,ij->i", half, self.dense)
        for first, second in product(self.levels.T, repeat=2):
            values += matrix[first, second]
        return values


@dataclass(frozen=True)
class Units:
    """A centre and a spread for each numeric column, and last for y. They keep the sums precise."""

    slots: Slots
    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, slots: Slots, centred: bool) -> "Units":
        values = rows[:EVEN_ROWS, [*range(slots.n_numeric), slots.target]].astype(float).T
        centres = np.quantile(values, 0.5, axis=1, method="lower") * centred
        spreads = [_spread(column, centre) for column, centre in zip(values, centres, strict=True)]
        return cls(slots, centres, np.array(spreads))

    @np.errstate(over="ignore")
    def design(self, rows: np.ndarray) -> Design:
        """That of complete rows."""
        slots = self.slots
        dense = np.ones((len(rows), 1 + slots.n_numeric), order="F")  # NumPy is quicker along long columns
        dense[:, 1:] = rows[:, : slots.n_numeric]
        dense -= np.append(0, self.centres[:-1])
        dense /= np.append(1, self.spreads[:-1])
        y = (rows[:, slots.target].astype(float) - self.centres[-1]) / self.spreads[-1]
        for values in dense, y:
            np.clip(values, -LARGEST, LARGEST, out=values)
        return Design(dense, slots.levels(rows), y, slots.weights(rows), slots.n_terms)

    @property
    def gains(self) -> np.ndarray:
        """What turns each term's coefficient into the data's units."""
        return self.spreads[-1] / np.concatenate([[1], self.spreads[:-1], np.ones(sum(self.slots.n_levels))])

    @property
    def origin(self) -> np.ndarray:
        """The terms of a row of zeros with no level, whose prediction is the intercept."""
        return np.concatenate(
            [[1], -self.centres[:-1] / self.spreads[:-1], np.zeros(sum(self.slots.n_levels))]
        )


def _spread(column: np.ndarray, centre: float) -> float:
    """A low quantile of the distances that are not zero, which neither ties nor bad rows can spoil."""
    distances = abs(column[column != centre] / 2 - centre / 2)  # halved, so that they cannot overflow
    spread = np.quantile(distances, 0.25, method="lower") if len(distances) else abs(centre)
    return float(spread) or 1.0
