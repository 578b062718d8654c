"""Random numbers that depend on a seed and a row's index alone."""

import numpy as np

from streamrobust._kernels.jit import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def row_uniforms(seed: int, first_row: int, n_rows: int) -> np.ndarray:
    """One number in [0, 1) for each of `n_rows` rows from `first_row` on."""
    return uniforms_at(seed, np.arange(first_row, first_row + n_rows, dtype=np.uint64))


def uniforms_at(seed: int, numbers: np.ndarray) -> np.ndarray:
    """The same, for the rows with these numbers."""
    uniforms = np.empty(len(numbers))
    _draw_uniforms(np.uint64(seed), numbers.astype(np.uint64, copy=False), uniforms)
    return uniforms


@kernel
def _draw_uniforms(seed: np.uint64, numbers: np.ndarray, uniforms: np.ndarray) -> None:
    origin = _mix(seed)
    for i in range(len(numbers)):
        uniforms[i] = np.int64(_mix(origin + numbers[i] * GOLDEN) >> np.uint64(11)) * 2.0**-53


@kernel
def _folded(state: np.uint64, value: np.float64) -> np.uint64:
    bits = np.float64(value + 0.0).view(np.uint64)  # whatever the sign of a zero
    return (state ^ (state >> np.uint64(29)) ^ bits) * GOLDEN


@kernel
def _hash_values(rows: np.ndarray, hashes: np.ndarray) -> None:
    """Each step waits for the last, so four rows go together. At the end, the last row makes up the four."""
    last = len(rows) - 1
    for first in range(0, len(rows), 4):
        second = np.uint64(first + 1 if first + 1 < last else last)
        third = np.uint64(first + 2 if first + 2 < last else last)
        fourth = np.uint64(first + 3 if first + 3 < last else last)
        a = b = c = d = np.uint64(0)
        for j in range(rows.shape[1]):
            a = _folded(a, rows[first, j])
            b = _folded(b, rows[second, j])
            c = _folded(c, rows[third, j])
            d = _folded(d, rows[fourth, j])
        hashes[first] = _mix(a)
        hashes[second] = _mix(b)
        hashes[third] = _mix(c)
        hashes[fourth] = _mix(d)


def value_hashes(rows: np.ndarray) -> np.ndarray:
    """A hash of each row's values, whatever their type."""
    hashes = np.empty(len(rows), np.uint64)
    _hash_values(rows, hashes)
    return hashes


@kernel
def row_draws(numbers: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
    """For each of the rows with these numbers, `width` draws from `values`, whose length is a power of 2."""
    draws = np.empty((len(numbers), width))
    last = np.uint64(len(values) - 1)
    for i in range(len(numbers)):
        origin = _mix(np.uint64(numbers[i]))
        for j in range(width):
            draws[i, j] = values[_mix(origin + np.uint64(j + 1) * GOLDEN) & last]
    return draws
