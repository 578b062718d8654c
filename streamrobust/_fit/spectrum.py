"""Sketch the spectrum of the kept rows' fourth moments, and say what Gaussian rows would give."""

import numpy as np
from scipy.special import chdtri

from streamrobust._engine.passes import Passes
from streamrobust._fit.estimate import Estimate
from streamrobust._fit.operator import FourthMomentOperator
from streamrobust._stats.consistency import honest_loss
from streamrobust._stats.lift import Lift, lifted_dimension, radial_vector
from streamrobust._stats.prune import FALSE_ALARMS
from streamrobust._stats.scores import Spectrum, polynomial_basis, random_sketch

SHAPE_PRODUCTS = 3  # the first phase looks only for eigenvalues so far out that they show at once
GLANCE_PER_DIMENSION = 4  # rows: their noise edge is 2.25, and a group with an eigenvalue of 5 has about ten,
GLANCE_ROWS = 8192  # also with few columns
FILTER_RANK = 8  # large Ritz vectors that one round filters along
EDGE_SLACK = 1.01  # the noise edges are limits for many rows and columns; clean data strays this far out
VERDICT_SLACK = 1.25  # corruption too faint to separate leaves the spectrum this near the Gaussian's
VERDICT_NOISE = 4.0  # the standard error of a χ² score's variance, times √N


def n_products(d: int) -> int:
    """A random start has 1/D of its energy in an eigenvector, so the degree grows as log D."""
    return max(6, round(np.log(lifted_dimension(d) + 1)))


def full_spectrum(data: Passes, lift: Lift, rng: np.random.Generator) -> Spectrum:
    """The radial vector joins the sketch, as most corruption has a part along it."""
    sketch = np.vstack([radial_vector(lift.d), random_sketch(lifted_dimension(lift.d), rng)])
    return polynomial_basis(FourthMomentOperator(data, lift), sketch, n_products(lift.d))


def shape_spectrum(data: Passes, lift: Lift, edge: float, rng: np.random.Generator) -> Spectrum:
    """The spectrum with the radial vector projected out, as honest heavy tails are large along it.

    A glance at part of a large sample is enough if that shows nothing near `edge`.
    """
    size = max(GLANCE_PER_DIMENSION * lifted_dimension(lift.d), GLANCE_ROWS)
    if data.is_sample and 2 * size <= data.source.n_rows:
        rows = data.source.array[np.sort(rng.choice(data.source.n_rows, size, replace=False))]
        glance = _shape_spectrum(data.over_sample(rows), lift, rng)
        if np.all(glance.values <= edge / 2):
            return glance
    return _shape_spectrum(data, lift, rng)


def _shape_spectrum(data: Passes, lift: Lift, rng: np.random.Generator) -> Spectrum:
    operator, radial = FourthMomentOperator(data, lift), radial_vector(lift.d)

    def across(vectors: np.ndarray) -> np.ndarray:
        return vectors - np.outer(vectors @ radial, radial)

    sketch = across(random_sketch(lifted_dimension(lift.d), rng))
    return polynomial_basis(lambda vectors: across(operator(vectors)), sketch, SHAPE_PRODUCTS)


def above(spectrum: Spectrum, edge: float) -> Spectrum:
    count = min(int((spectrum.values > edge).sum()), FILTER_RANK)
    return Spectrum(spectrum.values[:count], spectrum.vectors[:count])


def noise_edges(estimate: Estimate) -> tuple[float, float]:
    """The ends of the Marchenko–Pastur bulk, in which M's eigenvalues lie if the kept rows are Gaussian."""
    n = max(estimate.n_kept, 1)
    ratio = np.sqrt(lifted_dimension(estimate.rule.frame.rank) / n)
    # Cutting off a share p of a χ² score takes about 2p·log²p of its variance.
    loss = min(max(honest_loss(estimate.rule), 1 / n), 0.1)
    low = max(1 - ratio, 0) ** 2 * (1 - 2 * loss * np.log(loss) ** 2) / EDGE_SLACK
    return float(low), float(EDGE_SLACK * (1 + ratio) ** 2)


def looks_gaussian(spectrum: Spectrum, estimate: Estimate) -> bool:
    """Whether both ends of the spectrum are the Gaussian's. Honest groups show at the lower end."""
    d, n = estimate.rule.frame.rank, max(estimate.n_kept, 1)
    low, high = noise_edges(estimate)
    longest = chdtri(max(d, 1), FALSE_ALARMS / n) ** 2 / 2 / n  # what the largest row's lift alone adds
    stray = VERDICT_NOISE / np.sqrt(n)
    floor, ceiling = low / VERDICT_SLACK - stray, VERDICT_SLACK * high + longest + stray
    return bool(np.all((floor <= spectrum.values) & (spectrum.values <= ceiling)))
