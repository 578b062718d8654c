"""Whether a column is far emptier in a batch than it usually is.

Shares of empty cells are compared as angles, 2·arcsin √p, whose spread among n independent rows is 1/√n.
"""

import math

import numpy as np

GAP_SPREAD = 0.2  # of an angle, beside chance: a fifth of the cells being empty is odd if none usually are
USUAL_BATCHES = 0.75  # an emptiness that the other quarter of the batches reach is usual
FEWEST_OUTAGES = 3  # a column is often empty if it has had so many separate outages,
OUTAGE_RATE = 0.02  # and at least so many for each batch


def angles_of(shares: np.ndarray) -> np.ndarray:
    return 2 * np.arcsin(np.sqrt(shares, dtype=float))


def gap_scores(shares: np.ndarray, n_rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For one column, how many deviations emptier each batch is than the `known` ones, which are in order."""
    spreads = np.sqrt(GAP_SPREAD**2 + 1 / np.maximum(n_rows, 1))
    return (angles_of(shares) - _usual_angle(angles_of(known))) / spreads


def _usual_angle(angles: np.ndarray) -> float:
    """The emptiness that many batches reach, or many outages. An *outage* is a run of emptier batches."""
    usual = float(np.quantile(angles, USUAL_BATCHES))
    in_outage = angles > usual + GAP_SPREAD
    starts = np.flatnonzero(np.diff(in_outage, prepend=False) & in_outage)
    often = max(FEWEST_OUTAGES, math.ceil(OUTAGE_RATE * len(angles)))
    if len(starts) < often:
        return usual
    peaks = np.maximum.reduceat(angles, starts)
    return float(np.sort(peaks)[-often])
