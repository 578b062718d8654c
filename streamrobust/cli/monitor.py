"""The `monitor` command."""

import shlex
import time
import warnings
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.facts import monitor_facts
from streamrobust.cli.steps import fit_and_save, importing, names_in, open_source, reading_of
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
    from streamrobust._fit.options import MonitorOptions
    from streamrobust._fitted.kinds import MONITOR

    options = MonitorOptions(
        false_alarm_rate=false_alarm_rate,
        time=time_column,
        max_contamination=max_contamination,
        memory_limit=memory_limit,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, MONITOR, report, overwrite, data)
    check_inputs(data)
    check_plots(report)

    started = time.perf_counter()
    source = open_source(data, columns, reading, [*names_in(keep), *options.aside])
    with importing():
        from streamrobust._fitted.fit_monitor import fit_monitor

    if time_column is None:
        _hint_at_times(source)
    fit = partial(fit_monitor, source, options, records_part=True)
    fitted = fit_and_save(fit, source, out, report, overwrite, scheduler, names_in(keep))
    summarize(monitor_facts(fitted), started, out, as_json)


def _hint_at_times(source: Any) -> None:
    from streamrobust._io.times import unused_times

    for name in unused_times(source)[:1]:
        message = f"The column {name!r} seems to hold times. Pass --time {shlex.quote(name)} to use them."
        warnings.warn(message, stacklevel=1)
