"""The `apply` command."""

import time
import warnings
from typing import Annotated

import typer

from streamrobust._errors import listed
from streamrobust.cli import flags
from streamrobust.cli.steps import opened, reading_of, running
from streamrobust.cli.terminal import summarize


def apply(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")],
    data: flags.Data,
    out: Annotated[
        str, typer.Option(metavar="RESULT", help="A .parquet, .csv or .tsv file, or a Zarr group.")
    ],
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    p_values: Annotated[
        bool, typer.Option("--p-values", help="Also write p_value: the share of kept rows as odd or odder.")
    ] = False,
    clusters: Annotated[
        bool, typer.Option("--clusters", help="Also write cluster: its number in the fit's summary, or -1.")
    ] = False,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Write each row's score, distance and outlier flag; or, for a network, its prediction."""
    from streamrobust import RobustCovariance, load
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.storing import write_results
    from streamrobust._io.output import check_target
    from streamrobust._io.writers import result_kind

    check_target(out, result_kind(out), overwrite, [model, data])
    started, limit, fitted = time.perf_counter(), parse_memory(memory_limit), load(model)
    function, attributes = fitted._records(["p_value"] * p_values + ["cluster"] * clusters)
    reading = reading_of(missing_values, band_axis, encoding).over(fitted._columns.reading)
    source = fitted._columns.open(data if columns is None else opened(data, columns, reading), reading)
    with running(scheduler, progress) as report:
        counts = write_results(source, function, attributes, out, overwrite, limit, report)
    summary = {"n_samples": source.n_rows, "n_outliers": counts["outlier"], "n_missing": counts["missing"]}
    if not isinstance(fitted, RobustCovariance):
        del summary["n_outliers"]
    if counts["missing"]:
        gappy = listed(label for j, label in enumerate(source.labels) if counts[j])
        warnings.warn(
            f"{counts['missing']:,} rows hold NaN or infinity, so their results are NaN. Their first gaps "
            f"are in the columns {gappy}.",
            stacklevel=1,
        )
    summarize(summary, started, out, as_json)
