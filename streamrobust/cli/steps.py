"""The steps that several commands share."""

import csv
import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from streamrobust.cli.checks import KindCheck

if TYPE_CHECKING:
    from streamrobust._fitted.base import Fitted

T = TypeVar("T", bound="Fitted")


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


def show_warnings(fitted: Any) -> None:
    for message in fitted.status.warnings:
        warnings.warn(message, stacklevel=1)


def fit_and_save(
    fit: Callable[[], T],
    source: Any,
    out: str,
    report: str | None,
    overwrite: bool,
    scheduler: str | None,
    keep: Sequence[str] = (),
    y: Any = None,
) -> T:
    """`source`, `keep` and `y` are for the report."""
    from streamrobust._engine.scheduling import connected
    from streamrobust._store.files import write_model

    with connected(scheduler):
        fitted = fit()
        show_warnings(fitted)
        write_model(out, fitted, overwrite)
        if report is not None:
            fitted.write_report(source, report, y, keep, overwrite)
    return fitted


def load_model(location: str, check_kind: KindCheck) -> tuple[Any, str | None]:
    """The model and its revision. Reading it imports the code of its kind."""
    with importing():
        from streamrobust._store.files import read_model

        fitted, revision = read_model(location)
    check_kind(fitted.KIND)
    return fitted, revision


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
    with importing():
        from streamrobust._io.opening import open_typed

    return open_typed(data, _items(columns), reading, keep)


def open_for_model(fitted: Any, data: str, columns: str | None, reading: Any, keep: Sequence[str]) -> Any:
    """Open data for a model, whose columns and way of reading hold unless others are given."""
    reading = reading.over(fitted.columns.reading)
    if columns is None:
        return fitted.columns.open(data, reading, keep)
    source = open_source(data, columns, reading, [*keep, *fitted.columns.aside])
    return fitted.columns.open(source, reading)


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


def for_this_run(fitted: Any, memory_limit: str | None, progress: bool | None) -> Any:
    """The model with the command's memory limit, if there is one, and its progress bar."""
    return fitted.with_params(
        memory_limit=memory_limit or fitted.params["memory_limit"],
        progress="auto" if progress is None else progress,
    )
