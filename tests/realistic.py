"""Generated tables with the traits of real ones: skewed, tied, and made of classes."""

import numpy as np
from scipy.signal import lfilter


def ledger(rng, n):
    """Amounts, counts, a rating, a mostly-zero fee and two 0/1 columns, all moved by one factor."""
    factor = rng.standard_normal((n, 1))
    amounts = np.exp(0.5 * factor + 0.5 * rng.standard_normal((n, 3))).round(2)
    counts = rng.poisson(np.exp(0.4 * factor) * [0.5, 4])
    rating = np.clip(np.round(3 + factor + rng.standard_normal((n, 1))), 1, 5)
    fee = (rng.random((n, 1)) < 0.15) * rng.exponential(size=(n, 1))
    return np.hstack([amounts, counts, rating, fee, rng.random((n, 2)) < [0.05, 0.4]])


def classes(rng, n, d=16, count=10):
    """Honest classes of unequal shapes, about eight of their own deviations apart."""
    labels = rng.integers(count, size=n)
    centres, scales = 6 / np.sqrt(d) * rng.standard_normal((count, d)), rng.uniform(0.4, 1.4, (count, d))
    return centres[labels] + scales[labels] * rng.standard_t(10, (n, d))


def readings(rng, n, d=10):
    """Sensors that drift slowly, in the order of time."""
    return lfilter([1], [1, -0.99], rng.standard_normal((n + 1000, d)), axis=0)[1000:]


def survey(rng, n, d=16):
    trait = rng.standard_normal((n, 1)) * np.resize([1, -1], d)
    return np.clip(np.round(3 + trait + 0.6 * rng.standard_normal((n, d))), 1, 5)


def jittered(rng, n):
    """One column is rounded to a few levels, and half of its values then move a little."""
    X = rng.standard_normal((n, 4))
    X[:, 3] = np.round(32 + 0.4 * X[:, 3]) + 0.002 * rng.standard_normal(n) * (rng.random(n) < 0.5)
    return X


def scene(rng, n, n_targets, d=40):
    """Spectra of a few kinds of ground, of which one is rare. The first rows also hold a foreign material."""
    kinds = np.cumsum(rng.standard_normal((6, d)), axis=1)
    labels = rng.choice(5, n, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    X = kinds[labels] * rng.lognormal(0, 0.15, (n, 1)) + 0.5 * rng.standard_normal((n, d))
    X[:n_targets] += np.linspace(0.4, 0.8, n_targets)[:, None] * kinds[5]
    return X


def with_batch(X, rng, deviations=12, share=0.06):
    """Move some rows along a random direction, by so many of the table's own deviations."""
    direction, bad = rng.standard_normal(X.shape[1]), rng.random(len(X)) < share
    step = np.linalg.cholesky(np.cov(X.T)) @ direction / np.linalg.norm(direction)
    return X + deviations * np.outer(bad, step), bad
