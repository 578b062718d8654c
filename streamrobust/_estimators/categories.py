"""A covariance model for each category of a table."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.memory import SAMPLE_SHARE, parse_memory, require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult
from streamrobust._engine.sharing import Share, run_together
from streamrobust._engine.steps import Steps
from streamrobust._errors import BadTypeError, BadValueError, listed
from streamrobust._estimators import frames
from streamrobust._estimators.base import Estimator, Ranking
from streamrobust._estimators.bookkeeping import Earlier
from streamrobust._estimators.columns import Columns
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.filled_frames import imputed
from streamrobust._estimators.messages import unreachable_rate
from streamrobust._fit.driver import update
from streamrobust._fit.options import check_per_category
from streamrobust._fit.plain import with_plain
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import check_size
from streamrobust._fit.status import Status
from streamrobust._fit.transformed import past_of
from streamrobust._fit.weights import Weighing
from streamrobust._formats.categories import Combination, Key
from streamrobust._formats.contents import as_name, find
from streamrobust._io.categories import By
from streamrobust._io.combinations import BySeveral
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table
from streamrobust._io.reading import Reading
from streamrobust._io.sources import DaskSource, Source
from streamrobust._model.categories import (
    FEWEST_MEMBERS,
    Census,
    Dispatch,
    category_name,
    census,
    dispatched_lines,
    fittable,
    sampled_rows,
)
from streamrobust._model.reasons import bad_cell_sizes, explained, lines_of
from streamrobust._options import draw_seed, is_count, plain_options
from streamrobust._report.categories import Category, categories_page
from streamrobust._report.page import Page
from streamrobust._store.contents import CategoriesContents
from streamrobust._store.document import CATEGORIES

Label = Key | Combination  # of a category
QUOTED = 3  # categories' own warnings are given, and the others counted


@dataclass(frozen=True)
class CategoryColumns(Columns):
    by: str | list[str]
    keys: tuple[Any, ...]

    @property
    def aside(self) -> tuple[str, ...]:
        return tuple(_as_list(self.by))

    def open(self, X: Any, reading: Reading | None = None, keep: Sequence[str] = ()) -> Source:
        if isinstance(X, Source) and X.features is not None:
            return X
        limit = parse_memory(self.memory_limit)
        by = _open_categories(super().open(X, reading, [*keep, *self.aside]), self.by, limit)
        found, _ = census(by, partial(Passes, memory_limit=limit))
        unknown = by.unknown(found, self.keys)
        for message in _left_out_warnings(found, unknown, "have no model", self.aside):
            warnings.warn(message, stacklevel=4)
        return by.labelled(self.keys)


class PerCategory(TransformerMixin, Estimator):
    """A `RobustCovariance` for each category of a table, such as each site.

    The fits share their reads of the data. Each row is then scored by the model of its own category. A
    category with fewer than 10 usable rows gets no model. Its rows count as missing, with a warning, as do
    those of a category that the fit has not seen.

    Parameters
    ----------
    estimator : RobustCovariance
        Its options hold for every category, but its `memory_limit` is for all together. It may not have a
        `batch_size`, a `half_life` or a `checkpoint`. ``set_params(estimator__false_alarm_rate=...)`` also
        works after the fit.
    by : str, int or list
        The column of categories, of any type: its name, or in a table without names its position. With a
        list of columns, each combination of their values is a category, and its key is a tuple, even for a
        list of one. A tuple is the label of one column, in a frame whose labels have several levels.

    Attributes
    ----------
    models_ : dict
        The fitted `RobustCovariance` of each category, by the category's key.
    converged_ : bool
        Whether every category's fit converged.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The rows that were dropped, in all categories.
    n_missing_ : int
        The rows that are missing, or whose category has no model.
    n_passes_ : int
        How many times the data was read.
    n_features_in_ : int
        The number of fitted columns, without `by`.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    It also has scikit-learn's `fit_transform`, `set_output`, `get_params` and `set_params`. It has no
    `partial_fit`.

    Examples
    --------
    A value of 20 is usual at site 1, and an outlier at site 0:

    >>> import numpy as np
    >>> from streamrobust import PerCategory, RobustCovariance
    >>> site = np.arange(2000) % 2
    >>> X = np.column_stack([np.random.default_rng(0).normal(20 * site), site])
    >>> model = PerCategory(RobustCovariance(), by=1).fit(X)
    >>> model.predict([[20.0, 1], [20.0, 0]]).tolist()
    [1, -1]
    """

    KIND = CATEGORIES

    _models: dict[Label, RobustCovariance]
    _models_rate: float | None  # the `false_alarm_rate` that the models were last given

    def __init__(self, estimator: RobustCovariance, by: str | int | list[str | int]) -> None:
        self.estimator = estimator
        self.by = by

    @property
    def memory_limit(self) -> int | str:  # type: ignore[override]
        return self.estimator.memory_limit

    @property
    def progress(self) -> bool | str:  # type: ignore[override]
        return self.estimator.progress

    @property
    def models_(self) -> dict[Label, RobustCovariance]:
        """A `false_alarm_rate` that `estimator` was given after the fit is handed on to each of them."""
        check_is_fitted(self)
        rate = self.estimator.false_alarm_rate
        if rate != self._models_rate:
            for model in self._models.values():
                model.set_params(false_alarm_rate=rate)
                model._warned_rate = rate
            self._models_rate = rate
            small = [key for key, model in self._models.items() if _has_too_few_rows(model)]
            if small:
                warnings.warn(
                    f"The categories {listed(small)} have too few rows for false_alarm_rate={rate:g}, so "
                    "only the rows that their fits would drop are flagged. Fit more rows, or raise the rate.",
                    stacklevel=2,
                )
        return self._models

    def fit(self, X: Any, y: Any = None, sample_weight: None = None) -> Self:
        """Fit each category that has enough rows.

        Parameters
        ----------
        X : table
            The rows with their categories, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.
        sample_weight : None
            Weights are refused.

        Returns
        -------
        PerCategory
            This estimator.
        """
        options = self._options()
        limit = parse_memory(self.memory_limit)
        if sample_weight is not None:
            raise BadValueError("PerCategory does not support sample_weight. Fit each category by itself.")
        by = _open_categories(open_table(X, kept=self._names), self._by, limit)
        with self._working() as report:
            found, n_passes = census(by, partial(Passes, memory_limit=limit, report=report))
            keys = fittable(found, *self._names)
            sizes = [found[key] for key in keys]
            check_size(max(sizes), by.source.n_columns, options, limit)
            most_rows = sampled_rows(sizes, by.source.n_columns, limit)
            seed = draw_seed(options.random_state)
            data = Passes(by.labelled(keys), limit, options.max_passes + n_passes, report)
            data.n_passes += n_passes
            fits = [self._fit_one(key, Share(data, found[key]), seed, most_rows) for key in keys]
            results = dict(zip(keys, run_together(data, fits), strict=True))
        problems = self._take(results, found, data)
        self._warn(problems)
        return self

    def _fit_one(
        self, key: Label, data: Share, seed: int, most_rows: int
    ) -> Steps[RobustCovariance | BadValueError]:
        """The ordinary fit. Its rule is learnt on its sample, as passes of its own would not be shared."""
        model = clone(self.estimator)
        options = model._options()
        if options.sample_size == 0:
            options = replace(options, sample_size="auto")
        plan = Plan.of(data, options, np.random.default_rng(seed), Weighing())
        plan = replace(plan, most_rows=most_rows, searches_source=False)
        try:
            fit, plain = yield from with_plain(
                update(past_of(None, options), data, plan), plan, self.estimator._first_plain(plan)
            )
        except BadValueError as error:
            if options.nan_policy == "raise":
                raise BadValueError(f"In the category {key!r}: {error}") from None
            return error.with_traceback(None)
        model._take_fit(fit, plain, data, plan, Earlier(data.source.names, data.source.reading))
        return model

    def _take(
        self, results: Mapping[Label, RobustCovariance | BadValueError], found: Census, data: Passes
    ) -> list[str]:
        """Set the fitted attributes. Returns why the fit has not converged."""
        models = {}
        errors = {}
        for key, result in results.items():
            if isinstance(result, BadValueError):
                errors[key] = [str(result)]
            elif result.n_samples_ - result.n_missing_ >= FEWEST_MEMBERS:
                models[key] = result
        if not models:
            first_error = _quoted_warnings(errors)[:1]
            raise BadValueError(" ".join(["No category has enough rows with values.", *first_error]))

        small = [key for key in found if key not in models and key not in errors]
        remarks = [
            *_left_out_warnings(
                found, small, f"have fewer than {FEWEST_MEMBERS} rows that count", self._names
            ),
            *_left_out_warnings(found, list(errors), "could not be fitted", self._names),
            *_quoted_warnings(errors),
            *_quoted_warnings({key: model._status.warnings for key, model in models.items()}),
        ]
        problems = []
        unsettled = [key for key, model in models.items() if not model.converged_]
        if unsettled:
            problems.append(f"The fits of {listed(unsettled)} did not converge. The report tells why.")

        n_counted = sum(model.n_samples_ - model.n_missing_ for model in models.values())
        status = Status(
            converged=not problems,
            n_samples=data.source.n_rows,
            n_outliers=sum(model.n_outliers_ for model in models.values()),
            n_missing=data.source.n_rows - n_counted,
            n_passes=data.n_passes,
            history=[],
            warnings=remarks + problems,
            n_reads=data.n_passes,
        )
        self._take_status(status, data.source.names, data.source.reading)
        self._take_models(models)
        return problems

    def _take_models(self, models: dict[Label, RobustCovariance]) -> None:
        self._models = models
        self._models_rate = self.estimator.false_alarm_rate
        for model in models.values():
            model._warned_rate = self._models_rate
        self.n_features_in_ = next(iter(models.values())).n_features_in_
        self._by_name = True  # the table has the columns `by` too

    def predict(self, X: Any) -> RowResult:
        """Flag the rows that are outliers in their own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            −1 for a row that is flagged or missing; otherwise +1.
        """
        return self._map(X, lambda model: partial(model._model.labels, model.offset_))

    def fit_predict(self, X: Any, y: Any = None) -> RowResult:
        """Fit each category, and flag the outliers among the same rows.

        Parameters
        ----------
        X : table
            As for `fit`.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            As from `predict`.
        """
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> RowResult:
        """Give each row's `RobustCovariance.score_samples` in its own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Lower is more abnormal; NaN for a missing row.
        """
        return self._map(X, lambda model: model._model.scores)

    def decision_function(self, X: Any) -> RowResult:
        """Give each row's score less the `offset_` of its own category's model.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Negative for an outlier, and NaN for a missing row.
        """
        return self._columns.map(X, self._ranking().scores)

    def p_values(self, X: Any) -> RowResult:
        """Give the chance that a new ordinary row of its category is at least as abnormal as each row.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            As from `RobustCovariance.p_values`.
        """
        return self._map(X, lambda model: model._model.p_values)

    def mahalanobis(self, X: Any) -> RowResult:
        """Give each row's squared Mahalanobis distance in its own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The squared distances; NaN for a missing row.
        """
        return self._map(X, lambda model: model._model.distances)

    def transform(self, X: Any) -> Any:
        """Whiten each row by its own category's model, as `RobustCovariance.transform` does.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_features)
            The columns `by` are no part of it. After `set_output` it is a frame.
        """
        return frames.as_output(self, X, self._map(X, lambda model: model._model.whitened))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : list of str, default=None
            The names of the input's columns, with or without `by`.

        Returns
        -------
        ndarray of str
            The names of the fitted columns.
        """
        if input_features is not None and len(input_features) > self._columns.count:
            names = list(input_features)
            aside = [j if isinstance(j, Integral) else find(as_name(j), names) for j in _as_list(self.by)]
            input_features = [name for j, name in enumerate(names) if j not in aside]
        return next(iter(self.models_.values())).get_feature_names_out(input_features)

    def bad_cells(self, X: Any) -> Any:
        """Tell which cells are set aside as bad. The estimator must have `flag_cells`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray, Dask array or pandas.DataFrame of shape (n_samples, n_features)
            True for a bad cell. A pandas frame gives a frame.
        """
        source = self._columns.open(X)
        return frames.as_mask(X, source, self._map(source, lambda model: model._cell_model().bad_cells))

    def impute(self, X: Any) -> Any:
        """Fill each row's gaps by its own category's model.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        table
            As from `RobustCovariance.impute`. A row whose category has no model stays as it is.
        """
        return imputed(X, self._columns, self._imputer())

    def explain(self, X: Any, top: int | None = None) -> Any:
        """Name the cells that make rows abnormal in their own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.
        top : int, default=None
            Explain only so many rows, the worst of all categories.

        Returns
        -------
        pandas.DataFrame
            As from `RobustCovariance.explain`. A row's `cluster` is an index in its own model's `clusters_`.
        """
        source = self._columns.open(X)
        with self._working() as report:
            data = Passes(source, parse_memory(self.memory_limit), report=report)
            scores, _, priorities = self._ranking()
            lines = explained(data, self._lines(), scores, priorities, top)
        return frames.lines_frame(lines, self._columns.names or source.names or ())

    def _each(self, function: Callable[[RobustCovariance], Any]) -> list[Any]:
        return [function(model) for model in self.models_.values()]

    def _map(self, X: Any, function: Callable[[RobustCovariance], RowFunction]) -> RowResult:
        return self._columns.map(X, Dispatch(self._each(function)))

    def _lines(self) -> Callable[..., np.ndarray]:
        return partial(
            dispatched_lines, self._each(lambda model: partial(lines_of, model._model, model.offset_))
        )

    def _ranking(self) -> Ranking:
        decisions = Dispatch(self._each(lambda model: partial(model._model.decisions, model.offset_)))
        sizes = Dispatch(self._each(lambda model: partial(bad_cell_sizes, model._model)))
        return Ranking(
            decisions, 0.0, sizes if any(self._each(lambda model: model._model.flags_cells)) else None
        )

    def _imputer(self) -> RowFunction:
        return Dispatch(self._each(lambda model: model._model.imputed), keeps_others=True)

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        return Dispatch(self._each(lambda model: model._records(extra)[0])), {"by": self._by}

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        categories = [
            Category(category_name(key), model._model, model.model_, model._status, model.offset_)
            for key, model in self.models_.items()
        ]
        return categories_page(categories, category_name(self._names), self._status, names, data, kept)

    @property
    def _names(self) -> list[str]:
        return [str(as_name(column)) for column in _as_list(self.by)]

    @property
    def _by(self) -> str | list[str]:
        """`by`, with each column under its name."""
        return self._names if isinstance(self.by, list) else self._names[0]

    @property
    def _columns(self) -> Columns:
        return CategoryColumns(**vars(super()._columns), by=self._by, keys=tuple(self.models_))

    def _options(self) -> Any:
        if not isinstance(self.estimator, RobustCovariance):
            raise BadTypeError(f"PerCategory takes a RobustCovariance(), not {self.estimator!r}.")
        columns = _as_list(self.by)
        if not columns or not all(isinstance(j, str | tuple) or is_count(j, 0) for j in columns):
            raise BadValueError(
                f"by must be a column's name, its position from 0, or a list of those, but is {self.by!r}."
            )
        check_per_category(self._names, self.estimator)
        return self.estimator._options()

    def _plain_params(self) -> dict[str, Any]:
        return {"estimator": plain_options(self.estimator.get_params()), "by": self._by}

    @classmethod
    def _of_params(cls, params: Mapping[str, Any]) -> Self:
        return cls(RobustCovariance(**params["estimator"]), params["by"])

    def _contents(self) -> CategoriesContents:
        models = {key: model._contents() for key, model in self.models_.items()}
        return CategoriesContents(self._header(), models)

    def _restore(self, contents: CategoriesContents) -> None:
        models = {key: RobustCovariance._of_contents(model) for key, model in contents.models.items()}
        self._take_models(models)


