"""The `monitor` command."""

import shlex
import time
import warnings
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.facts import monitor_facts
from streamrobust.cli.steps import importing, names_in, open_source, reading_of
from streamrobust.cli.terminal import summarize


def monitor(
    data: flags.Data,
    out: flags.ModelOut,
    time_column: Annotated[
        str | None, typer.Option("--time", metavar="COLUMN", help="The column of times. It is not fitted.")
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of new healthy rows that raise an alarm.")
    ] = 0.01,
    max_contamination: Annotated[
        float, typer.Option(help="The largest share of the rows to leave out as faults.")
    ] = 0.25,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    report: flags.MonitorReport = None,
    keep: flags.Shown = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Learn what healthy rows in time order are like, and save the model for `episodes`."""
    from streamrobust._fit.options import Options
    from streamrobust._store.document import MONITOR

    shared: dict[str, Any] = {
        "false_alarm_rate": false_alarm_rate,
        "max_contamination": max_contamination,
        "memory_limit": memory_limit,
        "progress": "auto" if progress is None else progress,
        "random_state": random_state,
    }
    Options(**shared)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, MONITOR, report, overwrite, data)
    check_inputs(data)
    check_plots(report)

    with importing():
        from streamrobust import Monitor
        from streamrobust._engine.scheduling import connected

    started = time.perf_counter()
    fitted = Monitor(time=time_column, **shared)
    fitted._records_parts = True
    kept = names_in(keep)
    source = open_source(data, columns, reading, [*kept, *fitted._aside])
    if time_column is None:
        _hint_at_times(source)
    with connected(scheduler):
        fitted.fit(source)
        fitted.save(out, overwrite)
        if report is not None:
            fitted.report(source, report, keep=kept, overwrite=overwrite)
    summarize(monitor_facts(fitted), started, out, as_json)


def _hint_at_times(source: Any) -> None:
    from streamrobust._io.times import unused_times

    for name in unused_times(source)[:1]:
        message = f"The column {name!r} seems to hold times. Pass --time {shlex.quote(name)} to use them."
        warnings.warn(message, stacklevel=1)
