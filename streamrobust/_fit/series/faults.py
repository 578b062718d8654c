"""Which of the rows that were given as healthy are not."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation, binary_opening, uniform_filter1d
from scipy.special import fdtrc

from streamrobust._core.scorer import Scored
from streamrobust._engine.passes import Passes
from streamrobust._fit.inner import fit_sample
from streamrobust._fit.options import Options
from streamrobust._fit.state import State
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.calibration import Calibration
from streamrobust._monitor.episodes import APART
from streamrobust._search.prune import GAP

SPANS = 8, 32, 128  # rows; their means show a lasting shift that is too slight for a single row to show
MEANS_PER_COLUMN = 10  # among fewer, the means of a healthy drift fall into groups
RETURNS = 7  # as a daily state does in a week's rows; a fault that is as frequent is part of the process
LONE_CHANCE = 1e-3  # that any healthy mean lies as far out as one that is left out, with its many rows
GROUP_CHANCE = 0.1  # of a group's outer half, at most, can be the healthy rows' tail
MOST_OVERLAP = 3.0  # deviations; nearer than that, no valley parts a row's neighbours from the other rows
FEWEST_THINNED = 500  # rows, among which a fault in one row of fifty still forms a group
RAISED = 2.0  # spreads above the usual level, which few healthy stretches reach on average
FIRST_RAISED = 3.5  # the same in a first part, where healthy bursts must stay, as no earlier rows show them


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
        lasting = binary_opening(more_dropped, np.ones(span + 1))  # such a shift reaches into the next spans
        dropped |= (more_dropped | binary_dilation(lasting, iterations=span)) & ~recurring
    return Outliers(dropped, recurring, state.reference.steps)


def held(rows: np.ndarray) -> np.ndarray:
    """The rows with each column's last value in its gaps, or its first value before that."""
    present = np.isfinite(rows)
    numbers = np.where(present, np.arange(len(rows))[:, None], present.argmax(0))
    return np.take_along_axis(rows, np.maximum.accumulate(numbers, out=numbers), 0)


def raised_stretches(levels: np.ndarray, calibration: Calibration, height: float = RAISED) -> np.ndarray:
    """The mask of the lasting faults, by the levels under a law that has not seen their rows."""
    heights = np.minimum((levels - calibration.usual) / calibration.spread, 2 * RAISED)  # a spike is none
    is_raised = uniform_filter1d(heights, 2 * APART + 1, mode="constant") > height
    return binary_dilation(is_raised, iterations=APART // 2)


def missed_stretches(
    outliers: Outliers, levels: np.ndarray, calibration: Calibration, max_contamination: float
) -> np.ndarray:
    """The mask of the lasting faults that show only in the levels of the fitted rows.

    A noisy stretch is one: it moves no mean, and to a fit that knows no order it is a heavy tail.
    """
    raised = raised_stretches(levels, calibration, FIRST_RAISED) & ~outliers.recurring & ~outliers.rows
    if raised.any() and (_recurs(raised) or (outliers.rows | raised).mean() > max_contamination):
        return np.zeros(len(raised), bool)
    return raised


def _robust_fit(rows: np.ndarray, data: Passes, options: Options, rng: np.random.Generator) -> State:
    sample = data.over_sample(_thinned(rows, rng))
    return fit_sample(sample, options, rng)


def _thinned(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows so far apart that they count as independent. Among many columns, neighbours would form groups."""
    stride = 1
    while len(rows) >= 2 * stride * FEWEST_THINNED and _overlap(rows, stride) > MOST_OVERLAP:
        stride *= 2
    if stride == 1:
        return rows
    starts = np.arange(0, len(rows) - stride + 1, stride)
    return rows[starts + rng.integers(stride, size=len(starts))]  # at random, to miss no phase of a cycle


@np.errstate(all="ignore")
def _overlap(rows: np.ndarray, lag: int) -> float:
    """How many deviations a row lies along the one `lag` rows before it: Σρ/√d, for autocorrelations ρ."""
    places = np.linspace(0, len(rows) - 1 - lag, FEWEST_THINNED).astype(int)
    cells = np.ma.masked_invalid(rows[places])
    near = np.ma.median(abs(cells - np.ma.masked_invalid(rows[places + lag])), axis=0)
    far = np.ma.median(abs(cells - np.roll(cells, len(cells) // 3, axis=0)), axis=0)
    autocorrelations = np.ma.filled(1 - (near / far) ** 2, 0).clip(0)
    return float(autocorrelations.sum() / np.sqrt(rows.shape[1]))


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
    n_expected = _expected_beyond(scored)
    dropped = scored.abnormality > GAP**2 * rule.level  # one just beyond a cut is the healthy rows' tail
    if span > 1:
        dropped &= n_expected < LONE_CHANCE
    for members in scored.members()[: len(rule.discriminants)]:
        if _recurs(of_rows(members)):
            recurring |= of_rows(members)
        elif members.any() and np.median(n_expected[members]) < GROUP_CHANCE * members.sum() / 2:
            dropped |= members
    return of_rows(dropped) & ~recurring, recurring


def _expected_beyond(scored: Scored) -> np.ndarray:
    """For each row, how many Gaussian rows would lie farther out, by Hotelling's law of a new row.

    The robust fit takes its rows for independent. Among few, or those that follow one another, it also finds
    groups that are only a healthy tail. The distances of wide rows tell nothing of that, and they get 0.
    """
    rule = scored.scorer.rule
    n = int(scored.kept.sum())
    d = rule.whitener.rank
    if rule.wide or not 0 < d < n:
        return np.zeros(len(scored.distances))
    return n * fdtrc(d, n - d, scored.distances * (n * (n - d) / (d * (n**2 - 1))))


def _mostly(mask: np.ndarray) -> np.ndarray:
    """The rows among whose neighbours most are in the mask."""
    return uniform_filter1d(mask.astype(float), APART + 1, mode="reflect") > 0.5


def _recurs(members: np.ndarray) -> bool:
    """Whether a group's rows come in stretches, and are never away for long."""
    stretches = _mostly(members)
    longest_absence = np.diff(np.flatnonzero(stretches), prepend=0, append=len(members)).max()
    return bool(RETURNS * longest_absence <= len(members) and stretches[members].mean() > 0.5)
