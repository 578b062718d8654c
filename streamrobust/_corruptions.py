"""Ways to spoil white Gaussian rows in place, for `datasets`. Those with a direction use the first axis."""

from collections.abc import Callable

import numpy as np

Corruption = Callable[[np.ndarray, float, np.random.Generator], None]

TIGHT = 0.1  # the deviation that is left within a cluster or a spike


def _scatter(rows: np.ndarray, size: float, rng: np.random.Generator) -> None:
    rows *= size


def _shift(rows: np.ndarray, size: float, rng: np.random.Generator) -> None:
    rows[:, 0] += size * np.sqrt(rows.shape[1])


def _cluster(rows: np.ndarray, size: float, rng: np.random.Generator) -> None:
    rows *= TIGHT
    _shift(rows, size, rng)


def _spike(rows: np.ndarray, size: float, rng: np.random.Generator) -> None:
    rows[:, 0] = rng.choice([-size, size], len(rows)) + TIGHT * rows[:, 0]


def _shell(rows: np.ndarray, size: float, rng: np.random.Generator) -> None:
    d = rows.shape[1]
    rows *= np.sqrt(d * (1 - size) / max(d - 1, 1))
    rows[:, 0] = rng.choice([-1, 1], len(rows)) * np.sqrt(size * d)


# Each with its default size.
CORRUPTIONS: dict[str, tuple[Corruption, float]] = {
    "scatter": (_scatter, 5.0),
    "shift": (_shift, 2.0),
    "cluster": (_cluster, 1.0),
    "spike": (_spike, 4.0),
    "shell": (_shell, 0.5),
}
