"""How much of a score's tail the bulk of the rows accounts for.

To drop the top share p of the rows divides their mean squared score by some *gain*. The *envelope* is the
largest gain that an honest tail gives at each p, and its one parameter is the skew of the bulk. A tail whose
gain passes the envelope is cut where it does so most. One that only just passes is cut a little, or else
chance would decide over a tenth of a real table's rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streamrobust._core.sample import QUARTILE
from streamrobust._core.ties import sorted_columns

NEAREST = 4.5  # spreads beyond the median; nearer cuts take a tenth of the rows of honest skewed tables
SLACK = 1.2  # an honest sample's gain passes its law's by about this factor
RAMP = 3.0  # times what a tail has too much is the most that a cut takes; at 2, faint faults stay in
RARE_CLASS = 0.01  # of the rows may also form an honest class as far out as the search's margin
PRICE = 25.0  # under a symmetric bulk, each hundredth of the rows accounts for a gain of e^0.25,
MOST_GAIN = 2.8  # and any number of them for this; Student's t₃ has about as much
SKEW_GAIN = 0.9  # the log of that grows by this times the squared skew, as it does for log-normal rows
MOST_SKEW = 1.4  # that of flight delays; a fifth of the rows could feign more
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])  # of the quantiles that tell the skew


class TailCut(NamedTuple):
    square: float  # rows with a larger squared score go
    is_partial: bool  # whether it only trims the tail to what the bulk accounts for


def tail_cut(scores: np.ndarray, n_bulk: int, room: int, margin: float, least_skew: float) -> TailCut | None:
    """Where to cut the tail, or None if the bulk accounts for all of it.

    `scores` has a column for each direction, the main one first, and a row's squares are summed. The lowest
    `n_bulk` rows are the bulk. At most `room` rows go, and none that lies within `margin` spreads.
    The bulk counts as having at least `least_skew`.
    """
    squares = np.sort(np.einsum("ij,ij->i", scores, scores))
    n = len(squares)
    median, quartile = np.sqrt(squares[[2 * n_bulk // 3, n_bulk]])
    nearest = median + max(NEAREST, margin) * (quartile - median) / QUARTILE
    most = min(room, int(np.count_nonzero(squares > nearest**2)))
    if most < 1 or not median > 0:
        return None
    n_left = n - np.arange(1, most + 1)
    sums = np.cumsum(squares)
    log_gains = np.log(sums[-1] / n) - np.log(sums[n_left - 1] / n_left)
    excess = log_gains - log_envelope(1 - n_left / n, max(bulk_skew(scores[:, 0]), least_skew))
    too_much = excess.max() - np.log(SLACK + RARE_CLASS * margin**2)
    if too_much <= 0:
        return None
    whole = int(np.argmax(excess >= excess.max() - np.log(SLACK)))  # the fewest rows that do about as well
    partial = int(np.searchsorted(log_gains, RAMP * too_much))
    first = n_left[min(whole, partial)]
    return TailCut(float(np.sqrt(squares[first - 1] * squares[first])), partial < whole)


def log_envelope(shares: np.ndarray, skew: float) -> np.ndarray:
    """The log of the largest honest gain from dropping each of these shares of the rows."""
    return np.minimum(PRICE * np.exp(skew) * shares, np.log(MOST_GAIN) + SKEW_GAIN * skew**2)


def table_skew(rows: np.ndarray) -> float:
    """The root mean square of the columns' skews. In a skewed table, any direction may have a long tail."""
    return float(np.sqrt(np.mean(_sorted_skews(sorted_columns(rows)) ** 2)))


def bulk_skew(values: np.ndarray) -> float:
    """0 for symmetric values, and about σ for log-normal ones.

    It sets each quartile against the far end of the other side, so a long tail adds nothing by its length.
    """
    return float(_sorted_skews(np.sort(values)))


def upper_skew(values: np.ndarray) -> float:
    """As `bulk_skew`, but 0 if the long side is the lower one."""
    lowest, _, median, upper, _ = _quantiles(np.sort(values))
    return float(_skew(upper - median, median - lowest))


def _sorted_skews(values: np.ndarray) -> np.ndarray:
    """The `bulk_skew` along the last axis, which is sorted."""
    lowest, lower, median, upper, highest = _quantiles(values)
    return np.maximum(_skew(upper - median, median - lowest), _skew(median - lower, highest - median))


def _quantiles(values: np.ndarray) -> np.ndarray:
    return values.T[(LEVELS * values.shape[-1]).astype(int)]


@np.errstate(divide="ignore", invalid="ignore")
def _skew(to_quartile: np.ndarray, to_other_end: np.ndarray) -> np.ndarray:
    gaussian = ndtri(LEVELS[3]) / ndtri(LEVELS[4])
    return np.log(np.minimum(np.fmax(to_quartile / to_other_end / gaussian, 1), np.exp(MOST_SKEW)))
