"""Tell corrupted rows from honest rows that a robust fit drops too, and may then predict wildly wrong."""

from collections.abc import Iterator

import numpy as np

from streamrobust._kernels.network import TUKEY
from streamrobust._network.linear import fit_line
from streamrobust._network.loss import FINEST_SCALE, Loss, Rows
from streamrobust._network.network import Network
from streamrobust._network.objective import residuals
from streamrobust._network.table import ABSURD, Table

KURTOSIS_SLACK = 0.3  # about the Gaussian's 3; the residuals of real tables mostly have 4 or more
EXPLAINED = 0.8  # of the error of their own median: x tells something about rows that are fitted better
AS_THE_OTHERS = 3.0  # times the other rows' error: honest rows far out are noisier, but rarely by more
BEARABLE = 0.25  # of the other rows' error, for rows fitted like them: losses and local optima differ so
NEGLIGIBLE = 0.02  # the same for rows that are not fitted like them; 1% of wild rows costs more
CLOSER = 0.9  # of the trimmed rows' error under Tukey's loss; wrong targets keep over 0.95 under any loss
VALLEY_SIGMAS = 3.0  # by which a count must exceed an earlier one, as in a tail it rarely does by chance
APART = 1.0  # deviations between the mean x of some rows and of all; errors that scale y give up to 0.8
PLAUSIBLE = 100.0  # spreads of y: a larger error may be a fill code even if it depends on x
FAR_BEYOND = 4.0  # times the abnormality of the next row: a fill code, say, beside an honest group
TRAILING = 0.005  # of R² is a loss that matters; a robust fit on symmetric noise trails least squares by less
COMPARED_ROWS = 16_384  # enough to see whether a warning is due


def levels_to_try(strict: Network, table: Table) -> Iterator[float]:
    """Up to which abnormality to take rows back: all, or else those before the widest valley, if it pays."""
    yield ABSURD
    ordered = np.sort(table.abnormality)
    steps = ordered[1:] / ordered[:-1]
    if steps.max(initial=0) > FAR_BEYOND:
        level = float(ordered[steps.argmax()] * np.sqrt(FAR_BEYOND))
        missed = residuals(strict, table.flagged.where(table.abnormality <= level))
        if missed @ missed > TRAILING * len(table.sample.y):
            yield level


def flagged_rows_are_honest(
    strict: Network, lenient: Network, sample: Rows, flagged: Rows, size: int
) -> bool:
    """`strict` was fitted to the sample, and `lenient`, with `size` parameters, to the flagged rows too.

    The better the flagged rows are fitted, the more they may cost the other rows. Where the other rows follow
    a network exactly but for noise, honest flagged rows follow it too, and must cost little.
    """
    if not len(flagged.y):
        return False
    left = residuals(strict, sample)
    loss = Loss.of(TUKEY, sample, left)
    usual = max(loss.scale, FINEST_SCALE) * np.sqrt(2 / np.pi)  # the mean size of a residual
    cost = (abs(residuals(lenient, sample)) - abs(left)).sum() / usual  # in rows' worth of error
    explained = _explains(lenient, flagged)
    alike = explained or abs(residuals(lenient, flagged)).mean() <= AS_THE_OTHERS * usual
    if _is_noise(left, loss):
        return bool(alike and cost <= size + len(flagged.y))
    return bool(explained or cost <= size + (BEARABLE if alike else NEGLIGIBLE) * len(left))


def trimmed_rows_are_honest(strict: Network, lenient: Network, sample: Rows) -> bool:
    """Whether a fit that heeds the rows which Tukey's loss ignored comes clearly closer to them."""
    left = residuals(strict, sample)
    trimmed = Loss.of(TUKEY, sample, left).weights(left) == 0
    return bool(abs(residuals(lenient, sample)[trimmed]).sum() <= CLOSER * abs(left[trimmed]).sum())


def gross_error(network: Network, rows: Rows, whitening: np.ndarray) -> float:
    """The size of residual that parts a tail from gross errors.

    A tail thins out with each doubling of the size. It ends in the first doubling that is empty, or after
    which the counts rise again. Rows beyond that valley are still honest if x tells them apart.
    """
    left = residuals(network, rows)
    loss = Loss.of(TUKEY, rows, left)
    tail = np.flatnonzero(abs(left) > loss.cut)
    doublings = np.log2(abs(left[tail]) / loss.cut).astype(int)
    counts = np.append(np.bincount(doublings), 0)
    most_from_here = np.maximum.accumulate(counts[::-1])[::-1]
    thinnest = counts <= np.roll(counts, -1)
    rises_again = np.sqrt(2 * most_from_here) - np.sqrt(2 * counts) > VALLEY_SIGMAS
    ends = (counts == 0) | (thinnest & rises_again)
    if not _is_noise(left, loss):
        centre = rows.x.mean(0)
        rank = whitening.shape[1]
        for doubling in np.unique(doublings[abs(left[tail]) < PLAUSIBLE]):
            beyond = tail[(ends.argmax() <= doublings) & (doublings <= doubling)]
            if len(beyond):
                offset = np.linalg.norm((rows.x[beyond].mean(0) - centre) @ whitening)
                ends[: doubling + 1] &= offset <= APART + np.sqrt(rank / len(beyond))
    return float(loss.cut * 2 ** (ends.argmax() + 0.5))


def flagged_rows_need_a_line(
    network: Network, sample: Rows, flagged: Rows, whitening: np.ndarray, fit_bias: bool
) -> bool:
    """Whether a line through all rows explains the flagged ones, and so beats the network that left them."""
    if len(flagged.y) <= whitening.shape[1]:  # a line could pass through each of them
        return False
    step = 1 + len(sample.y) // COMPARED_ROWS
    rows = Rows(
        x=np.vstack([sample.x[::step], flagged.x[::step]]),
        y=np.append(sample.y[::step], flagged.y[::step]),
    )
    line = fit_line(rows, whitening, fit_bias, robust=False)
    line_error = np.mean(residuals(line, rows) ** 2)
    network_error = np.mean(residuals(network, rows) ** 2)
    return bool(network_error - line_error > TRAILING * rows.y.var()) and _explains(line, flagged)


def _explains(network: Network, rows: Rows) -> bool:
    return bool(abs(residuals(network, rows)).sum() < EXPLAINED * abs(rows.y - np.median(rows.y)).sum())


def _is_noise(left: np.ndarray, loss: Loss) -> bool:
    """Whether the rows within the cut are fitted exactly, or but for Gaussian noise."""
    squares = left[abs(left) < loss.cut] ** 2
    if loss.scale < FINEST_SCALE:
        return True
    return bool(abs(np.mean(squares**2) - 3 * squares.mean() ** 2) < KURTOSIS_SLACK * squares.mean() ** 2)
