"""The `apply` command."""

import time
import warnings
from typing import Annotated

import typer

from streamrobust._errors import listed
from streamrobust.cli import flags
from streamrobust.cli.steps import names_in, opened_for, reading_of, running, written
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
    top: flags.Top = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain",
            help="Also write each row's worst cell, the value expected there, and why the row is flagged.",
        ),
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
    from streamrobust import load
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.rowwise import on_blocks
    from streamrobust._engine.storing import Job
    from streamrobust._io.output import check_target
    from streamrobust._io.tables import output_kind
    from streamrobust._io.writers import RESULT_KIND
    from streamrobust._model.worst import check_top

    check_target(out, output_kind(out, RESULT_KIND), overwrite, [model, data])
    check_top(1 if top is None else top)
    started, limit, fitted = time.perf_counter(), parse_memory(memory_limit), load(model)
    function, attributes = fitted._records(
        ["p_value"] * p_values + ["cluster"] * clusters + ["reason"] * explain
    )
    ranking = None if top is None else fitted._ranking()
    source = opened_for(
        fitted, data, columns, reading_of(missing_values, band_axis, encoding), names_in(keep)
    )
    with running(scheduler, progress) as report:
        counts = written(
            source, function, attributes, names_in(keep), Job(out, overwrite, limit, report), top, ranking
        )
    fields = on_blocks(source, function)[1].dtype.names or ()
    summary = {"n_samples": source.n_rows}
    if "outlier" in fields:
        summary["n_outliers"] = counts["outlier"]
    if "outlier" in fields and top is None:
        summary |= {"n_far": counts["far"], "n_grouped": counts["group"]}
        if fitted._options().false_alarm_rate is not None:
            summary["n_alarms"] = counts["alarm"]
    summary["n_missing"] = counts["missing"]
    if "bad_cells" in fields and top is None:
        summary["n_bad_cells"] = counts["bad_cells"]
    if counts["missing"]:
        gappy = [label for j, label in enumerate(source.labels) if counts[j]]
        uses_gaps = getattr(fitted._options(), "uses_gaps", False)
        cause = ("have no values" if uses_gaps else "hold NaN or infinity") + " or have no model" * bool(
            source.features
        )
        where = f" Their first gaps are in the columns {listed(gappy)}." * bool(gappy and not uses_gaps)
        outcome = "their results are NaN" if top is None else "they were not ranked"
        warnings.warn(f"{counts['missing']:,} rows {cause}, so {outcome}.{where}", stacklevel=1)
    summarize(summary, started, out, as_json)
