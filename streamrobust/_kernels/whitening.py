"""Whitened rows, their squared lengths, and sums of squares along further axes, all from one sweep.

This is float64: it meets raw rows of any conditioning, and decides which rows are kept. The rows of a tile
lie along the registers, so each row's result is the same wherever it stands.
"""

from typing import NamedTuple

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.jit import kernel
from streamrobust._kernels.lanes import (
    CACHE_LINE,
    QUAD,
    RUN,
    aligned,
    load,
    multiply_add,
    multiply_add_each,
    prefetch,
    round_up,
    spread_down,
    store,
    store_down,
    zeros,
)
from streamrobust._kernels.rows import complete_rows

TILE = 48  # rows at once: whole pairs of runs that stay in the L1 cache, but no power of two
MOST_FETCHED = 256  # columns; a wider tile would crowd the last one out of the cache
# The entries of an axis's line: its term, and the lines of the tile that it is multiplied with
CURVATURE, SLOPE, OWNER, TOP, HEIGHT = range(5)


class Terms(NamedTuple):
    """Each adds curvature·u² + slope·u to one of the sums, where u = axis @ y."""

    axes: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray
    owners: np.ndarray  # the numbers of their sums
    n_sums: int


@kernel
def _fill_axes(whitening: np.ndarray, axes: np.ndarray, first_term: int, lines: np.ndarray) -> None:
    """A whitening is mostly triangular, so a quad of axes ends where its zeros begin."""
    width = whitening.shape[1]
    for top in range(0, len(whitening), TILE):  # a band of lines stays in the cache
        for k in range(width):
            for j in range(top, top + TILE if top + TILE < len(whitening) else len(whitening)):
                if whitening[j, k] != 0:
                    axes[k, j] = whitening[j, k]
                    if lines[k - k % QUAD, HEIGHT] <= j:
                        lines[k - k % QUAD, HEIGHT] = j + 1
    lines[first_term - QUAD, HEIGHT] = len(whitening)  # so that the last quad shows any NaN


@kernel
def _copy_back(work: np.ndarray, top: int, white: np.ndarray, start: int, size: int) -> None:
    """Turn the lines of `work` from `top` on into `size` rows of `white`, by quads as far as those fit."""
    width = white.shape[1]
    in_quads = width // QUAD * QUAD if size == TILE else 0
    for j in range(0, in_quads, QUAD):
        for first in range(0, TILE, RUN):
            store_down(load(work, top + j, first), white, start + first, j)
    for j in range(in_quads, width):
        for i in range(size):
            white[np.uint64(start + i), np.uint64(j)] = work[np.uint64(top + j), i]


