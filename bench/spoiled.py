"""Tables of honest rows under several laws, of which some are replaced by bad ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigvalsh

Shape = tuple[int, int]


@dataclass(frozen=True)
class Spoiled:
    X: np.ndarray
    n_bad: int  # the first rows

    def error(self, covariance: np.ndarray) -> float:
        """The factor by which the worst variance is off, up or down, against that of the honest rows."""
        if not np.isfinite(covariance).all():
            return np.inf
        ratios = eigvalsh(covariance, np.cov(self.X[self.n_bad :].T))
        return max(ratios[-1], 1 / ratios[0]) if ratios[0] > 0 else np.inf


def _student(rng: Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal(shape) / np.sqrt(rng.chisquare(5, (shape[0], 1)))


LAWS: dict[str, Callable[[Generator, Shape], np.ndarray]] = {
    "Gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "t with 5 degrees": _student,
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(sigma=0.75, size=shape),
}


def _direction(rng: Generator, d: int) -> np.ndarray:
    vector = rng.standard_normal(d)
    return vector / np.linalg.norm(vector)


def scaled(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return rows * sizes


def shifted(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return rows + sizes * _direction(rng, rows.shape[1])


def two_sided(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return shifted(rng, rows, sizes * rng.choice([-1, 1], sizes.shape))


def tight(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return shifted(rng, rows / 10, sizes)


def in_one_column(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return rows + sizes * np.eye(rows.shape[1])[0]


def in_any_column(rng: Generator, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    n, d = rows.shape
    return rows + sizes * np.eye(d)[rng.integers(d, size=n)]


Fault = Callable[[Generator, np.ndarray, np.ndarray], np.ndarray]  # spoils rows, each by its own size
FAULTS: list[Fault] = [scaled, shifted, two_sided, tight, in_one_column, in_any_column]

SIZE_LAWS: dict[str, Callable[[Generator, int, float], np.ndarray]] = {  # of n sizes, up to the largest
    "equal": lambda rng, n, largest: np.full(n, largest),
    "uniform": lambda rng, n, largest: rng.uniform(1, largest, n),
    "log-uniform": lambda rng, n, largest: largest ** rng.random(n),
    "Pareto": lambda rng, n, largest: np.minimum(3 * (1 + rng.pareto(1, n)), largest),
    "powers of ten": lambda rng, n, largest: np.minimum(10.0 ** rng.integers(1, 5, n), largest),
}


def spoiled(rng: Generator, shape: Shape, law: str, fault: Fault, sizes: np.ndarray) -> Spoiled:
    """Correlated columns of unit deviation, with a bad row for each of the `sizes`."""
    d, n_bad = shape[1], len(sizes)
    mixing = np.eye(d) + np.triu(rng.standard_normal((d, d)), 1) / np.sqrt(d)
    X = LAWS[law](rng, shape) @ mixing
    X = (X - X.mean(0)) / X.std(0)
    X[:n_bad] = fault(rng, X[:n_bad], sizes[:, None])
    return Spoiled(X, n_bad)
