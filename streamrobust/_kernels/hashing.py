"""Random numbers that depend on a seed and a row's index alone."""

import numpy as np

from streamrobust._kernels.jit import kernel


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def row_uniforms(seed: int, first_row: int, n_rows: int) -> np.ndarray:
    """One number in [0, 1) for each of `n_rows` rows from `first_row` on."""
    origin = _mix(np.uint64(seed))
    uniforms = np.empty(n_rows)
    for i in range(n_rows):
        bits = _mix(origin + np.uint64(first_row + i) * np.uint64(0x9E3779B97F4A7C15))
        uniforms[i] = (bits >> np.uint64(11)) * 2.0**-53
    return uniforms


@kernel
def value_hashes(rows: np.ndarray) -> np.ndarray:
    """A hash of each row's values, whatever their type."""
    hashes, value = np.empty(len(rows), np.uint64), np.empty(1)
    bits = value.view(np.uint64)
    for i in range(len(rows)):
        state = np.uint64(0)
        for j in range(rows.shape[1]):
            value[0] = rows[i, j] if rows[i, j] else 0.0  # and whatever the sign of a zero
            state = (state ^ (state >> np.uint64(29)) ^ bits[0]) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = _mix(state)
    return hashes


@kernel
def row_draws(numbers: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
    """For each of the rows with these numbers, `width` draws from `values`, whose length is a power of 2."""
    draws, last = np.empty((len(numbers), width)), np.uint64(len(values) - 1)
    for i in range(len(numbers)):
        origin = _mix(np.uint64(numbers[i]))
        for j in range(width):
            draws[i, j] = values[_mix(origin + np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)) & last]
    return draws
