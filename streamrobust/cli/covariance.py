"""The `covariance` command."""

import time
from typing import Annotated

import typer

from streamrobust.cli import flags
from streamrobust.cli.steps import (
    check_outputs,
    count_or_word,
    fit_and_save,
    names_in,
    number_or_word,
    opened,
    reading_of,
)
from streamrobust.cli.terminal import cluster_facts, summarize


def covariance(
    data: flags.Data,
    out: flags.ModelOut,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    report: flags.Report = None,
    keep: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Columns, such as an id, to show in the report and not to fit."),
    ] = None,
    max_contamination: Annotated[float, typer.Option(help="The largest share of rows to drop.")] = 0.25,
    model: Annotated[str, typer.Option(help="auto, gaussian or heavy-tailed.")] = "auto",
    min_separation: Annotated[
        str, typer.Option(metavar="DEVIATIONS", help="List a group that is nearer than this, but keep it.")
    ] = "auto",
    false_alarm_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Let apply also flag this share of ordinary rows.")
    ] = None,
    assume_centered: Annotated[bool, typer.Option("--assume-centered", help="Fix the mean at zero.")] = False,
    sample_size: Annotated[
        str, typer.Option(metavar="ROWS", help="Rows to learn on; with 0, every step reads the data.")
    ] = "auto",
    max_passes: Annotated[int, typer.Option(help="How many times the data may be read.")] = 200,
    nan_policy: Annotated[
        str, typer.Option(help="omit, use or raise, for rows with NaN or infinity.")
    ] = "omit",
    flag_cells: Annotated[
        bool,
        typer.Option("--flag-cells", help="Set single bad cells aside, and keep the rest of their rows."),
    ] = False,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    checkpoint: flags.Resume = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Fit a robust mean and covariance, list the clusters that stand apart, and save the model."""
    from streamrobust import RobustCovariance

    check_outputs(out, RobustCovariance.KIND, report, overwrite, data, checkpoint)
    started = time.perf_counter()
    fitted = RobustCovariance(
        max_contamination=max_contamination,
        model=model,
        min_separation=number_or_word(min_separation),
        false_alarm_rate=false_alarm_rate,
        assume_centered=assume_centered,
        sample_size=count_or_word(sample_size),
        max_passes=max_passes,
        nan_policy=nan_policy,
        flag_cells=flag_cells,
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    fitted._options()  # a wrong option is refused before a text file is parsed
    source = opened(data, columns, reading_of(missing_values, band_axis, encoding), names_in(keep))
    fit_and_save(fitted, source, None, out, report, overwrite, scheduler, names_in(keep))
    names = "n_samples", "n_features_in", "n_outliers", "n_missing", "model", "rank", "converged", "n_passes"
    facts = {name: getattr(fitted, f"{name}_") for name in (*names, *["n_bad_cells"] * flag_cells)}
    summarize({**facts, "clusters": cluster_facts(fitted.clusters_, source.labels)}, started, out, as_json)
