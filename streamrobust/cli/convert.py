"""The `convert` command."""

import time
from typing import Annotated

import typer

from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs
from streamrobust.cli.steps import cluster_and_progress, importing, open_source, reading_of
from streamrobust.cli.terminal import summarize


def convert(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Data in any form that DATA may have.")],
    out: Annotated[str, typer.Argument(metavar="OUT.zarr", help="Where to write the copy.")],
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
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Copy a table's numbers and column names to Zarr, which is faster to read again."""
    from streamrobust._engine.memory import parse_memory
    from streamrobust._io.output import check_target
    from streamrobust._io.result_formats import TABLE_KIND

    limit = parse_memory(memory_limit)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_target(out, TABLE_KIND, overwrite, [table])
    check_inputs(table)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.outputs import write_copy
        from streamrobust._engine.storing import Job
        from streamrobust._io.opening import open_table

    source = open_table(open_source(table, columns, reading))
    with cluster_and_progress(scheduler, progress) as report:
        write_copy(source, Job(out, overwrite, limit, report))
    summarize({"n_samples": source.n_rows, "n_features_in": source.n_columns}, started, out, as_json)
