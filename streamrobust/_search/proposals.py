"""Guesses at groups, for the valley test. The quantum-entropy filter and the spectrum come first."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._core.principal import symmetric_eigen
from streamrobust._core.ties import HANDFUL
from streamrobust._kernels.cuts import minimum_error_cuts
from streamrobust._kernels.directions import first_directions
from streamrobust._search.candidates import Candidate
from streamrobust._search.prune import FEW_STEPS, STEPS, Whitened
from streamrobust._search.shapes import TIGHT, Column, Guess, ball, half_space, scatter

SEEDS = 32  # suspects that are tried as directions; each costs a product with the rows
TURNING_ROWS = 4096  # are enough to turn a direction to a group of a few in a thousand
SAME_COSINE = 0.98  # two directions with a larger cosine lead to one group
FLAT = 100.0  # beyond this u², exp(−u²/2) counts for nothing, and would underflow into slow arithmetic
TINY = np.finfo(np.float32).tiny


def proposals(rows: Whitened, suspects: np.ndarray, axes: np.ndarray, blind: bool) -> Iterator[Guess]:
    """`suspects` masks the rows that the filter dropped, and `axes` are those of the extreme Ritz vectors.

    With `blind`, single rows are tried as directions too. That is cheap on the pilot, and is needed where the
    rows are too few for the spectrum, or many classes make more large eigenvalues than a round follows.
    """
    yield rows.ungrouped & (rows.distances > rows.usual_distance2 / TIGHT), scatter
    if suspects.any():
        side = rows.short @ axes[0].astype(np.float32) > 0
        yield suspects & side, half_space
        yield suspects & ~side, half_space
    for group in _directed_groups(rows, suspects, axes, blind):
        yield group, half_space
        if np.count_nonzero(group) >= HANDFUL:
            yield group, ball
    yield rows.ungrouped & (rows.distances <= TIGHT**2 * rows.usual_distance2), ball
    yield from far_cells(rows)


def _directed_groups(rows: Whitened, suspects: np.ndarray, axes: np.ndarray, blind: bool) -> np.ndarray:
    """The masks of the rows that lie out along some promising directions."""
    ungrouped = np.flatnonzero(rows.ungrouped)
    short = rows.short.take(ungrouped, 0)
    weights = rows.sample.weights[ungrouped].astype(np.float32)
    axes = np.vstack([axes, _fobi(short, weights)])
    seeds = [_modes(rows.short[suspects])] if suspects.any() else []
    seeds += [axes, -axes]
    if blind:
        seeds.append(short[: SEEDS // 2])  # the sample is in random order

    # Most turns are made on a few of the rows, and only the last two on all.
    few = slice(None, None, math.ceil(len(short) / TURNING_ROWS))
    rough, _ = _turn(rows, short[few].copy(), weights[few].copy(), np.vstack(seeds), STEPS - 2)
    sharp = _fast_ica(short, weights * rows.kept[ungrouped], axes)
    _, masks = _turn(rows, short, weights, np.vstack([sharp, -sharp, rough]), n_turns=2)
    groups = np.zeros((len(masks), len(rows.ungrouped)), bool)
    for group, mask in zip(groups, masks, strict=True):
        group[ungrouped[mask]] = True
    return groups


def mirror_images(rows: Whitened, groups: Sequence[Candidate]) -> Iterator[Guess]:
    """The rows opposite each group. To drop one half of a two-sided group would move the mean."""
    for group in groups:
        if group.shape is half_space and not group.dropped:
            scores = group.discriminant.scores(rows.white, rows.distances)
            yield rows.ungrouped & (2 * group.discriminant.constant - scores > 1), half_space


def far_cells(rows: Whitened) -> Iterator[Guess]:
    """The rows with a value far out on one side of a column, wherever there are some."""
    for number, sign, far in rows.sample.far_cells:
        yield far & rows.ungrouped, Column(number, sign)


def _modes(rows: np.ndarray) -> np.ndarray:
    """The directions around which these rows gather, by the tensor power method from some of them."""
    rows = _unit(rows[:TURNING_ROWS])
    directions = rows[:SEEDS]
    for _ in range(FEW_STEPS):
        cosines = np.maximum(directions @ rows.T, 0)
        directions = _unit((cosines * cosines * cosines) @ rows)
    return _first_versions(directions)[0]


def _fobi(short: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The end eigenvectors of E ‖y‖²yyᵀ. That is M's product with ‖y‖², which the sketch leaves out."""
    scaled = short * np.sqrt(weights * _lengths2(short))[:, None]
    return symmetric_eigen(scaled.T @ scaled)[1].T[[0, -1]]


def _fast_ica(short: np.ndarray, weights: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Turn each axis to where E exp(−u²/2) is extreme. A faint group leaves its Ritz vector mostly noise."""
    weights = weights / weights.sum()
    axes = _unit(axes).astype(np.float32)
    for _ in range(STEPS):
        along = axes @ short.T
        bumps = weights * np.exp(np.minimum(along * along, FLAT) / -2)
        pulls = bumps * along
        axes = _unit(pulls @ short - (bumps.sum(1) - np.vecdot(pulls, along))[:, None] * axes)
    return axes


def _turn(
    rows: Whitened, short: np.ndarray, weights: np.ndarray, directions: np.ndarray, n_turns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut along each direction, and turn it to the mean of the rows cut off. Also returns their masks."""
    directions = _unit(directions).astype(np.float32)
    lengths2 = _lengths2(short)
    members = np.zeros((len(directions), len(short)), np.float32)
    lengths = np.ones(len(directions), np.float32)
    for _ in range(n_turns):
        floors = _lengths2(directions @ rows.dither.T)
        minimum_error_cuts(directions @ short.T, weights, lengths2, lengths, floors, members)
        directions, lengths, chosen = _first_versions(members @ short)
        if len(chosen) < len(members):
            members = members[chosen]
    return directions, members > 0


def _first_versions(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The directions, lengths and numbers of the vectors that point like no earlier one. Overwrites them."""
    lengths = np.empty(len(vectors), np.float32)
    firsts = np.empty(len(vectors), bool)
    first_directions(vectors, SAME_COSINE, lengths, firsts)
    chosen = firsts.nonzero()[0]
    return vectors.take(chosen, 0), lengths[chosen], chosen


def _lengths2(vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(vectors, vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(_lengths2(vectors)), TINY)[:, None]
