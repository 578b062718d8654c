"""What healthy rows are like: from a first part of them, and from each later one."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.series.faults import missed_stretches, outliers_of, raised_stretches
from streamrobust._fit.series.folds import Validated, cross_validate, dynamics_of, first_law
from streamrobust._fit.series.sample import Series
from streamrobust._monitor.calibration import Calibration
from streamrobust._monitor.pace import longest_step
from streamrobust._monitor.runs import Runs
from streamrobust._monitor.watch import Watch, levels_of, without_dead_cells
from streamrobust._search.prune import GAP, tail_radius2

FEWEST_PAIRS = 20  # give each fold a few


@dataclass(frozen=True)
class Healthy:
    """All that a `Monitor` knows. It holds no row."""

    n_columns: int
    columns: np.ndarray  # that are watched
    steps: np.ndarray  # of those of them that are tied
    longest_step: float
    runs: Runs
    limits: np.ndarray  # of the runs. They only grow, since short parts cut the healthy runs short.
    pooled: Pooled  # the pairs
    radius2: float  # beyond which a later part's pair is a fault, and is not counted
    calibration: Calibration

    def watch(self) -> Watch:
        dynamics = dynamics_of(self.pooled, self.steps, self.pooled.n_effective)
        usual = self.calibration.usual
        return Watch(self.n_columns, self.columns, self.limits, self.longest_step, dynamics, usual)


@dataclass(frozen=True)
class Learnt:
    healthy: Healthy
    faults: np.ndarray  # the mask of the sample's rows that were left out,
    recurring: np.ndarray  # and of those that stand apart, but count


def first_part(series: Series, data: Passes, options: Options, rng: np.random.Generator) -> Learnt:
    n_columns = series.rows.shape[1]
    step = longest_step(series.steps)
    breaks = series.begins | (series.steps > step)
    columns = _watched_columns(series.rows, breaks)
    rows = series.rows if len(columns) == n_columns else series.rows.take(columns, 1)
    runs = Runs.of(rows, breaks, series.weight)
    rows, _ = without_dead_cells(rows, breaks, runs.limits())

    outliers = outliers_of(rows, data, options, rng)
    rows = _without(rows, outliers.rows)
    validated, calibration = _first_fit(rows, breaks, outliers.steps, series.weight)
    levels = levels_of(validated.distances, breaks, calibration.usual)
    missed = missed_stretches(outliers, levels, calibration, options.max_contamination)
    if missed.any():
        rows = _without(rows, missed)
        validated, calibration = _first_fit(rows, breaks, outliers.steps, series.weight)

    distances = validated.distances[_counted(rows, breaks)]
    healthy = Healthy(
        n_columns=n_columns,
        columns=columns,
        steps=outliers.steps,
        longest_step=step,
        runs=runs,
        limits=runs.limits(),
        pooled=validated.pooled,
        radius2=tail_radius2(distances, least=GAP**2 * distances.max()),
        calibration=calibration,
    )
    return Learnt(healthy, outliers.rows | missed, outliers.recurring)


def _first_fit(
    rows: np.ndarray, breaks: np.ndarray, steps: np.ndarray, weight: float
) -> tuple[Validated, Calibration]:
    counted = _counted(rows, breaks)
    _check_pairs(counted)
    law = first_law(rows, breaks, counted)
    no_pairs = Pooled.empty(2 * rows.shape[1])
    validated = cross_validate(rows, breaks, counted, weight, no_pairs, law, steps)
    usual = float(np.log1p(np.median(validated.distances[counted])))
    return validated, _calibrate(validated.distances, breaks, usual, weight)


def later_part(healthy: Healthy, series: Series) -> Learnt:
    """The part is held to the rows before it, which decide what a fault is."""
    step = longest_step(series.steps) if np.isinf(healthy.longest_step) else healthy.longest_step
    breaks = series.begins | (series.steps > step)
    rows = series.rows.take(healthy.columns, 1)
    runs = healthy.runs + Runs.of(rows, breaks, series.weight, healthy.limits)
    limits = np.maximum(healthy.limits, runs.limits())
    rows, _ = without_dead_cells(rows, breaks, limits)
    healthy = replace(healthy, longest_step=step, runs=runs, limits=limits)

    distances = healthy.watch().dynamics.distances(rows, breaks)
    levels = levels_of(distances, breaks, healthy.calibration.usual)
    faults = (distances > healthy.radius2) | raised_stretches(levels, healthy.calibration)
    rows = _without(rows, faults)
    counted = _counted(rows, breaks)
    if counted.any():
        healthy = _extended(healthy, rows, counted, breaks, series.weight)
    return Learnt(healthy, faults, recurring=np.zeros(len(rows), bool))


def _extended(
    healthy: Healthy, rows: np.ndarray, counted: np.ndarray, breaks: np.ndarray, weight: float
) -> Healthy:
    past = healthy.pooled
    law = Conditional.of(Whitener.of(past.location, past.covariance))
    validated = cross_validate(rows, breaks, counted, weight, past, law, healthy.steps)
    new = _calibrate(validated.distances, breaks, healthy.calibration.usual, weight)
    calibration = healthy.calibration.extended(new, past.weight / validated.pooled.weight)
    return replace(healthy, pooled=validated.pooled, calibration=calibration)


def _calibrate(distances: np.ndarray, breaks: np.ndarray, usual: float, weight: float) -> Calibration:
    """Of the rows that have a value."""
    return Calibration.of(levels_of(distances, breaks, usual)[~np.isnan(distances)], weight)


def _without(rows: np.ndarray, faults: np.ndarray) -> np.ndarray:
    return np.where(faults[:, None], np.nan, rows) if faults.any() else rows


def _counted(rows: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The mask of the rows that have a value, and follow on from a row that has one."""
    has_values = np.isfinite(rows).any(1)
    return has_values & np.append(False, has_values[:-1]) & ~breaks


def _watched_columns(rows: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """Those with enough values to tell a covariance; among few rows, those that have a value in most."""
    _check_pairs(_counted(rows, breaks))
    fewest = min(max(4 * rows.shape[1], FEWEST_PAIRS), len(rows) // 2)
    counts = np.isfinite(rows).sum(0)
    return np.flatnonzero(counts >= min(fewest, counts.max()))


def _check_pairs(counted: np.ndarray) -> None:
    if counted.sum() < FEWEST_PAIRS:
        raise BadValueError(
            f"Only {counted.sum()} sample(s) are healthy and follow on from a healthy row, and a Monitor "
            f"needs {FEWEST_PAIRS}. Pass a longer stretch of rows, in which few are empty."
        )
