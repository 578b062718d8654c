"""Whitened rows, their squared lengths, and sums of squares along further axes, all from one sweep.

This is float64: it meets raw rows of any conditioning, and decides which rows are kept. The rows of a tile
lie along the registers, so each row's result is the same wherever it stands.
"""

from typing import NamedTuple

import numpy as np

from streamrobust._kernels.jit import kernel
from streamrobust._kernels.lanes import (
    QUAD,
    RUN,
    aligned,
    load,
    multiply_add,
    spread_down,
    store,
    store_down,
    zeros,
)
from streamrobust._kernels.rows import complete_rows

TILE = 48  # rows at once: whole pairs of runs that stay in the L1 cache, but no power of two


class Terms(NamedTuple):
    """Each adds curvature·u² + slope·u to one of the sums, where u = axis @ y."""

    axes: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray
    owners: np.ndarray  # the numbers of their sums
    n_sums: int


@kernel
def _sweep(
    rows: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    terms: np.ndarray,
    four: np.ndarray,
    work: np.ndarray,
    white: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A line of `terms` holds an axis's curvature, slope and owner, and the lines of `work` that it meets.

    `work` holds the centred tile, and below it a line for each axis. Rows enter it through `four`.
    """
    n, d = rows.shape
    for tile in range((n + TILE - 1) // TILE):
        start = tile * TILE
        size = TILE if start + TILE < n else n - start
        for first in range(0, size, QUAD):
            for i in range(QUAD if first + QUAD < size else size - first):
                for j in range(d):  # an unsigned index needs no test for a negative
                    four[i, j] = rows[np.uint64(start + first + i), j] - centre[j]
            for j in range(0, d, RUN):
                store_down(load(four, 0, j), work, j, first)
        for k in range(0, len(axes), QUAD):
            top, height = np.int64(terms[k, 3]), np.int64(terms[k, 4])
            for first in range(0, TILE, 2 * RUN):
                a = b = zeros(work)
                for j in range(height):
                    entries = spread_down(axes, k, j)
                    a = multiply_add(a, entries, work, top + j, first)
                    b = multiply_add(b, entries, work, top + j, first + RUN)
                store(a, work, d + k, first)
                store(b, work, d + k, first + RUN)
        for k in range(len(axes)):
            curvature, slope, owner, line = terms[k, 0], terms[k, 1], np.uint64(terms[k, 2]), np.uint64(d + k)
            for i in range(size):
                sums[owner, np.uint64(start + i)] += (curvature * work[line, i] + slope) * work[line, i]
        for i in range(size):
            for j in range(white.shape[1]):
                white[np.uint64(start + i), j] = work[np.uint64(d + j), i]


def swept(
    rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray, keep: bool, terms: Terms | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """y = (rows − centre) @ whitening, which has no columns unless it is to be kept; ‖y‖²; and the sums.

    An incomplete row is NaN in the first two. A complete row that overflows has an infinite distance.
    """
    (n, d), width = rows.shape, whitening.shape[1]
    if len(whitening) != d or len(centre) != d:  # the kernel checks no bounds
        raise ValueError("The rows and the whitening differ in width.")
    count, n_axes = (0, 0) if terms is None else (terms.n_sums, len(terms.axes))
    first = -(-max(width, 1) // QUAD) * QUAD
    axes = np.zeros((first + -(-n_axes // QUAD) * QUAD, max(d, width)))
    lines = np.zeros((len(axes), 5))
    axes[:width, :d], lines[:width, 0] = whitening.T, 1
    # A whitening is mostly triangular, so each axis ends where its zeros begin. The last shows any NaN.
    used = (axes[:first, d - 1 :: -1] != 0).reshape(-1, QUAD, d).any(1)
    lines[:first:QUAD, 4], lines[first - QUAD, 4] = d - used.argmax(1), d
    if terms is not None:
        own = slice(first, first + n_axes)
        axes[own, :width], lines[first:, 3:] = terms.axes, (d, width)
        lines[own, 0], lines[own, 1], lines[own, 2] = terms.curvature, terms.slope, terms.owners + 1
    white, sums = np.empty((n, width * keep)), np.zeros((1 + count, n))
    buffers = aligned(QUAD, -(-d // RUN) * RUN, np.float64), aligned(d + len(axes) + RUN, TILE, np.float64)
    _sweep(rows, centre, axes, lines, *buffers, white, sums)
    if len(odd := np.flatnonzero(~(sums[0] < np.inf))):
        incomplete = odd[~complete_rows(rows)[odd]]
        sums[0, odd] = np.inf
        sums[0, incomplete] = white[incomplete] = np.nan
    return white, sums[0], sums[1:]


def whiten(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return swept(rows, centre, whitening, True)[:2]


def squared_lengths(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return swept(rows, centre, whitening, False)[1]
