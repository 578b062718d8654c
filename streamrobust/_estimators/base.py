"""What all estimators share. Each is a thin scikit-learn layer over a model of `_fitted`."""

import copy
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Generic, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._errors import without_secrets
from streamrobust._fit.status import Status
from streamrobust._fitted.base import Fitted, Update
from streamrobust._io.output import normal_location
from streamrobust._options import plain_options
from streamrobust._store.files import write_model

F = TypeVar("F", bound=Fitted)

# An estimator with a lock among its attributes could be neither pickled nor copied.
_LOCKS: WeakKeyDictionary["Estimator", threading.RLock] = WeakKeyDictionary()


class Estimator(BaseEstimator, Generic[F]):
    _last_fit: F  # as it was fitted or loaded; see `_fitted`
    _revisions: Mapping[str, str | None] = {}  # what each place held when this fit was loaded or saved there
    _is_updated: bool  # whether `partial_fit` has been called since the fit or `load`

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
            fitted = self._fitted
            replaces = self._revisions.get(_place(path)) if self._is_updated else None
            self._note_revision(path, write_model(path, fitted, overwrite, replaces))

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
        self._fitted.write_report(X, path, y, keep, overwrite)

    @property
    def _fitted(self) -> F:
        """The model, with whatever the user has set since the fit."""
        check_is_fitted(self)
        return self._last_fit.with_params(**self._plain_params())

    @property
    def _status(self) -> Status:
        return self._last_fit.status

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn would inspect the signature in each `get_params`, so for each call and category."""
        return super()._get_param_names()

    def _plain_params(self) -> dict[str, Any]:
        return plain_options(self.get_params(deep=False))

    @classmethod
    def _of(cls, fitted: F) -> Self:
        estimator = cls(**fitted.params)
        estimator._take(fitted)
        return estimator

    def _take(self, fitted: F) -> None:
        """Set the fitted attributes, and delete any earlier ones. Each class adds its own."""
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        self._last_fit = fitted
        self._is_updated = False
        status = fitted.status
        self.converged_ = status.converged
        self.n_samples_ = status.n_samples
        self.n_outliers_ = status.n_outliers
        self.n_missing_ = status.n_missing
        self.n_passes_ = status.n_passes
        self.history_ = status.history
        self.n_features_in_ = fitted.n_features
        if fitted.header.feature_names:
            self.feature_names_in_ = np.array(fitted.header.feature_names, dtype=object)

    def _take_fit(self, fitted: F) -> None:
        with single_threaded_blas():
            self._take(fitted)
        self._revisions = {}  # a new fit goes on from no saved model

    def _take_part(self, update: Update[F]) -> None:
        if update.has_counted:
            updated = copy.copy(self)
            with single_threaded_blas():
                updated._take(update.fitted)
            self.__dict__ = updated.__dict__  # in one step, since other threads may be scoring rows
        self._is_updated = True

    def _warn(self) -> None:
        for message in self._status.warnings:
            category = ConvergenceWarning if message in self._status.problems else UserWarning
            warnings.warn(message, category, stacklevel=3)

    def _note_revision(self, path: str | os.PathLike, revision: str | None) -> None:
        self._revisions = {**self._revisions, _place(path): revision}

    def _lock(self) -> threading.RLock:
        """Threads that share the estimator hold this while they fit, update or save it."""
        return _LOCKS.setdefault(self, threading.RLock())


def _place(path: str | os.PathLike) -> str:
    return without_secrets(normal_location(path)) if isinstance(path, str | os.PathLike) else ""
