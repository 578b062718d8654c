"""The `streamrobust` command. The library is imported inside each command, which keeps `--help` quick."""

import csv
import sys
import time
import warnings
from importlib.metadata import version as installed_version
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError, UserError
from streamrobust._terminal import printable, show_warning, summarize

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A Zarr, Parquet, CSV, TSV, HDF5 or .npy path, or a URL.")
]
ModelOut = Annotated[str, typer.Option(metavar="MODEL", help="Where to save the model, as a Zarr group.")]
Columns = Annotated[
    str | None,
    typer.Option(metavar="A,B,...", help="Names, or positions from 0. By default, all numeric ones."),
]
Report = Annotated[
    str | None, typer.Option(metavar="FILE.html", help="Also write a report, in one more pass.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Resume = Annotated[str | None, typer.Option(metavar="DIR", help="Keep each pass here, and resume from it.")]
Seed = Annotated[int | None, typer.Option(help="A seed, for a repeatable fit.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier outputs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
MemoryLimit = Annotated[
    str, typer.Option(metavar="SIZE", help="Working memory for all threads together, or for each worker.")
]
ShowProgress = Annotated[
    bool | None, typer.Option("--progress/--no-progress", help="Show a bar. By default, only on a terminal.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(installed_version("streamrobust"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Statistics that survive bad rows, on data larger than memory."""


@app.command()
def demo() -> None:
    """Fit a generated store with hidden corruption, and compare the result with the truth."""
    from streamrobust._demo import run_demo

    run_demo()


@app.command()
def covariance(
    data: Data,
    out: ModelOut,
    columns: Columns = None,
    report: Report = None,
    max_contamination: Annotated[float, typer.Option(help="The largest share of rows to drop.")] = 0.25,
    model: Annotated[str, typer.Option(help="auto, gaussian or heavy-tailed.")] = "auto",
    assume_centered: Annotated[bool, typer.Option("--assume-centered", help="Fix the mean at zero.")] = False,
    sample_size: Annotated[
        str, typer.Option(metavar="ROWS", help="Rows to learn on; with 0, every step reads the data.")
    ] = "auto",
    max_passes: Annotated[int, typer.Option(help="How many times the data may be read.")] = 200,
    nan_policy: Annotated[str, typer.Option(help="omit or raise, for rows with NaN or infinity.")] = "omit",
    memory_limit: MemoryLimit = "512MB",
    scheduler: Scheduler = None,
    checkpoint: Resume = None,
    random_state: Seed = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a robust mean and covariance, and save the model."""
    from streamrobust import RobustCovariance
    from streamrobust._covariance.saving import KIND

    _check_outputs(out, KIND, report, overwrite, data, checkpoint)
    started = time.perf_counter()
    fitted = RobustCovariance(
        max_contamination=max_contamination,
        model=model,
        assume_centered=assume_centered,
        sample_size=_count_or_word(sample_size),
        max_passes=max_passes,
        nan_policy=nan_policy,
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    fitted._options()  # a wrong option is refused before a text file is parsed
    source = _opened(data, columns)
    _fit(fitted, source, None, out, report, overwrite, scheduler)
    names = "n_samples", "n_features_in", "n_outliers", "n_missing", "model", "rank", "converged", "n_passes"
    summarize({name: getattr(fitted, f"{name}_") for name in names}, started, out, as_json)


@app.command()
def network(
    x: Annotated[str, typer.Argument(metavar="X", help="The inputs, in any form that DATA may have.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="One target for each row of X.")],
    out: ModelOut,
    columns: Columns = None,
    report: Report = None,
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
    memory_limit: MemoryLimit = "512MB",
    scheduler: Scheduler = None,
    checkpoint: Resume = None,
    random_state: Seed = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a one-hidden-layer network, and save the model."""
    from streamrobust import ShallowNetRegressor, open_data
    from streamrobust._network.saving import KIND

    _check_outputs(out, KIND, report, overwrite, x, y, mask, checkpoint)
    started = time.perf_counter()
    fitted = ShallowNetRegressor(
        _count_or_word(neurons),
        activation=activation,
        negative_slope=negative_slope,
        mask=None if mask is None else _read_mask(mask),
        whiten=whiten,
        fit_bias=fit_bias,
        robust=robust,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        prune=None if prune is None else _count_or_word(prune),
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    )
    fitted._options()
    source, targets = _opened(x, columns), _opened(y, target)
    if x == y and columns is None and targets.names and source.names:
        source = open_data(
            source, columns=[j for j, name in enumerate(source.names) if name not in targets.names]
        )
    _fit(fitted, source, targets, out, report, overwrite, scheduler)
    names = "n_samples", "n_features_in", "n_outliers", "n_missing", "converged", "n_iter", "n_passes"
    facts, weights = {name: getattr(fitted, f"{name}_") for name in names}, fitted.network_.weights
    summarize(
        {**facts, "n_neurons": len(weights), "n_weights": int((weights != 0).sum())}, started, out, as_json
    )


@app.command()
def apply(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")],
    data: Data,
    out: Annotated[
        str, typer.Option(metavar="RESULT", help="A .parquet, .csv or .tsv file, or a Zarr group.")
    ],
    columns: Columns = None,
    memory_limit: MemoryLimit = "512MB",
    scheduler: Scheduler = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write each row's score, distance and outlier flag; or, for a network, its prediction."""
    from streamrobust import RobustCovariance, load
    from streamrobust._applying import result_kind, write_results
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.progress import progress_bar
    from streamrobust._engine.scheduling import connected
    from streamrobust._io.output import check_target

    check_target(out, result_kind(out), overwrite, [model, data])
    started, limit, fitted = time.perf_counter(), parse_memory(memory_limit), load(model)
    source = fitted._open(data if columns is None else _opened(data, columns))
    with connected(scheduler), progress_bar("auto" if progress is None else progress) as report:
        counts = write_results(fitted, source, out, overwrite, limit, report)
    summary = {"n_samples": source.n_rows, "n_outliers": counts["outlier"], "n_missing": counts["missing"]}
    if not isinstance(fitted, RobustCovariance):
        del summary["n_outliers"]
    if counts["missing"]:
        warnings.warn(
            f"{counts['missing']:,} rows hold NaN or infinity, so their results are NaN.", stacklevel=1
        )
    summarize(summary, started, out, as_json)


@app.command()
def convert(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Data in any form that DATA may have.")],
    out: Annotated[str, typer.Argument(metavar="OUT.zarr", help="Where to write the copy.")],
    columns: Columns = None,
    memory_limit: MemoryLimit = "512MB",
    scheduler: Scheduler = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Copy a table's numbers and column names to Zarr, which is faster to read again."""
    from streamrobust._applying import TABLE_KIND, write_copy
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.progress import progress_bar
    from streamrobust._engine.scheduling import connected
    from streamrobust._io.opening import open_table
    from streamrobust._io.output import check_target

    check_target(out, TABLE_KIND, overwrite, [table])
    started, limit = time.perf_counter(), parse_memory(memory_limit)
    source = open_table(_opened(table, columns))
    with connected(scheduler), progress_bar("auto" if progress is None else progress) as report:
        write_copy(source, out, overwrite, limit, report)
    summarize({"n_samples": source.n_rows, "n_features_in": source.n_columns}, started, out, as_json)


def _fit(
    estimator: Any, X: Any, y: Any, out: str, report: str | None, overwrite: bool, scheduler: str | None
) -> None:
    from streamrobust._engine.scheduling import connected

    with connected(scheduler):
        estimator.fit(X, y).save(out, overwrite)
        if report is not None:
            estimator.report(X, report, y, overwrite=overwrite)


def _check_outputs(out: str, kind: str, report: str | None, overwrite: bool, *inputs: str | None) -> None:
    from streamrobust._io.output import check_target
    from streamrobust._report.writing import check_report

    check_target(out, kind, overwrite, filter(None, inputs))
    if report is not None:
        check_report(report, overwrite, out, *inputs)


def _opened(data: str, columns: str | None) -> Any:
    """Open the data once, for the fit and the report. A number among the columns is a name if one is so."""
    from streamrobust._io.opening import open_typed

    return open_typed(
        data, None if columns is None else next(csv.reader([columns], skipinitialspace=True), [])
    )


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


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


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(prog_name="streamrobust")
        except UserError as error:
            print(f"error: {printable(error)}", file=sys.stderr)
            sys.exit(2)
