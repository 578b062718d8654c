"""The first phase (Algorithm 2), which bounds the error whatever a minority of the rows hold.

The phase starts from the frame of the bulk. While the rows have much more variance than the bulk in some
direction, they are scored by the quantum entropy of their covariance. If the bulk accounts for the tail of
those scores, the frame is widened along the top directions. If not, a fence cuts the tail off. A tail
that is only a little too heavy is trimmed, and then accepted.
"""

import numpy as np
from scipy.special import chdtri

from streamrobust._core.fence import Fence
from streamrobust._core.principal import eigenpairs, leading_axes
from streamrobust._core.sample import OVERRUN, WeightedSample, median_of
from streamrobust._search.envelope import table_skew, tail_cut
from streamrobust._search.prune import Frame

CEILING = 1.5  # times the bulk's variance is harmless, and needs no test
ALPHA = 4.0  # Dong, Hopkins and Li's; log d is added, so that the many small eigenvalues weigh nothing
FAINT = 0.05  # a direction with less of the top one's weight is left out of the scores,
STRONG = 0.3  # and one with more was tested along with it
MOST_AXES = 64  # bad rows that spread over more directions than this are long, and the radius bounds them
MOST_STEPS = 60  # real tables of 200 columns take 30


def first_phase(
    sample: WeightedSample, among: np.ndarray, frame: Frame, bulk: float, margin: float
) -> tuple[Fence, ...]:
    """The fences around the rows of a mask, of which the share `bulk` is honest and gave the frame.

    No fence lies within `margin` spreads of the centre.
    """
    axes, rows = _inflated_axes(frame, sample.typical(among))
    if not axes.size:
        return ()
    n_rows = len(rows)
    n_columns = len(axes)
    skew = table_skew(sample.rows[sample.typical(among)])
    fences: list[Fence] = []
    for _ in range(MOST_STEPS):
        variances, directions = eigenpairs(rows.T @ rows / len(rows))
        if variances[0] <= CEILING:
            break
        weights = np.exp((ALPHA + np.log(n_columns)) * (variances / variances[0] - 1))
        root = directions[weights > FAINT].T * np.sqrt(weights[weights > FAINT])  # of the density matrix
        scores = rows @ root
        n_bulk = min(3 * len(rows) // 4, int(bulk * n_rows))
        room = len(rows) - int(np.ceil((bulk - OVERRUN) * n_rows))
        cut = tail_cut(scores, n_bulk, room, margin, skew)
        if cut is not None:
            matrix = frame.whitener.whitening @ (axes @ root) / np.sqrt(cut.square)
            fences.append(Fence(frame.whitener.centre, matrix))
            rows = rows[np.einsum("ij,ij->i", scores, scores) <= cut.square]
        if cut is None or cut.is_partial:
            strong = weights > STRONG
            accepted = np.ones(len(directions))
            accepted[strong] = np.maximum(np.square(rows @ directions[strong].T).mean(0), 1)
            widening = directions.T / np.sqrt(accepted)
            axes = axes @ widening
            rows = rows @ widening
    return tuple(fences)


def _inflated_axes(frame: Frame, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes along which some rows have more variance than the bulk, and those rows' coordinates on them.

    Dropping rows raises no other variance much. Each row is placed as if it had been left out of the frame,
    or among many columns all rows outside the bulk would seem far out.
    """
    white = frame.white.take(chosen, 0)
    lengths2 = np.einsum("ij,ij->i", white, white)
    stretches = np.divide(frame.distances[chosen], lengths2, out=np.ones(len(white)), where=lengths2 > 0)
    white *= np.sqrt(stretches)[:, None]
    rng = np.random.default_rng(0)
    rank = frame.whitener.rank
    if len(frame.dither):
        white += rng.standard_normal((len(white), len(frame.dither))) @ frame.dither
    usual = median_of(np.einsum("ij,ij->i", white, white)) / chdtri(max(rank, 1), 0.5)
    white[:, rank:] += rng.standard_normal(white[:, rank:].shape)  # or rounding would be the bulk's spread
    unit = np.sqrt(usual) or 1.0  # a ridge or a trimmed bulk leaves the frame with a wrong scale
    harmless = CEILING * unit**2 * len(white)
    axes = leading_axes(white, lambda sums: min(int((sums > harmless).sum()), MOST_AXES)).T / unit
    return axes, white @ axes
