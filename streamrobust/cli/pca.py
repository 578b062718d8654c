"""The `pca` command."""

import time
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.facts import pca_facts
from streamrobust.cli.steps import (
    count_or_word,
    fit_and_save,
    importing,
    names_in,
    number_or_word,
    open_source,
    reading_of,
)
from streamrobust.cli.terminal import summarize


def pca(
    data: flags.Data,
    out: flags.ModelOut,
    components: Annotated[
        str | None,
        typer.Option(
            "--components", "--n-components", metavar="K", help="Their number, or a share of the variance."
        ),
    ] = None,
    whiten: Annotated[bool, typer.Option("--whiten", help="Scale each component to unit variance.")] = False,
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
    max_contamination: flags.MaxContamination = 0.25,
    min_separation: flags.MinSeparation = "auto",
    false_alarm_rate: flags.FalseAlarmRate = None,
    sample_size: flags.SampleSize = "auto",
    max_passes: flags.MaxPasses = 200,
    nan_policy: flags.NanPolicy = "omit",
    flag_cells: flags.FlagCells = False,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    checkpoint: flags.Resume = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Fit the principal components of the honest rows, and save the model."""
    from streamrobust._fit.options import PCAOptions
    from streamrobust._fitted.kinds import PCA

    n_components: Any = components
    if components:
        n_components = int(components) if components.isdecimal() else number_or_word(components)
    options = PCAOptions(
        n_components=n_components,
        whiten=whiten,
        max_contamination=max_contamination,
        min_separation=number_or_word(min_separation),
        false_alarm_rate=false_alarm_rate,
        sample_size=count_or_word(sample_size),
        max_passes=max_passes,
        nan_policy=nan_policy,
        flag_cells=flag_cells,
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, PCA, report, overwrite, data, checkpoint)
    check_inputs(data)
    check_plots(report)

    started = time.perf_counter()
    source = open_source(data, columns, reading, names_in(keep))
    with importing():
        from streamrobust._fitted.fit_pca import fit_pca

    fit = partial(fit_pca, source, options)
    fitted = fit_and_save(fit, source, out, report, overwrite, scheduler, names_in(keep))
    summarize(pca_facts(fitted, source.labels), started, out, as_json)
