"""What all estimators share: options, columns, status, saving and the report."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter, progress_bar
from streamrobust._engine.rowwise import RowFunction, RowResult, map_rows
from streamrobust._errors import BadValueError
from streamrobust._fit.status import FACTS, Status
from streamrobust._formats.contents import as_name
from streamrobust._io.kept import Kept
from streamrobust._io.models import write_model
from streamrobust._io.opening import check_columns, open_table
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source
from streamrobust._options import plain_options
from streamrobust._report.page import Page, check_report, write_page

Stored = tuple[dict[str, np.ndarray], dict[str, Any]]  # a model's arrays and attributes


class Ranking(NamedTuple):
    scores: RowFunction  # lower is more abnormal,
    offset: float  # and a row below this is flagged


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on, and that new data must have."""

    count: int
    names: tuple[str, ...]
    owner: str
    memory_limit: int | str
    reading: Reading
    by_name: bool  # whether the fitted table had others too, such as its weights

    @property
    def aside(self) -> tuple[str, ...]:
        """Further columns that new data must have."""
        return ()

    @property
    def labels(self) -> np.ndarray:
        return np.array(self.names or range(self.count), object)

    def open(self, X: Any, reading: Reading | None = None, keep: Sequence[str] = ()) -> Source:
        """The columns to `keep` are no part of the data, unless the model was fitted on them."""
        source = open_table(X, self.names, (reading or Reading()).over(self.reading), keep, self.by_name)
        check_columns(source, self.count, self.names, self.owner)
        return source

    def map(self, X: Any, function: RowFunction) -> RowResult:
        return map_rows(self.open(X), function, parse_memory(self.memory_limit))


class Estimator(BaseEstimator):
    KIND: ClassVar[str]  # of its stored form,
    FORMAT_VERSION: ClassVar[int]  # the newest
    OPTIONS: ClassVar[type]  # the dataclass that checks its options

    memory_limit: int | str
    progress: bool | str
    n_features_in_: int

    def _stored(self) -> Stored:
        """What its kind stores, beside or in place of what `save` stores for all kinds."""
        raise NotImplementedError

    def _restore(self, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> None:
        """The reverse of `_stored`."""
        raise NotImplementedError

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        raise NotImplementedError

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        """What `apply` writes for a block of rows, with these further fields; and the result's attributes."""
        raise NotImplementedError

    def _ranking(self) -> Ranking:
        raise BadValueError(f"A {self.KIND} does not rank its rows. Leave --top out.")

    def _imputer(self) -> RowFunction:
        raise BadValueError(f"A {self.KIND} cannot fill gaps. Pass one that `streamrobust covariance` wrote.")

    def _plain_params(self) -> dict[str, Any]:
        return plain_options(self.get_params(deep=False))

    @classmethod
    def _of_params(cls, params: Mapping[str, Any]) -> Self:
        return cls(**params)

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the fitted model as a Zarr group, for `streamrobust.load`."""
        check_is_fitted(self)
        arrays, attributes = self._saved()
        write_model(path, self.KIND, attributes.pop("format_version"), arrays, attributes, overwrite)

    def _saved(self) -> Stored:
        (arrays, own), status = self._stored(), self._status
        shared = {
            "params": self._plain_params(),
            "notes": {"warnings": status.warnings, **own.pop("notes", {})},
            "fitted": {f"{name}_": getattr(status, name) for name in FACTS} | own.pop("fitted", {}),
            "feature_names": list(self._columns.names),
        }
        if given := self._reading.given():
            shared["reading"] = given
        if self._by_name:
            shared["by_name"] = True
        return arrays, {"format_version": self.FORMAT_VERSION} | shared | own

    @classmethod
    def _loaded(cls, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> Self:
        estimator, fitted = cls._of_params(attributes["params"]), attributes["fitted"]
        facts = {name: fitted[f"{name}_"] for name in FACTS}
        status = Status(**facts, warnings=attributes.get("notes", {}).get("warnings", []))
        estimator._take_status(
            status, tuple(attributes["feature_names"]), Reading.of(**attributes.get("reading", {}))
        )
        estimator._by_name = attributes.get("by_name", False)
        with single_threaded_blas():
            estimator._restore(arrays, attributes)
        return estimator

    def report(
        self,
        X: Any,
        path: str | os.PathLike,
        y: Any = None,
        *,
        keep: Sequence[str] = (),
        overwrite: bool = False,
    ) -> None:
        """Write one self-contained HTML page about the model and the rows of `X`, in one pass.

        The rows that it lists are shown with their cells in the columns `keep`, such as an id.
        """
        check_is_fitted(self)
        check_report(path, overwrite, X, y)
        keep = [str(as_name(name)) for name in ([keep] if isinstance(keep, str) else keep)]
        source = self._columns.open(X, keep=keep)
        names = self._columns.names or source.names or [f"column {j}" for j in source.labels]
        with self._working() as report:
            data = Passes(source, parse_memory(self.memory_limit), report=report)
            if not data.source.n_rows:
                raise BadValueError(
                    "The data has no rows to report on. Pass the rows that were fitted, or new ones."
                )
            write_page(path, overwrite, self._page(data, y, names, Kept.of(source, keep)))

    def _options(self) -> Any:
        return self.OPTIONS(**self.get_params(deep=False))

    @contextmanager
    def _working(self) -> Iterator[Reporter]:
        with progress_bar(self.progress) as report, single_threaded_blas():
            yield report

    def _take_status(
        self, status: Status, names: tuple[str, ...] | None, reading: Reading, by_name: bool = False
    ) -> None:
        """Begin a fitted or loaded state, and shed any earlier one."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._status, self._reading, self._by_name = status, reading, by_name
        for name in FACTS:
            setattr(self, f"{name}_", getattr(status, name))
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _warn(self, problems: Sequence[str]) -> None:
        """Give the fit's warnings, of which `problems` say why it has not converged."""
        for message in self._status.warnings:
            warnings.warn(message, ConvergenceWarning if message in problems else UserWarning, stacklevel=3)

    @property
    def _columns(self) -> Columns:
        check_is_fitted(self)
        names = tuple(getattr(self, "feature_names_in_", ()))
        return Columns(
            self.n_features_in_, names, type(self).__name__, self.memory_limit, self._reading, self._by_name
        )
