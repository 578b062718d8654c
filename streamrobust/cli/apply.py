"""The `apply` command."""

import time
import warnings
from collections import Counter
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError, listed
from streamrobust._fitted.kinds import MONITOR, NETWORK, REGRESSION
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_model, check_result
from streamrobust.cli.steps import (
    cluster_and_progress,
    importing,
    load_model,
    names_in,
    open_for_model,
    reading_of,
    write_records,
)
from streamrobust.cli.terminal import summarize

FLAGS = {"p_value": "--p-values", "cluster": "--clusters", "reason": "--explain"}  # that ask for these fields


def apply(
    model: flags.SavedModel,
    data: flags.Data,
    out: Annotated[
        str,
        typer.Option(metavar="RESULT", help="Ends in .parquet, .csv, .tsv, .zarr or, for images, .tif."),
    ],
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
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
    """Write each row's score, distance and outlier flag; a monitor's alarms; or a prediction."""
    from streamrobust._engine.memory import parse_memory
    from streamrobust._io.result_formats import RESULT_KIND
    from streamrobust._options import check_top

    check_top(1 if top is None else top)
    limit = parse_memory(memory_limit)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_result(out, RESULT_KIND, overwrite, model, data)
    extras = {"p_value": p_values, "cluster": clusters, "reason": explain}
    extra = [name for name, wanted in extras.items() if wanted]
    check_kind = partial(_check_kind, extra, top)
    check_model(model, check_kind)
    check_inputs(data)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.maps import check_map
        from streamrobust._engine.rowwise import on_blocks
        from streamrobust._engine.storing import Job
        from streamrobust._io.kept import Kept

    fitted, _ = load_model(model, check_kind)
    is_monitor = fitted.KIND == MONITOR
    is_regression = fitted.KIND == REGRESSION
    function, attributes = fitted.records(extra)
    ranking = None if top is None else fitted.ranking()
    kept = names_in(keep)
    if is_monitor:
        kept = [*fitted.options.aside, *kept]  # its column of times
    source = open_for_model(fitted, data, columns, reading, kept)
    if is_regression and top is not None and source.n_columns == fitted.n_features:
        raise BadValueError("The data lacks the target, so no residuals can rank its rows. Leave --top out.")
    check_map(out, source, kept, top)
    if is_monitor:
        copied = Kept.of(source, kept if fitted.time else [*_time_index(source), *kept])
        source = fitted.open(source).source
    else:
        copied = Kept.of(source, kept)
    with cluster_and_progress(scheduler, progress) as report:
        job = Job(out, overwrite, limit, report)
        counts = write_records(source, function, attributes, copied, job, top, ranking)
    fields = on_blocks(source, function)[1].dtype.names or ()
    summary = {"n_samples": source.n_rows}
    if "outlier" in fields:
        summary["n_outliers"] = counts["outlier"]
    if "outlier" in fields and top is None and not (is_monitor or is_regression):
        summary["n_far"] = counts["far"]
        summary["n_grouped"] = counts["group"]
        if fitted.params.get("false_alarm_rate") is not None:
            summary["n_alarms"] = counts["alarm"]
    summary["n_missing"] = counts["missing"]
    if "bad_cells" in fields and top is None:
        summary["n_bad_cells"] = counts["bad_cells"]
    if counts["missing"] and not is_monitor:  # a monitor scores those rows too
        warnings.warn(_missing_rows_message(fitted, source, counts, top, is_regression), stacklevel=1)
    summarize(summary, started, out, as_json)


def _check_kind(extra: list[str], top: int | None, kind: str) -> None:
    if extra and kind == MONITOR:
        raise BadValueError(
            "A monitor gives each row only a score and a flag. Leave --explain, --p-values and --clusters "
            "out; `streamrobust episodes` names the columns at fault."
        )
    if extra and kind in (NETWORK, REGRESSION):
        raise BadValueError(f"A {kind} does not support {FLAGS[extra[0]]}. Leave that flag out.")
    if top is not None and kind == MONITOR:
        raise BadValueError(
            "A monitor's worst rows would all be of one event. Leave --top out, or list the events with "
            "`streamrobust episodes`."
        )
    if top is not None and kind == NETWORK:
        raise BadValueError(f"A {kind} does not rank its rows. Leave --top out.")


def _time_index(source: Any) -> list[str]:
    """The name of the stored frame's index, if that holds times."""
    copies = source.copies
    return [] if copies is None or copies.time_index is None else [copies.names[copies.time_index]]


def _missing_rows_message(
    fitted: Any, source: Any, counts: Counter, top: int | None, has_levels: bool
) -> str:
    """`counts` has, under each column's position, the missing rows whose first gap is there."""
    uses_gaps = fitted.params.get("nan_policy") == "use"
    cause = "have no values" if uses_gaps else "hold NaN or infinity"
    if fitted.columns.aside:
        cause += " or have no level that the fit saw" if has_levels else " or have no model"
    outcome = "their results are NaN" if top is None else "they were not ranked"
    message = f"{counts['missing']:,} rows {cause}, so {outcome}."
    gappy = [label for j, label in enumerate(source.labels) if counts[j]]
    if gappy and not uses_gaps:
        message += f" Their first gaps are in the columns {listed(gappy)}."
    return message
