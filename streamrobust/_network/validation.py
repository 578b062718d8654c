"""How fits would do on new rows, estimated by leaving out each row of the sample in turn."""

import numpy as np

from streamrobust._network.linear import is_line
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.network import Network
from streamrobust._network.objective import residuals

SEARCHED = 1.5  # neurons that choose their kinks fit noise as this many times their parameters would
SELF_FITTED = 0.9  # beyond this leverage, a first-order estimate is mostly the error of the descent
LUCKY = 0.01  # the share of rows whose gains may be cut to the next one's
SIGNIFICANT = 2.0  # standard errors of a mean gain


def held_out_losses(network: Network, leverages: np.ndarray, rows: Rows, loss: Loss) -> np.ndarray:
    """Each row's loss, to first order, had it been left out of the fit.

    A robust loss would forgive a prediction that then runs wild, so its move is charged by its square. A
    row that fits itself is taken to be missed by one spread of y more than a constant misses it.
    """
    left = residuals(network, rows)
    odds = leverages / (1 - np.minimum(leverages, SELF_FITTED))
    if not is_line(network):
        odds *= SEARCHED
    moves = np.where(leverages < SELF_FITTED, odds * abs(left), abs(rows.y) + 1)
    return np.maximum(loss.each(abs(left) + moves), moves**2 / 2)


def even_leverages(network: Network, rows: Rows, kind: int, size: int) -> np.ndarray:
    """The leverages of a fit with `size` parameters, were no row's x more unusual than another's."""
    left = residuals(network, rows)
    loss = Loss.of(kind, rows, left)
    weights = loss.weights(left)
    return size * weights / (weights.sum() or 1.0) / loss.bending(left)


def is_a_gain(gains: np.ndarray) -> bool:
    """Whether the mean is above zero beyond chance. A few huge gains must not hide it by their variance."""
    capped = np.minimum(gains, np.quantile(gains, 1 - LUCKY))
    return any(some.mean() * np.sqrt(len(some)) > SIGNIFICANT * some.std() for some in (gains, capped))
