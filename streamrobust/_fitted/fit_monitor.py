"""Fit a monitor, or let further rows count in one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import run
from streamrobust._errors import listed
from streamrobust._fit.options import MonitorOptions
from streamrobust._fit.parts import record_part, with_fingerprint
from streamrobust._fit.series.healthy import Learnt, first_part, later_part
from streamrobust._fit.series.sample import Series, draw_series
from streamrobust._fit.sizes import check_size
from streamrobust._fit.status import NO_ROWS, Status
from streamrobust._fitted.base import Header, Update, working
from streamrobust._fitted.monitor import FittedMonitor
from streamrobust._io.opening import open_table
from streamrobust._io.times import with_times
from streamrobust._options import draw_seed

NOTABLE = 0.01  # of the fitted rows; the user is told if more were left out as faults


def fit_monitor(X: Any, options: MonitorOptions, records_part: bool = False) -> FittedMonitor:
    """The commands record each part's fingerprint, by which `update` knows a repeated one."""
    table = with_times(open_table(X, kept=options.aside), options.time)
    features = table.features
    robust = options.robust()
    with working(options.progress) as report:
        data = Passes(table.source, parse_memory(options.memory_limit), report=report)
        check_size(data.source.n_rows, features.n_columns, robust, data.memory_limit)
        rng = np.random.default_rng(draw_seed(options.random_state))
        series, part = _draw(data, features.n_columns, options, rng, records_part)
        learnt = first_part(series, data, robust, rng)
        remarks = _first_remarks(learnt, features.labels) + _rate_remarks(learnt, series, options)
        return FittedMonitor(
            header=Header.of(options, _status_after(NO_ROWS, learnt, series, data, remarks), features),
            parts=() if part is None else (part,),
            healthy=learnt.healthy,
            watch=learnt.healthy.watch(),
            date_format=table.date_format,
        )


def update_monitor(
    fitted: FittedMonitor, X: Any, options: MonitorOptions, records_part: bool = False, again: bool = False
) -> Update[FittedMonitor]:
    """Rows that were recorded before count only if they are wanted `again`."""
    table = fitted.open(X)
    with fitted.passes(table.source) as data:
        if not data.source.n_rows:
            return Update(fitted, has_counted=False)
        rng = np.random.default_rng([draw_seed(options.random_state), fitted.status.n_samples])
        series, part = _draw(data, fitted.n_features, options, rng, records_part)
        is_repeated = part in fitted.parts
        if is_repeated and not again:
            unchanged = fitted.with_status(n_passes=data.n_passes, n_reads=data.n_passes)
            return Update(unchanged, has_counted=False, is_repeated=True)
        learnt = later_part(fitted.healthy, series)
        remarks = _later_remarks(learnt, options.max_contamination) + _rate_remarks(learnt, series, options)
        updated = FittedMonitor(
            header=replace(fitted.header, status=_status_after(fitted.status, learnt, series, data, remarks)),
            parts=fitted.parts if part is None else record_part(fitted.parts, part),
            healthy=learnt.healthy,
            watch=learnt.healthy.watch(),
            date_format=fitted.date_format or table.date_format,
        )
    return Update(updated, True, is_repeated)


def _draw(
    data: Passes, n_columns: int, options: MonitorOptions, rng: np.random.Generator, records_part: bool
) -> tuple[Series, str | None]:
    """The sample; and from the same read the rows' fingerprint, if the part is recorded."""
    steps = draw_series(data, n_columns, options.false_alarm_rate, rng)
    return run(with_fingerprint(steps)) if records_part else (run(steps), None)


def _status_after(
    earlier: Status, learnt: Learnt, series: Series, data: Passes, remarks: list[str]
) -> Status:
    n_empty = np.count_nonzero(~np.isfinite(series.rows).any(1))
    return replace(
        earlier,
        n_samples=earlier.n_samples + series.n_rows,
        n_outliers=earlier.n_outliers + round(series.weight * np.count_nonzero(learnt.faults)),
        n_missing=earlier.n_missing + round(series.weight * n_empty),
        n_passes=data.n_passes,
        n_reads=data.n_passes,
        warnings=remarks,
    )


def _rate_remarks(learnt: Learnt, series: Series, options: MonitorOptions) -> list[str]:
    calibration = learnt.healthy.calibration
    if options.false_alarm_rate >= calibration.least_rate:
        return []
    return [
        f"{calibration.n_rows:,.0f} healthy rows are too few to tell a false_alarm_rate of "
        f"{options.false_alarm_rate:g}, so the true rate may be up to {calibration.least_rate:.2g}. "
        + ("Raise memory_limit." if series.weight > 1 else "Fit more rows.")
    ]


def _first_remarks(learnt: Learnt, labels: Sequence[str | int]) -> list[str]:
    remarks = []
    unwatched = [label for j, label in enumerate(labels) if j not in learnt.healthy.columns]
    if unwatched:
        remarks.append(f"The columns {listed(unwatched)} have too few values in these rows to be watched.")
    if learnt.faults.mean() > NOTABLE:
        remarks.append(
            f"{learnt.faults.mean():.0%} of the rows were taken for faults, and left out; the episodes of "
            "these rows show them. If they are healthy, lower max_contamination or fit a longer stretch."
        )
    if learnt.recurring.any():
        remarks.append(
            f"{learnt.recurring.mean():.1%} of the rows stand apart, but come back so regularly that they "
            "count as a healthy state. If they are a fault, leave them out."
        )
    return remarks


def _later_remarks(learnt: Learnt, max_contamination: float) -> list[str]:
    if learnt.faults.mean() <= max_contamination:
        return []
    return [
        f"{learnt.faults.mean():.0%} of the new rows are faults beside the earlier ones, and were left out. "
        "If the process has changed for good, fit again."
    ]