@kernel
def _sweep(
    cells: np.ndarray,
    stride: int,
    centre: np.ndarray,
    whitening: np.ndarray,
    axes: np.ndarray,
    first_term: int,
    lines: np.ndarray,
    four: np.ndarray,
    work: np.ndarray,
    white: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Multiply each tile of rows by the `axes`, and add up the squares and the terms along them.

    A row begins at every `stride` of the `cells`. `work` holds the centred tile, below it a line for each
    axis, and last a quad for the squares. Rows enter it through `four`.
    """
    n = sums.shape[1]
    d = len(centre)
    _fill_axes(whitening, axes, first_term, lines)
    # The next tile is fetched meanwhile, so many cache lines in each step of the products.
    n_ahead = stride * RUN // len(axes) if d <= MOST_FETCHED else 0
    for tile in range((n + TILE - 1) // TILE):
        start = tile * TILE
        size = TILE if start + TILE < n else n - start
        for first in range(0, size, QUAD):
            for i in range(QUAD if first + QUAD < size else size - first):
                begin = np.uint64((start + first + i) * stride)
                for j in range(d):  # an unsigned index needs no test for a negative
                    four[i, j] = cells[begin + np.uint64(j)] - centre[j]
            for j in range(0, d, RUN):
                store_down(load(four, 0, j), work, j, first)
        ahead = (start + TILE) * stride
        for k in range(0, len(axes), QUAD):
            top = np.int64(lines[k, TOP])
            height = np.int64(lines[k, HEIGHT])
            for first in range(0, TILE, 2 * RUN):
                for _ in range(n_ahead):
                    prefetch(cells, ahead)
                    ahead += CACHE_LINE // 8
                a = zeros(work)
                b = zeros(work)
                for j in range(height):
                    entries = spread_down(axes, k, j)
                    a = multiply_add(a, entries, work, top + j, first)
                    b = multiply_add(b, entries, work, top + j, first + RUN)
                store(a, work, d + k, first)
                store(b, work, d + k, first + RUN)
        for first in range(0, TILE, RUN):
            a = zeros(work)
            for k in range(d, d + first_term, QUAD):
                a = multiply_add_each(a, load(work, k, first), work, k, first)
            store(a, work, len(work) - QUAD, first)
        for i in range(size):
            sums[0, np.uint64(start + i)] = work[-4, i] + work[-3, i] + work[-2, i] + work[-1, i]
        for k in range(first_term, len(axes)):
            curvature = lines[k, CURVATURE]
            slope = lines[k, SLOPE]
            owner = np.uint64(lines[k, OWNER])
            line = np.uint64(d + k)
            for i in range(size):
                sums[owner, np.uint64(start + i)] += (curvature * work[line, i] + slope) * work[line, i]
        _copy_back(work, d, white, start, size)


def _axes_and_lines(whitening: np.ndarray, terms: Terms | None) -> tuple[np.ndarray, int, np.ndarray]:
    """Room for the whitening's axes, and then the terms', in whole quads; where those begin; their lines."""
    d, width = whitening.shape
    first_term = round_up(max(width, 1), QUAD)
    n_terms = 0 if terms is None else len(terms.axes)
    axes = np.zeros((first_term + round_up(n_terms, QUAD), max(d, width)))
    lines = np.zeros((len(axes), HEIGHT + 1))
    if terms is not None:
        own = slice(first_term, first_term + n_terms)
        axes[own, :width] = terms.axes
        lines[own, CURVATURE] = terms.curvature
        lines[own, SLOPE] = terms.slope
        lines[own, OWNER] = terms.owners + 1  # the first sum is ‖y‖²
        lines[first_term:, TOP] = d
        lines[first_term:, HEIGHT] = width
    return axes, first_term, lines


def _swept(
    rows: np.ndarray, span: int, centre: np.ndarray, whitening: np.ndarray, keep: bool, terms: Terms | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each `span` consecutive rows are taken side by side, as one."""
    n = max(len(rows) - span + 1, 0)
    d, width = whitening.shape
    if span * rows.shape[1] != d or len(centre) != d:  # the kernel checks no bounds
        raise ValueError("The rows and the whitening differ in width.")
    axes, first_term, lines = _axes_and_lines(whitening, terms)
    n_sums = 0 if terms is None else terms.n_sums
    white = np.empty((n, width if keep else 0))
    sums = np.zeros((1 + n_sums, n))
    four = np.zeros((QUAD, round_up(d, RUN)))
    work = aligned(d + len(axes) + max(RUN, QUAD), TILE, np.float64)
    whitening = as_floats(whitening.astype(float, copy=False))
    _sweep(
        rows.reshape(-1), rows.shape[1], centre, whitening, axes, first_term, lines, four, work, white, sums
    )
    return white, sums


def swept(
    rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray, keep: bool, terms: Terms | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """y = (rows − centre) @ whitening, which has no columns unless it is to be kept; ‖y‖²; and the sums.

    An incomplete row is NaN in the first two. A complete row that overflows has an infinite distance.
    """
    white, sums = _swept(rows, 1, centre, whitening, keep, terms)
    if not sums[0].max(initial=0) < np.inf:
        odd = np.flatnonzero(~(sums[0] < np.inf))
        incomplete = odd[~complete_rows(rows)[odd]]
        sums[0, odd] = np.inf
        sums[0, incomplete] = np.nan
        white[incomplete] = np.nan
    return white, sums[0], sums[1:]


def whiten(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return swept(rows, centre, whitening, keep=True)[:2]


def squared_lengths(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return swept(rows, centre, whitening, keep=False)[1]


def squared_lengths_of_pairs(rows: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Of each row side by side with the next. It is not finite for a pair that has gaps, or overflows."""
    _, sums = _swept(rows, 2, centre, whitening, keep=False, terms=None)
    return sums[0]
