"""The commands that follow a stream: `compare` and `update`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from streamrobust.cli import flags
from streamrobust.cli.facts import batch_facts, fit_facts
from streamrobust.cli.steps import covariance_model, open_for_model, open_source, quote, reading_of
from streamrobust.cli.terminal import summarize

ModelsLimit = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Working memory. By default, the fit's.")
]


def compare(
    model: flags.SavedModel,
    data: flags.Data,
    fail_if_odd: Annotated[
        bool, typer.Option("--fail-if-odd", help="Exit with status 1 if any batch is odd.")
    ] = False,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    memory_limit: ModelsLimit = None,
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    as_json: flags.AsJson = False,
) -> None:
    """Score new rows in batches, against those that a model was fitted on, and list the odd ones."""
    started = time.perf_counter()
    fitted = covariance_model(model, "compare batches")
    fitted._baseline()  # refuse at once
    source = open_for_model(fitted, data, columns, reading_of(missing_values, band_axis, encoding), ())
    with _run_options(fitted, memory_limit, scheduler, progress):
        batches = fitted.compare(source)
    n_rows = int(batches["stop"].to_numpy().max(initial=0))
    facts = {"n_samples": n_rows, **batch_facts(batches, source.labels)}
    summarize(facts, started, None, as_json)
    if fail_if_odd and facts["odd_batches"]:
        raise typer.Exit(1)


def update(
    model: flags.SavedModel,
    data: flags.Data,
    sample_weight: flags.SampleWeight = None,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    memory_limit: ModelsLimit = None,
    scheduler: flags.Scheduler = None,
    progress: flags.ShowProgress = None,
    as_json: flags.AsJson = False,
) -> None:
    """Let further rows count. The model is replaced whole, or not at all."""
    from streamrobust._io.output import check_target

    started = time.perf_counter()
    fitted = covariance_model(model, "be updated")
    fitted._current("take more rows")  # refuse at once
    check_target(model, fitted.KIND, True, [data])
    reading = reading_of(missing_values, band_axis, encoding).over(fitted._columns.reading)
    aside = [sample_weight] if sample_weight else []
    source = open_for_model(fitted, data, columns, reading, aside)
    weights = None if sample_weight is None else open_source(data, quote(sample_weight), reading)
    with _run_options(fitted, memory_limit, scheduler, progress):
        fitted.partial_fit(source, sample_weight=weights)
    fitted.save(model, overwrite=True)
    summarize(fit_facts(fitted, source.labels), started, model, as_json)


@contextmanager
def _run_options(
    fitted: Any, memory_limit: str | None, scheduler: str | None, progress: bool | None
) -> Iterator[None]:
    """Set the model's memory limit and progress bar for this run only, and connect to the cluster."""
    from streamrobust._engine.scheduling import connected

    stored = {"memory_limit": fitted.memory_limit, "progress": fitted.progress}
    fitted.set_params(
        memory_limit=memory_limit or fitted.memory_limit, progress="auto" if progress is None else progress
    )
    with connected(scheduler):
        yield
    fitted.set_params(**stored)