def _has_too_few_rows(model: RobustCovariance) -> bool:
    return bool(unreachable_rate(model._model, model._options().false_alarm_rate))


def _as_list(by: Any) -> list[Any]:
    """A tuple is one column's label of several levels."""
    return by if isinstance(by, list) else [by]


def _open_categories(source: Source, names: str | list[str], memory_limit: int) -> By | BySeveral:
    if isinstance(source, DaskSource) and not source.sized:
        source = source.measured()
    by = BySeveral.of(source, names) if isinstance(names, list) else By.of(source, names)
    purpose = f"the categories of {by.source.n_rows:,} rows"
    require_memory(int(by.held_bytes / SAMPLE_SHARE), memory_limit, purpose, "save the table as Parquet")
    return by


def _left_out_warnings(found: Census, keys: Sequence[Label | None], why: str, by: Sequence[str]) -> list[str]:
    """For the categories `keys`, which have no model. The key None stands for the rows with no category."""
    messages = []
    named = [key for key in keys if key is not None]
    if named:
        n_rows = sum(found[key] for key in named)
        messages.append(f"The categories {listed(named)} {why}, so their {n_rows:,} rows count as missing.")
    if None in keys:
        columns = " or in ".join(map(repr, by))
        messages.append(f"{found[None]:,} rows have no value in {columns}, and count as missing.")
    return messages


def _quoted_warnings(by_category: Mapping[Label, Sequence[str]]) -> list[str]:
    """The first few categories' own messages, and one more that names the other categories with any."""
    keys = [key for key, texts in by_category.items() if texts]
    messages = [f"In the category {key!r}: {text}" for key in keys[:QUOTED] for text in by_category[key]]
    if len(keys) > QUOTED:
        messages.append(f"The categories {listed(keys[QUOTED:])} have warnings too. The report lists them.")
    return messages
