"""The `impute` command."""

import time
from typing import Annotated

import typer

from streamrobust._errors import BadValueError
from streamrobust._fitted.kinds import CATEGORIES, COVARIANCE, PCA
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_model, check_result
from streamrobust.cli.steps import (
    cluster_and_progress,
    importing,
    load_model,
    names_in,
    open_for_model,
    reading_of,
)
from streamrobust.cli.terminal import summarize


def impute(
    model: flags.SavedModel,
    data: flags.Data,
    out: Annotated[
        str, typer.Option(metavar="TABLE", help="Ends in .parquet, .csv, .tsv, .zarr or, for images, .tif.")
    ],
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The other columns to copy. By default, all.")
    ] = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Write the table with its gaps filled in, and its bad cells too if the model flags them."""
    from streamrobust._engine.memory import parse_memory
    from streamrobust._io.result_formats import FILLED_KIND, is_workbook

    limit = parse_memory(memory_limit)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_result(out, FILLED_KIND, overwrite, model, data)
    check_model(model, _check_kind)
    check_inputs(data)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.filled_tables import write_filled
        from streamrobust._engine.maps import check_map
        from streamrobust._engine.storing import Job

    fitted, _ = load_model(model, _check_kind)
    source = open_for_model(fitted, data, columns, reading, names_in(keep))
    check_map(out, source, names_in(keep))
    with cluster_and_progress(scheduler, progress) as report:
        job = Job(out, overwrite, limit, report)
        kept = None if keep is None else names_in(keep)
        counts = write_filled(source, fitted.imputer(), kept, job, is_workbook(data))
    summary = {"n_samples": source.n_rows, "n_gaps": counts["gaps"]}
    if fitted.options.flag_cells:
        summary["n_bad_cells"] = counts["bad_cells"]
    summarize(summary, started, out, as_json)


def _check_kind(kind: str) -> None:
    if kind not in (COVARIANCE, CATEGORIES, PCA):
        raise BadValueError(f"A {kind} cannot fill gaps. Pass one that `streamrobust covariance` wrote.")
