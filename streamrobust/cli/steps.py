"""The steps that several commands share."""

import csv
import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from streamrobust._errors import BadValueError


@contextmanager
def importing() -> Iterator[None]:
    """For a command's slow imports, which follow its checks.

    They make many objects that last as long as the process. The garbage collector would go through those
    again and again, so it rests meanwhile, and is told to pass over them afterwards.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def cluster_and_progress(
    scheduler: str | None, progress: bool | None
) -> Iterator[Callable[[str, float], None]]:
    """Connect to the Dask cluster, if one is named, and yield the function that moves the progress bar."""
    from streamrobust._engine.progress import progress_bar
    from streamrobust._engine.scheduling import connected

    with connected(scheduler), progress_bar("auto" if progress is None else progress) as report:
        yield report


def fit_and_save(
    estimator: Any,
    X: Any,
    y: Any,
    out: str,
    report: str | None,
    overwrite: bool,
    scheduler: str | None,
    keep: Sequence[str] = (),
    **weights: Any,
) -> None:
    from streamrobust._engine.scheduling import connected

    with connected(scheduler):
        estimator.fit(X, y, **weights).save(out, overwrite)
        if report is not None:
            estimator.report(X, report, y, keep=keep, overwrite=overwrite)


def reading_of(
    missing_values: str | None,
    band_axis: int | None,
    encoding: str | None,
    separator: str | None,
    header: bool | None,
    skip_rows: int | None,
    comment: str | None,
) -> Any:
    from streamrobust._io.reading import Reading

    return Reading.of(_items(missing_values), band_axis, encoding, separator, header, skip_rows, comment)


def open_source(data: str, columns: str | None, reading: Any, keep: Sequence[str] = ()) -> Any:
    """Open the data once, for the fit and the report. A number among the columns is a name if one is so."""
    from streamrobust._io.opening import open_typed

    return open_typed(data, _items(columns), reading, keep)


def open_for_model(fitted: Any, data: str, columns: str | None, reading: Any, keep: Sequence[str]) -> Any:
    """Open data for a model, whose columns and way of reading hold unless others are given."""
    reading = reading.over(fitted._columns.reading)
    if columns is None:
        return fitted._columns.open(data, reading, keep)
    source = open_source(data, columns, reading, [*keep, *fitted._columns.aside])
    return fitted._columns.open(source, reading)


def write_records(
    source: Any, function: Any, attributes: dict, kept: Any, job: Any, top: int | None, ranking: Any
) -> Counter:
    """Write each row's record, or those of the `top` rows by the `ranking`. Returns what was counted."""
    from streamrobust._engine.outputs import write_chosen, write_results
    from streamrobust._engine.passes import Passes
    from streamrobust._kernels.floats import as_floats
    from streamrobust._model.worst import worst_rows

    if top is None:
        return write_results(source, function, attributes, kept, job)
    data = Passes(source, job.memory_limit, report=job.report)
    worst = worst_rows(data, ranking.scores, ranking.offset, top, ranking.priorities)
    write_chosen(source, worst.numbers, function(as_floats(worst.rows)), attributes, kept, job)
    return Counter(outlier=worst.n_flagged, missing=worst.n_missing)


def covariance_model(fitted: Any, purpose: str) -> Any:
    from streamrobust import Monitor, RobustCovariance

    if isinstance(fitted, Monitor):
        raise BadValueError(f"A {fitted.KIND} cannot {purpose}. Use it with `streamrobust episodes`.")
    if not isinstance(fitted, RobustCovariance):
        raise BadValueError(
            f"A {fitted.KIND} cannot {purpose}. Pass a model that `streamrobust covariance` wrote without "
            "--by."
        )
    return fitted


def quote(name: str) -> str:
    """The name as a list of one column, whatever commas the name has."""
    return '"{}"'.format(name.replace('"', '""'))


def names_in(text: str | None) -> list[str]:
    return _items(text) or []


def _items(text: str | None) -> list[str] | None:
    return None if text is None else next(csv.reader([text], skipinitialspace=True), [])


def count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@contextmanager
def run_options(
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
