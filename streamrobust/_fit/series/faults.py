"""Which of the rows that were given as healthy are not."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter1d

from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import run
from streamrobust._fit.driver import update
from streamrobust._fit.first_part import NoPast
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.state import State
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.calibration import Calibration
from streamrobust._monitor.episodes import APART
from streamrobust._search.prune import GAP

SPANS = 8, 32, 128  # rows; their means show a lasting shift that is too slight for a single row to show
MEANS_PER_COLUMN = 10  # among fewer, the means of a healthy drift fall into groups
RETURNS = 7  # as a daily state does in a week's rows; a fault that is as frequent is part of the process
RAISED = 2.0  # spreads above the usual level, which few healthy stretches reach on average


@dataclass(frozen=True)
class Outliers:
    rows: np.ndarray  # their mask
    recurring: np.ndarray  # the mask of the rows that stand apart too, but are a state of the process
    steps: np.ndarray  # of the tied columns


def outliers_of(rows: np.ndarray, data: Passes, options: Options, rng: np.random.Generator) -> Outliers:
    """By the robust fit of the rows, and then of their means over longer and longer spans."""
    n_rows, d = rows.shape
    is_sparse = np.isfinite(rows).mean(0) <= 0.5  # two such columns may never be seen together
    if is_sparse.any():
        rows = np.where(is_sparse, held(rows), rows)
    state = _robust_fit(rows, data, options, rng)
    dropped, recurring = _apart(state, rows, 1, n_rows)

    # The means of a mostly constant column hide its ties, and would make a fault of every burst.
    is_varying = (rows == np.nanmedian(rows, axis=0)).mean(0) < 0.5
    for span in SPANS if is_varying.any() else ():
        room = options.max_contamination - dropped.mean()
        means = _means(rows, ~dropped & ~recurring, span)[:, is_varying]
        if room <= 0 or np.isfinite(means).all(1).sum() < MEANS_PER_COLUMN * (d + 1):
            break
        means_state = _robust_fit(means, data, replace(options, max_contamination=room), rng)
        more_dropped, more_recurring = _apart(means_state, means, span, n_rows)
        recurring |= more_recurring & ~dropped
        dropped |= binary_dilation(more_dropped, iterations=span) & ~recurring
    return Outliers(dropped, recurring, state.reference.steps)


def held(rows: np.ndarray) -> np.ndarray:
    """The rows with each column's last value in its gaps, or its first value before that."""
    present = np.isfinite(rows)
    numbers = np.where(present, np.arange(len(rows))[:, None], present.argmax(0))
    return np.take_along_axis(rows, np.maximum.accumulate(numbers, out=numbers), 0)


def raised_stretches(levels: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The mask of the lasting shifts among rows that the calibration has not seen."""
    heights = np.minimum((levels - calibration.usual) / calibration.spread, 2 * RAISED)  # a spike is none
    is_raised = uniform_filter1d(heights, 2 * APART + 1, mode="constant") > RAISED
    return binary_dilation(is_raised, iterations=APART // 2)


def _robust_fit(rows: np.ndarray, data: Passes, options: Options, rng: np.random.Generator) -> State:
    sample = data.over_sample(rows)
    return run(update(NoPast(), sample, Plan.of(sample, options, rng, Weighing()))).state


def _means(rows: np.ndarray, chosen: np.ndarray, span: int) -> np.ndarray:
    """Of the chosen rows in each whole span. A mean is missing if most of its cells are."""
    n_spans = len(rows) // span
    cells = rows[: n_spans * span].reshape(n_spans, span, rows.shape[1])
    counted = np.isfinite(cells) & chosen[: n_spans * span].reshape(n_spans, span, 1)
    counts = counted.sum(1)
    return cells.sum(1, where=counted) / np.where(2 * counts > span, counts, np.nan)


def _apart(state: State, means: np.ndarray, span: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the rows whose span the fit drops, and of those that count because their group recurs."""

    def of_rows(mask: np.ndarray) -> np.ndarray:
        rows = np.pad(mask.repeat(span), (0, n_rows % span), mode="edge")
        return rows | _mostly(rows)

    rule = state.scorer.rule
    scored = state.scorer(as_floats(means))
    recurring = np.zeros(n_rows, bool)
    dropped = scored.abnormality > GAP**2 * rule.level  # one just beyond a cut is the healthy rows' tail
    for members in scored.members()[: len(rule.discriminants)]:
        dropped |= members
        if _recurs(of_rows(members)):
            recurring |= of_rows(members)
    return of_rows(dropped) & ~recurring, recurring


def _mostly(mask: np.ndarray) -> np.ndarray:
    """The rows among whose neighbours most are in the mask."""
    return uniform_filter1d(mask.astype(float), APART + 1, mode="reflect") > 0.5


def _recurs(members: np.ndarray) -> bool:
    """Whether a group's rows come in stretches, and are never away for long."""
    stretches = _mostly(members)
    longest_absence = np.diff(np.flatnonzero(stretches), prepend=0, append=len(members)).max()
    return bool(RETURNS * longest_absence <= len(members) and stretches[members].mean() > 0.5)
