"""The steps that several commands share."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def running(scheduler: str | None, progress: bool | None) -> Iterator[Callable[[str, float], None]]:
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
) -> None:
    from streamrobust._engine.scheduling import connected

    with connected(scheduler):
        estimator.fit(X, y).save(out, overwrite)
        if report is not None:
            estimator.report(X, report, y, keep=keep, overwrite=overwrite)


def check_outputs(out: str, kind: str, report: str | None, overwrite: bool, *inputs: str | None) -> None:
    from streamrobust._io.output import check_target
    from streamrobust._report.page import check_report

    check_target(out, kind, overwrite, filter(None, inputs))
    if report is not None:
        check_report(report, overwrite, out, *inputs)


def reading_of(missing_values: str | None, band_axis: int | None, encoding: str | None) -> Any:
    from streamrobust._io.reading import Reading

    return Reading.of(_items(missing_values), band_axis, encoding)


def opened(data: str, columns: str | None, reading: Any, keep: Sequence[str] = ()) -> Any:
    """Open the data once, for the fit and the report. A number among the columns is a name if one is so."""
    from streamrobust._io.opening import open_typed

    return open_typed(data, _items(columns), reading, keep)


def opened_for(fitted: Any, data: str, columns: str | None, reading: Any, keep: Sequence[str]) -> Any:
    """Open data for a model, whose columns and way of reading hold unless others are given."""
    reading = reading.over(fitted._columns.reading)
    if columns is None:
        return fitted._columns.open(data, reading, keep)
    return fitted._columns.open(opened(data, columns, reading, keep), reading)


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
