"""The `apply` command."""

import time
import warnings
from collections import Counter
from typing import Annotated

import typer

from streamrobust._errors import BadValueError, listed
from streamrobust.cli import flags
from streamrobust.cli.steps import names_in, opened_for, reading_of, running
from streamrobust.cli.terminal import summarize


def apply(
    model: flags.SavedModel,
    data: flags.Data,
    out: Annotated[
        str, typer.Option(metavar="RESULT", help="A .parquet, .csv or .tsv file, or a Zarr group.")
    ],
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    keep: flags.Keep = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Write only the K most abnormal rows, with their numbers.")
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="Also write each row's worst column, its value and the expected one."),
    ] = False,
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
    from streamrobust._engine.outputs import write_chosen, write_results
    from streamrobust._engine.passes import Passes
    from streamrobust._engine.storing import Job
    from streamrobust._fit.worst import check_top, worst_rows
    from streamrobust._io.kept import Kept
    from streamrobust._io.output import check_target
    from streamrobust._io.tables import output_kind
    from streamrobust._io.writers import RESULT_KIND
    from streamrobust._kernels.floats import as_floats

    check_target(out, output_kind(out, RESULT_KIND), overwrite, [model, data])
    check_top(1 if top is None else top)
    started, limit, fitted = time.perf_counter(), parse_memory(memory_limit), load(model)
    function, attributes = fitted._records(
        ["p_value"] * p_values + ["cluster"] * clusters + ["reason"] * explain
    )
    ranker = fitted._model if isinstance(fitted, RobustCovariance) else None
    if top is not None and ranker is None:
        raise BadValueError("A network does not rank its rows. Leave --top out.")
    source = opened_for(
        fitted, data, columns, reading_of(missing_values, band_axis, encoding), names_in(keep)
    )
    kept = Kept.of(source, names_in(keep))
    with running(scheduler, progress) as report:
        job = Job(out, overwrite, limit, report)
        if top is None or ranker is None:
            counts = write_results(source, function, attributes, kept, job)
        else:
            worst = worst_rows(Passes(source, limit, report=report), ranker, attributes["offset"], top)
            write_chosen(source, worst.numbers, function(as_floats(worst.rows)), attributes, kept, job)
            counts = Counter(outlier=worst.n_flagged, missing=worst.n_missing)
    summary = {"n_samples": source.n_rows, "n_outliers": counts["outlier"], "n_missing": counts["missing"]}
    if ranker is None:
        del summary["n_outliers"]
    elif ranker.flags_cells and top is None:
        summary["n_bad_cells"] = counts["bad_cells"]
    if counts["missing"]:
        gappy = listed(label for j, label in enumerate(source.labels) if counts[j])
        cause = "have no values" if ranker and ranker.uses_gaps else "hold NaN or infinity"
        where = f" Their first gaps are in the columns {gappy}." * (top is None and cause != "have no values")
        outcome = "their results are NaN" if top is None else "they were not ranked"
        warnings.warn(f"{counts['missing']:,} rows {cause}, so {outcome}.{where}", stacklevel=1)
    summarize(summary, started, out, as_json)
