"""Find groups of suspect rows from the two ends of the spectrum."""

from collections.abc import Iterator

import numpy as np

from streamrobust._stats.filter import multiplicative_weights_filter
from streamrobust._stats.lift import Lift, as_forms
from streamrobust._stats.probes import THINNEST, effective_count
from streamrobust._stats.scores import Spectrum
from streamrobust._stats.settle import Settler

SHARPENINGS = 12  # Newton steps on an axis; near a real one they converge in three
BUMP_MEAN = 0.5**0.5  # E exp(−u²/2) under the Gaussian
BUMP_DEVIATION = 0.122  # its standard deviation, less the part that standardizing u removes
SMALLEST_SIDE = 0.03  # smaller groups leave large eigenvalues, and are the filter's to find
NOISE_SIGMAS = 4.0  # added to 2√d, about the most that searching d dimensions of Gaussian rows finds


def filtered_groups(
    settler: Settler, lift: Lift, vectors: np.ndarray, ceiling: float
) -> Iterator[np.ndarray]:
    """The held rows that the filter drops: all of them, and those on each side of the top vector."""
    if not len(vectors):
        return
    kept = np.flatnonzero(settler.kept)
    projections = lift.project(settler.white, settler.distances, kept, as_forms(vectors, lift.d))
    dropped, above = np.zeros((2, len(settler.kept)), bool)
    dropped[kept] = multiplicative_weights_filter(projections, settler.weights[kept], ceiling, settler.budget)
    above[kept] = projections[:, 0] > np.average(projections[:, 0], weights=settler.weights[kept])
    sides = [dropped & above, dropped & ~above]
    yield dropped
    if all(side.any() for side in sides):
        yield from sides


def split_groups(settler: Settler, spectrum: Spectrum, edges: tuple[float, float]) -> Iterator[np.ndarray]:
    """Groups of held rows that lie apart along the main axes of the first and last Ritz vectors.

    Once it is whitened in, a group of a fifth of the rows or more leaves an eigenvalue that is barely large,
    or a small one, so the filter has few rows to drop. The group still shows along the vector's main axis.
    """
    d = settler.rule.frame.rank
    kept = np.flatnonzero(settler.kept)
    white, weights = settler.white[kept, :d], settler.weights[kept] / settler.weights[kept].sum()
    noise = BUMP_DEVIATION * (2 * np.sqrt(d) + NOISE_SIGMAS) / np.sqrt(effective_count(weights))
    for end in (0, -1)[: len(spectrum.values)]:
        form = as_forms(spectrum.vectors[[end]], d)[:d].astype(float)
        axis = np.linalg.eigh(form @ form.T)[1][:, -1]
        sharpened = _least_gaussian(white, weights, axis)
        lines = [sharpened] if abs(weights @ np.exp(-(sharpened**2) / 2) - BUMP_MEAN) > noise else []
        if not edges[0] <= spectrum.values[end] <= edges[1]:
            lines.append(white @ axis)
        for along in lines:
            for values in along, abs(along - np.median(along)):
                group = np.zeros(len(settler.kept), bool)
                group[kept] = _smaller_side(values, weights)
                yield group


def _least_gaussian(white: np.ndarray, weights: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Turn an axis to where E exp(−u²/2) is extreme, as FastICA does; return the standardized u along it."""
    for _ in range(SHARPENINGS):
        along = white @ axis
        along -= weights @ along
        along /= np.sqrt(weights @ along**2) or 1.0
        bump = np.exp(-(along**2) / 2)
        slope = along * bump
        linear = weights @ (slope * along)
        gradient = (weights * (slope - weights @ slope - linear * along)) @ white
        step = (weights @ bump - 2 * linear) * axis - gradient
        if not step.any():
            break
        axis, before = step / np.linalg.norm(step), axis
        if abs(axis @ before) > 1 - 1e-5:
            break
    return along


def _smaller_side(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The lighter part at Kittler and Illingworth's cut, where two Gaussians fit the two parts best."""
    order = np.argsort(values)
    centred = (values - weights @ values)[order]
    below = np.cumsum(weights[order] * centred ** np.arange(3)[:, None], axis=1)
    total, below = below[:, -1:], below[:, :-1]
    misfit = np.zeros(len(values) - 1)
    for share, first, second in below, total - below:
        share = np.maximum(share, 1e-12)
        variance = np.maximum(second / share - (first / share) ** 2, THINNEST * total[2] + 1e-12)
        misfit += np.where(share < SMALLEST_SIDE, np.inf, share * np.log(variance / share**2))
    best = int(misfit.argmin())
    above = values > values[order[best]]
    return above if below[0, best] > 0.5 else ~above
