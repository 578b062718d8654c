"""The `episodes` command."""

import time
from typing import Annotated

import typer

from streamrobust._errors import BadValueError
from streamrobust._fitted.kinds import MONITOR
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_limit, check_model, check_plots
from streamrobust.cli.facts import episode_facts, with_data_labels
from streamrobust.cli.steps import for_this_run, importing, load_model, names_in, open_for_model, reading_of
from streamrobust.cli.terminal import summarize


def episodes(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model that `monitor` wrote.")],
    data: flags.Data,
    out: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Also write the episodes: .csv, .tsv or .parquet.")
    ] = None,
    report: flags.MonitorReport = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="For this run. By default, the model's.")
    ] = None,
    fail_if_odd: Annotated[
        bool, typer.Option("--fail-if-odd", help="Exit with status 1 if there is an episode.")
    ] = False,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Columns, such as an id, to show in the report.")
    ] = None,
    memory_limit: flags.ModelsLimit = None,
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """List the events in new rows: when each began and ended, its kind, and the columns at fault."""
    from streamrobust._fit.options import Options
    from streamrobust._io.result_formats import check_episodes_target

    if report is None and keep is not None:
        raise BadValueError("--keep names columns to show in the report. Name that with --report.")
    Options(false_alarm_rate=false_alarm_rate)
    check_limit(memory_limit)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    if out is not None:
        check_episodes_target(out, overwrite, [model, data])
    if report is not None:
        from streamrobust._report.page import check_report_path

        check_report_path(report, overwrite, model, data, out)
    check_model(model, _check_kind)
    check_inputs(data)
    check_plots(report)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.scheduling import connected
        from streamrobust._model.episode_tables import write_episodes

    fitted = for_this_run(load_model(model, _check_kind)[0], memory_limit, progress)
    if false_alarm_rate is not None:
        fitted = fitted.with_params(false_alarm_rate=false_alarm_rate)
    kept = names_in(keep)
    source = open_for_model(fitted, data, columns, reading, [*kept, *fitted.options.aside])
    with connected(scheduler):
        found = with_data_labels(fitted.episodes(source), source.labels)
        if report is not None:
            fitted.write_report(source, report, keep=kept, overwrite=overwrite)
    if out is not None:
        write_episodes(found, out, overwrite)
    summarize({"n_samples": source.n_rows, "episodes": episode_facts(found)}, started, out, as_json)
    if fail_if_odd and len(found):
        raise typer.Exit(1)


def _check_kind(kind: str) -> None:
    if kind != MONITOR:
        raise BadValueError(
            f"A {kind} knows no episodes. Fit healthy rows with `streamrobust monitor`, and pass that model; "
            "or use this one with `streamrobust apply`."
        )
