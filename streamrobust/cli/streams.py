"""The command `update`: further rows for a saved model."""

import sys
import time
from dataclasses import replace
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError
from streamrobust.cli import flags
from streamrobust.cli.facts import fit_facts
from streamrobust.cli.steps import (
    covariance_model,
    open_for_model,
    open_source,
    quote,
    reading_of,
    run_options,
)
from streamrobust.cli.terminal import summarize


def update(
    model: flags.SavedModel,
    data: flags.Data,
    sample_weight: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of weights. By default the fit's; '' for none."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Count the rows even if the model has had the same ones.")
    ] = False,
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
    """Let further rows count, once. The model is replaced whole, or not at all."""
    from streamrobust._io.output import check_target
    from streamrobust._store.revisions import ModelChangedError

    started = time.perf_counter()
    given = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    while True:
        fitted = covariance_model(model, "be updated")
        fitted._current("take more rows")  # refuse at once
        check_target(model, fitted.KIND, True, [data])
        source, weights = _open_part(fitted, data, columns, sample_weight, given)
        with run_options(fitted, memory_limit, scheduler, progress):
            is_repeated = _count_once(fitted, source, weights, again)
        if is_repeated and not again:
            _tell("These rows were already counted, so the model is unchanged. --again counts them anew.")
            break
        try:
            fitted.save(model, overwrite=True)
            break
        except ModelChangedError:
            _tell("Another writer has replaced the model meanwhile. The update begins again from that one.")
    facts = fit_facts(fitted, source.labels) | {"repeated": is_repeated}
    summarize(facts, started, None if is_repeated and not again else model, as_json)


def _count_once(fitted: Any, source: Any, weights: Any, again: bool) -> bool:
    """`partial_fit`, unless these rows were counted before and are not wanted `again`.

    Returns whether they had been counted before.
    """
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.passes import Passes
    from streamrobust._engine.targets import aligned
    from streamrobust._fit.parts import fingerprint, record_part

    limit = parse_memory(fitted.memory_limit)
    with fitted._working() as report:
        data = Passes(source, limit, report=report)
        if weights is not None:
            data.weights = aligned(weights, data.source.n_rows, limit, "sample_weight")
        part = fingerprint(data) if data.source.n_rows else None
    is_repeated = part in fitted._parts
    if is_repeated and not again:
        return True
    fitted.partial_fit(source, sample_weight=weights)
    if part is not None:
        fitted._parts = record_part(fitted._parts, part)
        fitted._status = replace(fitted._status, n_reads=fitted._status.n_reads + data.n_passes)
    return is_repeated


def _open_part(
    fitted: Any, data: str, columns: str | None, sample_weight: str | None, given: Any
) -> tuple[Any, Any]:
    """The rows and their weights. The fit's column of weights holds unless another is named."""
    reading = given.over(fitted._columns.reading)
    weight_column = fitted._weight_column if sample_weight is None else sample_weight
    if not weight_column:
        return open_for_model(fitted, data, columns, reading, ()), None
    try:
        weights = open_source(data, quote(weight_column), reading)
    except BadValueError as error:
        if sample_weight is not None:
            raise
        raise BadValueError(
            f"{error} The model was fitted with the weights in {weight_column!r}. Name another column with "
            "--sample-weight, or give each row the weight 1 with --sample-weight ''."
        ) from error
    return open_for_model(fitted, data, columns, reading, [weight_column]), weights


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
