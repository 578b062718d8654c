"""The `streamrobust` command. The library is imported inside each command, which keeps `--help` quick."""

import json
import sys
import time
import warnings
from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated, Any

import typer

from streamrobust._errors import BadValueError, UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

RESULT_KIND = "result"
RESULT_VERSION = 1

Data = Annotated[str, typer.Argument(metavar="DATA", help="A Zarr array's path or URL, or a .npy file.")]
ModelOut = Annotated[str, typer.Option(metavar="MODEL", help="Where to save the model, as a Zarr group.")]
Seed = Annotated[int | None, typer.Option(help="A seed, for a repeatable fit.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output at --out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
MemoryLimit = Annotated[str, typer.Option(metavar="SIZE", help="Working memory for all threads together.")]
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
    max_contamination: Annotated[float, typer.Option(help="The largest share of rows to drop.")] = 0.25,
    model: Annotated[str, typer.Option(help="auto, gaussian or heavy-tailed.")] = "auto",
    assume_centered: Annotated[bool, typer.Option("--assume-centered", help="Fix the mean at zero.")] = False,
    sample_size: Annotated[
        str, typer.Option(metavar="ROWS", help="Rows to learn on; with 0, every step reads the data.")
    ] = "auto",
    max_passes: Annotated[int, typer.Option(help="How many times the data may be read.")] = 200,
    nan_policy: Annotated[str, typer.Option(help="omit or raise, for rows with NaN or infinity.")] = "omit",
    memory_limit: MemoryLimit = "512MB",
    random_state: Seed = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a robust mean and covariance, and save the model."""
    from streamrobust import RobustCovariance
    from streamrobust._covariance.saving import KIND
    from streamrobust._io.output import check_target

    check_target(out, KIND, overwrite, [data])
    started = time.perf_counter()
    fitted = RobustCovariance(
        max_contamination=max_contamination,
        model=model,
        assume_centered=assume_centered,
        sample_size=_count_or_word(sample_size),
        max_passes=max_passes,
        nan_policy=nan_policy,
        memory_limit=memory_limit,
        progress="auto" if progress is None else progress,
        random_state=random_state,
    ).fit(data)
    fitted.save(out, overwrite)
    names = "n_samples", "n_features_in", "n_outliers", "n_missing", "model", "rank", "converged", "n_passes"
    _summarize({name: getattr(fitted, f"{name}_") for name in names}, started, out, as_json)


@app.command()
def network(
    x: Annotated[str, typer.Argument(metavar="X", help="The inputs, in any form that DATA may have.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="One target for each row of X.")],
    out: ModelOut,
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
    random_state: Seed = None,
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a one-hidden-layer network, and save the model."""
    from streamrobust import ShallowNetRegressor
    from streamrobust._io.output import check_target
    from streamrobust._network.saving import KIND

    check_target(out, KIND, overwrite, [x, y] if mask is None else [x, y, mask])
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
        progress="auto" if progress is None else progress,
        random_state=random_state,
    ).fit(x, y)
    fitted.save(out, overwrite)
    names = "n_samples", "n_features_in", "n_outliers", "n_missing", "converged", "n_iter", "n_passes"
    facts, weights = {name: getattr(fitted, f"{name}_") for name in names}, fitted.network_.weights
    _summarize(
        {**facts, "n_neurons": len(weights), "n_weights": int((weights != 0).sum())}, started, out, as_json
    )


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _read_mask(location: str) -> Any:
    from streamrobust._io.opening import open_table

    source = open_table(location)
    if source.n_rows > source.n_columns:
        raise BadValueError(
            f"The mask has {source.n_rows:,} rows and {source.n_columns:,} columns. "
            "It needs a row for each neuron, and a column for each of X's."
        )
    return source.read(0, source.n_rows)


@app.command()
def apply(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")],
    data: Data,
    out: Annotated[str, typer.Option(metavar="RESULT", help="Where to write the results, as a Zarr group.")],
    memory_limit: MemoryLimit = "512MB",
    progress: ShowProgress = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write each row's score, distance and outlier flag; or, for a network, its prediction."""
    from streamrobust import RobustCovariance, load
    from streamrobust._covariance import model as covariances
    from streamrobust._engine.memory import parse_memory
    from streamrobust._engine.progress import progress_bar
    from streamrobust._engine.storing import store_rows
    from streamrobust._io.output import MARK, RecordWriter, check_target, staged
    from streamrobust._network import network as networks

    check_target(out, RESULT_KIND, overwrite, [model, data])
    started, limit, fitted = time.perf_counter(), parse_memory(memory_limit), load(model)
    source = fitted._open(data)
    attributes: dict[str, Any] = {MARK: RESULT_KIND, "format_version": RESULT_VERSION}
    if isinstance(fitted, RobustCovariance):
        attributes["offset"], fields, results = fitted.offset_, covariances.RESULT, fitted._model.results
    else:
        fields, results = networks.RESULT, partial(networks.results, fitted.network_)
    bar = progress_bar("auto" if progress is None else progress)
    with staged(out, RESULT_KIND, overwrite) as folder, bar as report:
        writer = RecordWriter(folder, attributes, source.n_rows, fields)
        counts = store_rows(source, results, writer, limit, report)
    summary = {"n_samples": source.n_rows, "n_outliers": counts["outlier"], "n_missing": counts["missing"]}
    if not isinstance(fitted, RobustCovariance):
        del summary["n_outliers"]
    if counts["missing"]:
        warnings.warn(
            f"{counts['missing']:,} rows hold NaN or infinity, and their results are NaN.", stacklevel=1
        )
    _summarize(summary, started, out, as_json)


_LABELS = {
    "n_samples": "rows",
    "n_features_in": "columns",
    "n_outliers": "outliers",
    "n_missing": "incomplete",
    "n_iter": "steps",
    "n_passes": "passes",
    "n_neurons": "neurons",
    "n_weights": "weights",
    "out": "written to",
}


def _summarize(facts: dict[str, Any], started: float, out: str, as_json: bool) -> None:
    facts = {**facts, "seconds": round(time.perf_counter() - started, 2), "out": out}
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        text = ("yes" if value else "no") if isinstance(value, bool) else value
        print(f"{_LABELS.get(name, name):<12}{f'{text:,}' if isinstance(text, int) else _printable(text)}")


def _printable(value: object) -> str:
    """Escape control characters, so that a path or a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {_printable(message)}", file=sys.stderr)


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="streamrobust")
        except UserError as error:
            print(f"error: {_printable(error)}", file=sys.stderr)
            sys.exit(2)
