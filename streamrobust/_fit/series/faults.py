"""Which of the rows that were given as healthy are not."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import run
from streamrobust._fit.driver import update
from streamrobust._fit.first_part import NoPast
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import check_size
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.floats import as_floats
from streamrobust._monitor.calibration import Calibration
from streamrobust._monitor.episodes import APART
from streamrobust._monitor.runs import PERIODS

RETURNS = 7  # as a daily state does in a week's rows; a fault that is as frequent is part of the process
RAISED = 2.0  # spreads above the usual level. Few healthy stretches of `LASTING` rows stay so high.
LASTING = 2 * APART + 1


@dataclass(frozen=True)
class Outliers:
    rows: np.ndarray  # their mask
    steps: np.ndarray  # of the tied columns
    recurring: np.ndarray  # the mask of the rows that stand apart too, but are a state of the process


def outliers_of(rows: np.ndarray, data: Passes, options: Options, rng: np.random.Generator) -> Outliers:
    """By the robust fit of the rows, whatever their order."""
    is_sparse = np.isfinite(rows).mean(0) <= 0.5  # two such columns may never be seen together
    if is_sparse.any():
        rows = np.where(is_sparse, held(rows), rows)
    check_size(len(rows), rows.shape[1], options, data.memory_limit)
    sample = data.over_sample(rows)
    state = run(update(NoPast(), sample, Plan.of(sample, options, rng, Weighing()))).state
    scored = state.scorer(as_floats(rows))
    dropped = ~scored.kept & ~scored.missing
    recurring = np.zeros(len(rows), bool)
    for members in scored.members()[: len(state.scorer.rule.discriminants)]:
        if _recurs(members):
            recurring |= members | _mostly(members)
    dropped = (dropped | _mostly(dropped)) & ~recurring
    return Outliers(dropped, state.reference.steps, recurring)


def held(rows: np.ndarray) -> np.ndarray:
    """The rows with each column's last value in its gaps, or its first value before that."""
    present = np.isfinite(rows)
    numbers = np.where(present, np.arange(len(rows))[:, None], present.argmax(0))
    return np.take_along_axis(rows, np.maximum.accumulate(numbers, out=numbers), 0)


def raised_stretches(levels: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The mask of the lasting shifts that are too slight for any one row to be dropped."""
    is_raised = levels > calibration.usual + RAISED * calibration.spread
    core = uniform_filter1d(is_raised.astype(float), LASTING, mode="constant") > 0.75
    return uniform_filter1d(core.astype(float), LASTING, mode="constant") > 0.5 / LASTING


def _mostly(mask: np.ndarray) -> np.ndarray:
    """The rows among whose neighbours most are in the mask."""
    return uniform_filter1d(mask.astype(float), APART + 1, mode="reflect") > 0.5


def _recurs(members: np.ndarray) -> bool:
    """Whether a group's rows come in stretches, often, and in every period of the rows."""
    stretches = _mostly(members)
    n_stretches = np.count_nonzero(np.diff(stretches.astype(int), prepend=0) > 0)
    is_everywhere = all(period.any() for period in np.array_split(stretches, PERIODS))
    return bool(n_stretches >= RETURNS and is_everywhere and stretches[members].mean() > 0.5)
