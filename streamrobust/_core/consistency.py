"""Undo the shrinkage from cuts that reach into honest Gaussian rows.

The honest rows that the discriminants drop are simulated and added back, and the estimate is iterated to
its fixed point, which is the truncated Gaussian's maximum likelihood. The discriminants see a row only
through a few axes and its length, so only those are simulated.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg

from streamrobust._core.rule import Rule
from streamrobust._core.tails import gaussian_tail

DRAWS = 2**13, 2**17  # fewest and most; the most keep the noise below the sampling error up to about 10⁸ rows
DRAWS_PER_ROW = 8  # divided by the number of columns; the noise then adds about 1% to the squared error
MOST_VALUES = 2**21  # in the draws, which bounds their memory when the discriminants have many axes
FEWEST_LOST = 1.0  # a loss of fewer honest rows than this needs no correction
STEPS = 6  # each step leaves about a fifth of the remaining shrinkage


def honest_loss(rule: Rule) -> float:
    """A bound on the share of Gaussian rows that the discriminants drop."""
    cut = np.array(rule.level)
    return sum(float(gaussian_tail(part, rule.whitener.rank).beyond(cut)) for part in rule.discriminants)


def correct_truncation(
    rule: Rule,
    location: np.ndarray,
    covariance: np.ndarray,
    n_kept: float,
    assume_centered: bool,
    share: float = 1.0,
    n_earlier: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the Gaussian whose part within the cuts has the given ones.

    In an update, only a `share` of the kept rows is still to be made up for. `n_earlier` then seeds the
    draws, so that their noise averages out over the updates.
    """
    if honest_loss(rule) * n_kept < FEWEST_LOST * len(rule.discriminants) or not rule.discriminants:
        return location, covariance
    whitener = rule.whitener
    shift, spread = _missing_part(
        rule,
        mean=(location - whitener.centre) @ whitener.whitening,
        covariance=whitener.whitening.T @ covariance @ whitener.whitening,
        share=share,
        n_draws=int(np.clip(DRAWS_PER_ROW * share * n_kept / len(location), *DRAWS)),
        seed=n_earlier,
        centred=assume_centered,
    )
    _, added_covariance = whitener.unwhiten(shift, spread)
    return location + shift @ whitener.root, covariance + added_covariance


def _missing_part(
    rule: Rule, mean: np.ndarray, covariance: np.ndarray, share: float, n_draws: int, seed: int, centred: bool
) -> tuple[np.ndarray, np.ndarray]:
    """What the dropped honest rows would add to the kept rows' whitened mean and covariance."""
    rank = rule.whitener.rank
    stacked = np.vstack([part.axes for part in rule.discriminants])
    basis = scipy.linalg.orth(stacked.T).T if len(stacked) else stacked  # spans the discriminants' axes
    k = len(basis)
    discriminants = [replace(part, axes=part.axes @ basis.T) for part in rule.discriminants]
    rest = np.diag(np.arange(len(mean)) < rank) - basis.T @ basis  # projects onto all other directions
    n_rest = max(rank - k, 1)

    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((min(n_draws, MOST_VALUES // max(k, 1)), k))
    chi2 = rng.chisquare(n_rest, len(noise)) if rank > k else np.zeros(len(noise))
    weight = share / len(noise)  # of each draw
    kept_mean = basis @ mean
    kept_covariance = basis @ covariance @ basis.T
    kept_bulk = float((rest * covariance).sum()) / n_rest  # the mean variance along the other directions

    # The corrections to `kept_mean`, `kept_covariance` and `kept_bulk`.
    shift = np.zeros(k)
    spread = np.zeros((k, k))
    growth = 0.0
    for _ in range(STEPS):
        variances, axes = np.linalg.eigh(kept_covariance + spread)
        along = kept_mean + shift + noise @ ((axes * np.sqrt(np.maximum(variances, 0))) @ axes.T)
        across = (kept_bulk + growth) * chi2
        distances = np.einsum("ij,ij->i", along, along) + across
        lost = np.max([part.scores(along, distances) for part in discriminants], axis=0) > rule.level
        offsets = along[lost] - kept_mean
        shift = np.zeros(k) if centred else weight * offsets.sum(0)
        spread = weight * (offsets.T @ offsets - len(offsets) * kept_covariance) - np.outer(shift, shift)
        growth = weight * (across[lost].sum() / n_rest - len(offsets) * kept_bulk)
    return shift @ basis, basis.T @ spread @ basis + growth * rest
