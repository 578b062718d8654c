"""The `covariance` command."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.estimates import estimates
from streamrobust.cli.facts import fit_facts
from streamrobust.cli.steps import (
    count_or_word,
    fit_and_save,
    importing,
    names_in,
    number_or_word,
    open_source,
    quote,
    reading_of,
)
from streamrobust.cli.terminal import summarize


def covariance(
    data: flags.Data,
    out: flags.ModelOut,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    report: flags.Report = None,
    keep: flags.Shown = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="Fit a model for each combination of these columns' values."),
    ] = None,
    sample_weight: flags.SampleWeight = None,
    max_contamination: flags.MaxContamination = 0.25,
    model: Annotated[str, typer.Option(help="auto, gaussian or heavy-tailed.")] = "auto",
    min_separation: flags.MinSeparation = "auto",
    false_alarm_rate: flags.FalseAlarmRate = None,
    assume_centered: Annotated[bool, typer.Option("--assume-centered", help="Fix the mean at zero.")] = False,
    shrinkage: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="auto, or from 0 to 1. By default, only if rows are few."),
    ] = None,
    sample_size: flags.SampleSize = "auto",
    max_passes: flags.MaxPasses = 200,
    nan_policy: flags.NanPolicy = "omit",
    flag_cells: flags.FlagCells = False,
    power_transform: Annotated[
        bool,
        typer.Option("--power-transform", help="Judge skewed columns, such as prices, on a symmetric scale."),
    ] = False,
    batch_size: Annotated[
        int | None,
        typer.Option(metavar="ROWS", help="Score each run of so many rows, and leave odd ones out."),
    ] = None,
    half_life: Annotated[
        float | None, typer.Option(metavar="ROWS", help="A row counts half once so many have followed it.")
    ] = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    checkpoint: flags.Resume = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Fit a robust mean and covariance, show them and the clusters that stand apart, and save the model."""
    from streamrobust._fit.options import Options, check_per_category
    from streamrobust._fitted.kinds import CATEGORIES, COVARIANCE

    options = Options(
        max_contamination=max_contamination,
        model=model,
        min_separation=number_or_word(min_separation),
        false_alarm_rate=false_alarm_rate,
        assume_centered=assume_centered,
        shrinkage=shrinkage and number_or_word(shrinkage),
        sample_size=count_or_word(sample_size),
        max_passes=max_passes,
        nan_policy=nan_policy,
        flag_cells=flag_cells,
        power_transform=power_transform,
        batch_size=batch_size,
        half_life=half_life,
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    by_names = [name for text in by or () for name in names_in(text)]
    if by is not None:
        check_per_category(by_names, options, sample_weight)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, COVARIANCE if by is None else CATEGORIES, report, overwrite, data, checkpoint)
    check_inputs(data)
    check_plots(report)

    started = time.perf_counter()
    with importing():
        from streamrobust._io.kept import Kept

    aside = [name for name in (*by_names, sample_weight) if name]  # columns that are not fitted
    source = open_source(data, columns, reading, names_in(keep) + aside)
    kept = Kept.of(source, names_in(keep)) if batch_size else None
    weights = None if sample_weight is None else open_source(data, quote(sample_weight), reading)
    with importing():
        fit = (
            _per_category(source, by_names, options)
            if by
            else _whole(source, weights, sample_weight, options)
        )
    fitted = fit_and_save(fit, source, out, report, overwrite, scheduler, names_in(keep))
    summarize(fit_facts(fitted, source.labels, kept), started, out, as_json, estimates(fitted, source.labels))


def _whole(source: Any, weights: Any, weight_column: str | None, options: Any) -> Callable[[], Any]:
    from streamrobust._fitted.fit_covariance import fit_covariance
    from streamrobust._fitted.weights import Weights
    from streamrobust._io.opening import open_table

    table = open_table(source)
    return partial(fit_covariance, table, options, Weights(weights, column=weight_column), for_command=True)


def _per_category(source: Any, by: list[str], options: Any) -> Callable[[], Any]:
    from streamrobust._fitted.fit_categories import fit_categories

    return partial(fit_categories, source, by[0] if len(by) == 1 else by, options, for_command=True)
