"""The `network` command."""

import time
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError
from streamrobust.cli import flags
from streamrobust.cli.checks import check_inputs, check_outputs, check_plots
from streamrobust.cli.facts import regressor_facts
from streamrobust.cli.steps import count_or_word, fit_and_save, importing, open_source, reading_of
from streamrobust.cli.terminal import summarize


def network(
    x: Annotated[str, typer.Argument(metavar="X", help="The inputs, in any form that DATA may have.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="One target for each row of X.")],
    out: flags.ModelOut,
    columns: flags.Columns = None,
    missing_values: flags.MissingValues = None,
    band_axis: flags.BandAxis = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    comment: flags.Comment = None,
    report: flags.Report = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Y's column. If X is the same file, the others are x.")
    ] = None,
    neurons: Annotated[
        str, typer.Option("--neurons", "--n-neurons", metavar="K", help="A number, or auto.")
    ] = "auto",
    activation: Annotated[str, typer.Option(help="relu, leaky_relu or squared_relu.")] = "relu",
    negative_slope: Annotated[float, typer.Option(help="The slope of leaky_relu below zero.")] = 0.01,
    mask: Annotated[
        str | None, typer.Option(metavar="FILE", help="A 0/1 table: the columns that each neuron may use.")
    ] = None,
    whiten: Annotated[bool, typer.Option(help="Whiten x, or declare it white.")] = True,
    fit_bias: Annotated[bool, typer.Option(help="Fit biases and an intercept.")] = True,
    robust: Annotated[bool, typer.Option(help="Drop rows with an outlying x or a wrong y.")] = True,
    solver: Annotated[str, typer.Option(help="newton, heavy-ball or gd.")] = "newton",
    tol: Annotated[float, typer.Option(help="Stop when predictions move less, relative to y.")] = 1e-8,
    max_iter: Annotated[int, typer.Option(help="The most passes for refinement.")] = 200,
    prune: Annotated[
        str | None, typer.Option(metavar="R", help="The weights to keep for each neuron, or auto.")
    ] = None,
    memory_limit: flags.MemoryLimit = "512MB",
    scheduler: flags.Scheduler = None,
    checkpoint: flags.Resume = None,
    random_state: flags.Seed = None,
    progress: flags.ShowProgress = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.AsJson = False,
) -> None:
    """Fit a one-hidden-layer network, and save the model."""
    from streamrobust._fitted.kinds import NETWORK
    from streamrobust._network.options import Options

    options = Options(
        n_neurons=count_or_word(neurons),
        activation=activation,
        negative_slope=negative_slope,
        mask=None,
        whiten=whiten,
        fit_bias=fit_bias,
        robust=robust,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        prune=None if prune is None else count_or_word(prune),
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    reading = reading_of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    check_outputs(out, NETWORK, report, overwrite, x, y, mask, checkpoint)
    check_inputs(x, y, mask)
    check_plots(report)

    started = time.perf_counter()
    with importing():
        from streamrobust._io.opening import open_data

    if mask is not None:
        options = replace(options, mask=_read_mask(mask))
    source = open_source(x, columns, reading)
    targets = open_source(y, target, replace(reading, band_axis=None))
    if x == y and columns is None and targets.names and source.names:
        others = [j for j, name in enumerate(source.names) if name not in targets.names]
        source = open_data(source, columns=others)
    with importing():
        from streamrobust._fitted.fit_shallow_net import fit_shallow_net

    fit = partial(fit_shallow_net, source, targets, options)
    fitted = fit_and_save(fit, source, out, report, overwrite, scheduler, y=targets)
    facts = regressor_facts(fitted) | {
        "n_iter": len(fitted.status.history),
        "n_passes": fitted.status.n_passes,
    }
    weights = fitted.network.weights
    facts["n_neurons"] = len(weights)
    facts["n_weights"] = int((weights != 0).sum())
    summarize(facts, started, out, as_json)


def _read_mask(location: str) -> Any:
    from streamrobust._io.opening import open_table
    from streamrobust._kernels.floats import as_floats

    source = open_table(location)
    if source.n_rows > source.n_columns:
        raise BadValueError(
            f"The mask has {source.n_rows:,} rows and {source.n_columns:,} columns. "
            "It needs a row for each neuron, and a column for each of X's."
        )
    return as_floats(source.read(0, source.n_rows), source.columns)
