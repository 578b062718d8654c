"""The command `compare`: new batches of rows, against those that a model was fitted on."""

import time
from typing import Annotated

import typer

from streamrobust._errors import BadValueError
from streamrobust._fitted.kinds import COVARIANCE, MONITOR
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_limit, check_model
from streamrobust.cli.facts import batch_facts
from streamrobust.cli.steps import (
    for_this_run,
    importing,
    load_model,
    names_in,
    open_for_model,
    reading_of,
)
from streamrobust.cli.terminal import summarize


def compare(
    model: flags.SavedModel,
    data: flags.Data,
    fail_if_odd: Annotated[
        bool, typer.Option("--fail-if-odd", help="Exit with status 1 if any batch is odd.")
    ] = False,
    keep: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Columns, such as the times, to show at each batch's ends."),
    ] = None,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    memory_limit: flags.ModelsLimit = None,
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    as_json: flags.AsJson = False,
) -> None:
    """Score new rows in batches, against those that a model was fitted on, and list the odd ones."""
    check_limit(memory_limit)
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_model(model, _check_kind)
    check_inputs(data)

    started = time.perf_counter()
    with importing():
        from streamrobust._engine.scheduling import connected
        from streamrobust._io.kept import Kept

    fitted = for_this_run(load_model(model, _check_kind)[0], memory_limit, progress)
    fitted.baseline()  # refuse at once
    source = open_for_model(fitted, data, columns, reading, names_in(keep))
    kept = Kept.of(source, names_in(keep))
    with connected(scheduler):
        batches = fitted.compare(source)
    n_rows = int(batches["stop"].to_numpy().max(initial=0))
    facts = {"n_samples": n_rows, **batch_facts(batches, source.labels, kept)}
    summarize(facts, started, None, as_json)
    if fail_if_odd and facts["odd_batches"]:
        raise typer.Exit(1)


def _check_kind(kind: str) -> None:
    if kind == MONITOR:
        raise BadValueError(f"A {kind} cannot compare batches. Use it with `streamrobust episodes`.")
    if kind != COVARIANCE:
        raise BadValueError(
            f"A {kind} cannot compare batches. Pass a model that `streamrobust covariance` wrote without "
            "--by."
        )
