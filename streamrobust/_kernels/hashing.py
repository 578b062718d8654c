"""Random numbers that depend on a seed and a row's index alone."""

from typing import Any

import numpy as np

from streamrobust._kernels.jit import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(state: Any) -> Any:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


_compiled_mix = kernel(_mix)


def row_uniforms(seed: int, first_row: int, n_rows: int) -> np.ndarray:
    """One number in [0, 1) for each of `n_rows` rows from `first_row` on."""
    return uniforms_at(seed, np.arange(first_row, first_row + n_rows, dtype=np.uint64))


def uniforms_at(seed: int, numbers: np.ndarray) -> np.ndarray:
    """The same, for the rows with these numbers."""
    bits = _mix(_mix(np.array([seed], np.uint64)) + numbers.astype(np.uint64, copy=False) * GOLDEN)
    return (bits >> np.uint64(11)).view(np.int64) * 2.0**-53


@kernel
def _fold_values(rows: np.ndarray, states: np.ndarray) -> None:
    for first in range(0, len(rows), 8):  # each step waits for the last, so several rows go together
        for j in range(rows.shape[1]):
            for i in range(first, first + 8 if first + 8 < len(rows) else len(rows)):
                bits = np.float64(rows[i, j] + 0.0).view(np.uint64)  # whatever the sign of a zero
                states[i] = (states[i] ^ (states[i] >> np.uint64(29)) ^ bits) * GOLDEN


def value_hashes(rows: np.ndarray) -> np.ndarray:
    """A hash of each row's values, whatever their type."""
    states = np.zeros(len(rows), np.uint64)
    _fold_values(rows, states)
    return _mix(states)


@kernel
def row_draws(numbers: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
    """For each of the rows with these numbers, `width` draws from `values`, whose length is a power of 2."""
    draws = np.empty((len(numbers), width))
    last = np.uint64(len(values) - 1)
    for i in range(len(numbers)):
        origin = _compiled_mix(np.uint64(numbers[i]))
        for j in range(width):
            draws[i, j] = values[_compiled_mix(origin + np.uint64(j + 1) * GOLDEN) & last]
    return draws
