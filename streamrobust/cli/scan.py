"""The `scan` command."""

import time
from functools import partial
from typing import Annotated

import typer

from streamrobust._errors import BadValueError
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_result
from streamrobust.cli.steps import (
    cluster_and_progress,
    importing,
    names_in,
    open_source,
    reading_of,
    write_records,
)
from streamrobust.cli.terminal import summarize


def scan(
    data: flags.Data,
    reference: Annotated[str, typer.Option(metavar="DATA", help="Trusted rows, with the same columns.")],
    out: Annotated[
        str | None,
        typer.Option(metavar="RESULT", help="Write the scores: .parquet, .csv, .tsv, .zarr or .tif."),
    ] = None,
    keep: flags.Keep = None,
    top: flags.Top = None,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    as_json: flags.AsJson = False,
    random_state: flags.Seed = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Score a new batch's rows against trusted ones, and give a p-value for the batch as a whole."""
    from streamrobust._engine.memory import parse_memory
    from streamrobust._fit.options import Options
    from streamrobust._io.result_formats import RESULT_KIND
    from streamrobust._options import check_top

    if out is None and (keep is not None or top is not None):
        raise BadValueError("--keep and --top shape the file of scores. Name that with --out.")
    check_top(1 if top is None else top)
    options = Options(memory_limit=memory_limit, random_state=random_state)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    if out is not None:
        check_result(out, RESULT_KIND, overwrite, reference, data)
    check_inputs(data, reference)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.maps import check_map
        from streamrobust._engine.storing import Job
        from streamrobust._fitted.base import Ranking
        from streamrobust._fitted.fit_scanner import fit_scanner
        from streamrobust._io.kept import Kept
        from streamrobust._io.opening import open_table
        from streamrobust._model.records import scan_results

    kept = names_in(keep)
    source = open_source(data, columns, reading, kept)
    if out is not None:
        check_map(out, source, kept, top)
    if source.names:
        trusted = open_table(reference, source.names, reading)
    else:
        trusted = open_source(reference, columns, reading)
    with cluster_and_progress(scheduler, progress) as report:
        scanner = fit_scanner(source, trusted, options, report)
        if out is not None:
            write_records(
                source,
                function=partial(scan_results, scanner.scores),
                attributes={"p_value": scanner.p_value},
                kept=Kept.of(source, kept),
                job=Job(out, overwrite, parse_memory(memory_limit), report),
                top=top,
                ranking=Ranking(scanner.ranks, 0.0),
            )
    facts = {"n_samples": source.n_rows, "n_reference": trusted.n_rows, "p_value": scanner.p_value}
    summarize(facts, started, out, as_json)
