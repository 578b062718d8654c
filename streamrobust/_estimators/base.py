"""What all estimators share: options, status, saving and the report."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter, progress_bar
from streamrobust._engine.rowwise import RowFunction
from streamrobust._errors import BadValueError, without_secrets
from streamrobust._estimators.columns import Columns
from streamrobust._fit.status import Status
from streamrobust._formats.contents import as_name
from streamrobust._io.kept import Kept
from streamrobust._io.output import normal_location
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source
from streamrobust._options import plain_options
from streamrobust._report.frame import KEPT, framed
from streamrobust._report.page import Page, check_report, write_page
from streamrobust._report.terms import Terms
from streamrobust._store.contents import Contents, Header
from streamrobust._store.files import write_model

# An estimator with a lock among its attributes could be neither pickled nor copied.
_LOCKS: WeakKeyDictionary["Estimator", threading.RLock] = WeakKeyDictionary()


class Ranking(NamedTuple):
    scores: RowFunction  # lower is more abnormal
    offset: float  # a row with a lower score is flagged
    priorities: RowFunction | None = None  # rows with a higher one come first, whatever their scores


class Estimator(BaseEstimator):
    KIND: ClassVar[str]  # of its stored form
    OPTIONS: ClassVar[type]  # the dataclass that checks its options

    memory_limit: int | str
    progress: bool | str
    n_features_in_: int
    _revisions: Mapping[str, str | None] = {}  # what each place held when this fit was loaded or saved there
    _is_updated: bool  # whether `partial_fit` has been called since the fit or `load`

    def _contents(self) -> Contents:
        """What `save` stores."""
        raise NotImplementedError

    def _restore(self, contents: Any) -> None:
        """Take on the fitted state from the result of `_contents`. Its header has been taken on already."""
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
        """Write the fitted model as a Zarr store, which `load` opens.

        Parameters
        ----------
        path : path or URL
            Where to write it, such as "model.zarr". It is written whole or not at all.
        overwrite : bool, default=False
            Replace a model that is there.

        Raises
        ------
        FileExistsError
            If `path` is taken, and may not be replaced.
        OSError
            After `partial_fit`, if another writer has saved a model at `path` since this one was loaded from
            there or saved there. Load that model, and update it again.
        """
        with self._lock():
            check_is_fitted(self)
            replaces = self._revisions.get(_place(path)) if self._is_updated else None
            self._note_revision(path, write_model(path, self.KIND, self._contents(), overwrite, replaces))

    def _note_revision(self, path: str | os.PathLike, revision: str | None) -> None:
        self._revisions = {**self._revisions, _place(path): revision}

    def _lock(self) -> threading.RLock:
        """Threads that share the estimator hold this while they fit, update or save it."""
        return _LOCKS.setdefault(self, threading.RLock())

    def _header(self) -> Header:
        return Header(self._plain_params(), self._status, self._columns.names, self._reading)

    @classmethod
    def _of_contents(cls, contents: Contents) -> Self:
        header = contents.header
        estimator = cls._of_params(header.params)
        estimator._take_status(header.status, header.feature_names, header.reading)
        estimator._restore(contents)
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
        """Write an HTML page about the model and some rows. It needs the `plot` extra.

        The page needs no other file. Unlike a saved model, it quotes the values of the rows that it lists.

        Parameters
        ----------
        X : table
            The fitted rows or new ones, in any form that `open_data` accepts.
        path : path
            The file to write, such as "report.html".
        y : vector or str, default=None
            The targets, for a regressor. `RobustLinearRegression` needs them only if `X` lacks the column
            that was its target.
        keep : list of str, default=()
            Further columns, such as an id, to show with the rows that the page lists. A `Monitor` shows them
            for each episode's first row. Not for a network.
        overwrite : bool, default=False
            Replace an earlier report.
        """
        check_is_fitted(self)
        check_report(path, overwrite, X, y)
        keep = [str(as_name(name)) for name in ([keep] if isinstance(keep, str) else keep)]
        with self._working() as report:
            write_page(path, overwrite, self._page_about(X, y, keep, report))

    def _page_about(self, X: Any, y: Any, keep: Sequence[str], report: Reporter) -> Page:
        source = self._columns.open(X, keep=keep)
        source.require_order("the report would name the wrong rows")
        data = self._report_passes(source, report)
        page = self._page(data, y, self._shown_names(source), Kept.of(source, keep))
        return self._framed(page, data.source, y, keep)

    def _framed(self, page: Page, source: Source, y: Any, keep: Sequence[str]) -> Page:
        return framed(page, source, dict.fromkeys(keep, KEPT) | self._roles(y))

    def _roles(self, y: Any) -> dict[str, str]:
        """By name, what the model does with columns that are not among its own, in a report's words."""
        roles = dict.fromkeys(self._columns.aside, "used for the categories")
        targets = y.names if isinstance(y, Source) else [getattr(y, "name", None)]
        return roles | {name: "used as the target" for name in targets or () if isinstance(name, str)}

    def _shown_names(self, source: Source) -> Sequence[str]:
        noun = Terms.of(source.image_shape).column
        return self._columns.names or source.names or [f"{noun} {j}" for j in source.labels]

    def _report_passes(self, source: Source, report: Reporter) -> Passes:
        data = Passes(source, parse_memory(self.memory_limit), report=report)
        if not data.source.n_rows:
            raise BadValueError(
                "The data has no rows to report on. Pass the rows that were fitted, or new ones."
            )
        return data

    def _options(self) -> Any:
        return self.OPTIONS(**self.get_params(deep=False))

    @contextmanager
    def _working(self) -> Iterator[Reporter]:
        with progress_bar(self.progress) as report, single_threaded_blas():
            yield report

    def _take_status(
        self, status: Status, names: tuple[str, ...] | None, reading: Reading, by_name: bool = False
    ) -> None:
        """Begin a fitted or loaded state, and delete the attributes of any earlier one."""
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        self._reading = reading
        self._by_name = by_name
        self._is_updated = False
        self._replace_status(status)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _replace_status(self, status: Status) -> None:
        self._status = status
        self.converged_ = status.converged
        self.n_samples_ = status.n_samples
        self.n_outliers_ = status.n_outliers
        self.n_missing_ = status.n_missing
        self.n_passes_ = status.n_passes
        self.history_ = status.history

    def _note_passes(self, n_passes: int) -> None:
        """Of an update that has read its rows, and found that they were counted already."""
        self._replace_status(replace(self._status, n_passes=n_passes, n_reads=n_passes))

    def _warn(self, problems: Sequence[str]) -> None:
        """Give the fit's warnings, of which `problems` say why it has not converged."""
        for message in self._status.warnings:
            warnings.warn(message, ConvergenceWarning if message in problems else UserWarning, stacklevel=3)

    @property
    def _columns(self) -> Columns:
        check_is_fitted(self)
        return Columns(
            count=self.n_features_in_,
            names=tuple(getattr(self, "feature_names_in_", ())),
            owner=type(self).__name__,
            memory_limit=self.memory_limit,
            reading=self._reading,
            by_name=self._by_name,
        )


def _place(path: str | os.PathLike) -> str:
    return without_secrets(normal_location(path)) if isinstance(path, str | os.PathLike) else ""
