"""The scikit-learn estimator."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.memory import joined, parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult
from streamrobust._errors import BadValueError, RefitError
from streamrobust._estimators import covariance_format, frames
from streamrobust._estimators.base import Estimator, Stored, no_complete_rows
from streamrobust._estimators.cluster import Cluster
from streamrobust._fit import messages
from streamrobust._fit.covariance import check_size, fit_covariance
from streamrobust._fit.model import LogLikelihood, Model
from streamrobust._fit.options import Options
from streamrobust._fit.reasons import Explaining, Reasons
from streamrobust._fit.records import results
from streamrobust._fit.status import Status
from streamrobust._fit.worst import check_top, worst_rows
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table
from streamrobust._kernels.floats import as_floats
from streamrobust._options import plain_options
from streamrobust._report.covariance import About, covariance_page
from streamrobust._report.page import Page


class RobustCovariance(OneToOneFeatureMixin, OutlierMixin, TransformerMixin, Estimator):
    """A mean, a covariance and outlier flags that survive bad rows, by Li and Ye's quantum-entropy filter.

    Data is anything that `open_data` accepts, and is read in blocks. Methods with a result for each row
    return a NumPy array for data in memory, and a lazy Dask array otherwise.

    Parameters
    ----------
    max_contamination
        The largest share of the rows that may be dropped, below 0.5; and of a column's cells that
        `flag_cells` may set aside. It is a bound, not a guess.
    model
        What honest rows are assumed to be: "gaussian", "heavy-tailed" (bounded fourth moments), or "auto"
        for the first of these that the kept rows agree with. Groups are searched for under each. Only
        "gaussian" may cut into a smooth tail.
    min_separation
        In deviations. A group nearer than this is listed in `clusters_`, and kept. "auto" drops the groups
        that stand clearly apart; but if the table is made of groups, only those far beyond the others.
    false_alarm_rate
        A share such as 0.001: `predict` also flags the rows whose `p_values` are at or below it. It moves
        only `offset_`, so it can be set after the fit. The estimates, `support_` and `n_outliers_` do not
        depend on it.
    assume_centered
        Fix the mean at zero.
    sample_size
        About how many rows to learn the rule on. "auto" follows from the width and `memory_limit`. With 0,
        every step reads the data.
    max_passes
        How many times the data may be read, at least 2.
    nan_policy
        "omit" leaves out rows with NaN or infinity, with a warning; "raise" refuses them. With "use" they
        count toward the estimates, and are scored and flagged on the cells that they have.
    flag_cells
        Set single bad cells aside as if they were missing, and keep the rest of their rows.
    memory_limit
        Working memory for all threads together, or for each worker, such as "512MB".
    checkpoint
        A folder in which each pass's result is kept. The same call then resumes a fit that was stopped.
    progress
        Whether to show a progress bar; "auto" does on a terminal or in a notebook.
    random_state
        An integer or a NumPy generator, which draws the sample. None is the same as 0.

    Attributes
    ----------
    location_, covariance_, precision_ : ndarray of shape (d,), (d, d) and (d, d)
        The estimates. The precision is a pseudo-inverse if `rank_` is below d.
    correlation_ : ndarray of shape (d, d)
        That of `covariance_`. A constant column is correlated with no other.
    clusters_ : list of Cluster
        The groups of rows that stand apart, dropped or not, the most influential first.
    rank_ : int
    model_ : str
        The model that the kept rows passed.
    converged_ : bool
        False if the fit reached a limit, or the rows are not as `model` says. A warning tells which.
    n_samples_, n_outliers_, n_missing_ : int
        All rows, those dropped as outliers, and the missing ones: those that are incomplete, or under
        `nan_policy="use"` have no value at all.
    n_bad_cells_ : int
        The cells that were set aside. Only under `flag_cells`.
    n_passes_ : int
        How many times the data was read.
    offset_ : float
        The value of `score_samples` below which `predict` flags a row.
    history_ : list of dict
        One entry for each round of the search. It is for people to read, and its keys may change.
    support_, dist_ : ndarray of shape (n,)
        The mask of the kept rows, and the squared distances. Only for data in memory.

    Examples
    --------
    >>> from streamrobust import RobustCovariance, datasets
    >>> data = datasets.make_corrupted(20_000, 32, corruption="shell", random_state=0)
    >>> model = RobustCovariance(random_state=0).fit(data.X)
    >>> round(model.n_outliers_ / model.n_samples_, 2)
    0.1
    >>> model.clusters_[0].dropped
    True
    """

    KIND, FORMAT_VERSION, OPTIONS = "covariance model", covariance_format.VERSION, Options

    def __init__(
        self,
        *,
        max_contamination: float = 0.25,
        model: str = "auto",
        min_separation: float | str = "auto",
        false_alarm_rate: float | None = None,
        assume_centered: bool = False,
        sample_size: int | str = "auto",
        max_passes: int = 200,
        nan_policy: str = "omit",
        flag_cells: bool = False,
        memory_limit: int | str = "512MB",
        checkpoint: str | os.PathLike | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.max_contamination = max_contamination
        self.model = model
        self.min_separation = min_separation
        self.false_alarm_rate = false_alarm_rate
        self.assume_centered = assume_centered
        self.sample_size = sample_size
        self.max_passes = max_passes
        self.nan_policy = nan_policy
        self.flag_cells = flag_cells
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the mean and covariance of the honest rows of `X`. `y` is ignored."""
        options = self._options()
        source, memory_limit = open_table(X), parse_memory(self.memory_limit)
        with self._working() as report:
            data = Passes(source, memory_limit, self.max_passes, report)
            check_size(data.source.n_rows, source.n_columns, options, memory_limit)
            fit = fit_covariance(data, options, data.begin(vars(options)))
            model = Model.of(fit)
            remarked = messages.remarks(fit, model, data.source)
            problems = messages.problems(fit, options, data.source)
        status = Status(
            converged=not problems,
            n_samples=data.source.n_rows,
            n_outliers=fit.estimate.tally.n_dropped,
            n_missing=data.source.n_rows - fit.estimate.tally.n_counted,
            n_passes=data.n_passes,
            history=fit.history,
            warnings=remarked + problems,
        )
        self._take_status(status, source.names, source.reading)
        self._take(
            model, "gaussian" if fit.verdict.gaussian else "heavy-tailed", messages.reason(fit, options)
        )
        if self.flag_cells:
            self.n_bad_cells_ = fit.estimate.tally.n_bad_cells
        if source.in_memory:
            self.support_ = self._columns.map(source, partial(model.labels, -model.rule.level)) == 1
            self.dist_ = self.mahalanobis(source)
        self._warn(problems)
        return self

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        if self._assigned_offset is not None:
            return self._assigned_offset
        if (rate := self._options().false_alarm_rate) is None:
            return -self._model.rule.level
        quantiles = self._require("false_alarm_rate").quantiles
        assert quantiles is not None
        return -quantiles.threshold(rate)

    @offset_.setter
    def offset_(self, offset: float) -> None:
        """As with scikit-learn's detectors, a caller may move it. That lasts until the next fit."""
        self._assigned_offset: float | None = offset

    @property
    def clusters_(self) -> list[Cluster]:
        model, fitted = self._require("clusters_"), self._columns
        labels = np.array(fitted.names or range(fitted.count), object)
        return [
            Cluster(
                c.n_rows, c.share, c.separation, labels[list(c.columns)].tolist(), c.dropped, i, model, fitted
            )
            for i, c in enumerate(model.clusters or ())
        ]

    def p_values(self, X: Any) -> RowResult:
        """For each row, the share of the kept rows that are at least as abnormal; NaN if it is missing."""
        return self._columns.map(X, self._require("p_values").p_values)

    def mahalanobis(self, X: Any) -> RowResult:
        """Each row's squared Mahalanobis distance, on the cells that count; NaN for a missing row."""
        return self._columns.map(X, self._model.distances)

    def score_samples(self, X: Any) -> RowResult:
        """Each row's score, from its distance and the dropped clusters' cuts. Lower is more abnormal."""
        return self._columns.map(X, self._model.scores)

    def decision_function(self, X: Any) -> RowResult:
        """`score_samples` less `offset_`: negative for an outlier, and NaN for a missing row."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> RowResult:
        """−1 for a row that is dropped, flagged at `false_alarm_rate` or missing; otherwise +1."""
        return self._columns.map(X, partial(self._model.labels, self.offset_))

    def transform(self, X: Any) -> RowResult:
        """The rows, centred and multiplied by the symmetric Σ^(−1/2); all NaN for a missing row."""
        return self._columns.map(X, self._model.whitened)

    def bad_cells(self, X: Any) -> Any:
        """The mask of the cells that `flag_cells` sets aside. A pandas frame gives a frame."""
        source = self._columns.open(X)
        if not self._model.flags_cells:
            raise BadValueError(
                "This model was fitted without flag_cells=True, so it sets no cell aside. Fit it with that, "
                "or see explain(X) for the cells that make a row abnormal."
            )
        mask = self._columns.map(source, self._model.bad_cells)
        return frames.mask_frame(X, mask, source.used) if frames.is_frame(X) else mask

    def impute(self, X: Any) -> Any:
        """`X` with what the rest of each row leads one to expect in its gaps and, under `flag_cells`, its bad
        cells. A pandas frame gives a frame, with its index and its other columns.
        """
        source = self._columns.open(X)
        filled = self._columns.map(source, self._model.imputed)
        if not frames.is_frame(X):
            return filled
        return frames.filled_frame(
            X, filled, filled != source.read(0, source.n_rows)[:, source.columns or slice(None)], source.used
        )

    def explain(self, X: Any, top: int | None = None) -> Any:
        """A pandas frame with a line for each cell at fault, and each row's worst cell first.

        Its columns are `row` (a position in `X`), `column`, `value`, `expected` (given the row's other
        cells), `deviations` (from that) and `cluster` (the row's index in `clusters_`, or −1). An ordinary
        row has no line, and a flagged one at least one. With `top`, only so many rows are explained, the
        most abnormal first.
        """
        check_top(1 if top is None else top)
        source, model = self._columns.open(X), self._model
        with self._working() as report:
            data = Passes(source, parse_memory(self.memory_limit), report=report)
            if top is None and data.source.n_rows:
                lines = joined(data.reduce(Explaining(model, self.offset_, data.memory_limit)).pieces)
            else:
                worst = worst_rows(data, model, self.offset_, top or 1)
                rows = as_floats(worst.rows)
                lines = Reasons.of(model, rows, model.judge(rows)).lines(
                    worst.numbers, np.ones(len(rows), bool)
                )
        return frames.lines_frame(lines, self._columns.names or source.names or ())

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of the rows of `X` that count, outliers included."""
        data = Passes(self._columns.open(X), parse_memory(self.memory_limit))
        density = data.reduce(LogLikelihood(self._model)) if data.source.n_rows else None
        if density is None or not density.n_counted:
            raise no_complete_rows()
        return density.total / density.n_counted

    def get_precision(self) -> np.ndarray:
        check_is_fitted(self)
        return self.precision_

    def error_norm(
        self, comp_cov: np.ndarray, norm: str = "frobenius", scaling: bool = True, squared: bool = True
    ) -> float:
        """The size of `comp_cov` less `covariance_`, as scikit-learn's covariance estimators measure it."""
        check_is_fitted(self)
        return float(EmpiricalCovariance.error_norm(self, comp_cov, norm, scaling, squared))

    def _require(self, feature: str) -> Model:
        """The model, if it has more than format 1 stored."""
        check_is_fitted(self)
        if self._model.quantiles is None:
            raise RefitError(
                f"This model was stored by an earlier release, and needs a refit to give {feature}. "
                "Fit it again on its data."
            )
        return self._model

    def _take(self, model: Model, law: str, reason: str) -> None:
        self._model, self.model_, self._reason, self._assigned_offset = model, law, reason, None
        self.location_, self.covariance_ = model.location.copy(), model.covariance.copy()
        self.precision_, self.correlation_ = model.precision(), model.correlation()
        self.rank_ = model.whitener.rank
        self.n_features_in_ = len(model.location)

    def _stored(self) -> Stored:
        if self.false_alarm_rate is not None:
            self._require("false_alarm_rate")
        arrays, attributes = covariance_format.stored(self._model, plain_options(self.get_params()))
        fitted = {name: getattr(self, name) for name in ("model_", "n_bad_cells_") if hasattr(self, name)}
        return arrays, {**attributes, "fitted": fitted, "notes": {"reason": self._reason}}

    def _restore(self, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> None:
        reason = attributes.get("notes", {}).get("reason", "")
        self._take(covariance_format.restored(arrays, attributes), attributes["fitted"]["model_"], reason)
        if self._model.flags_cells:
            self.n_bad_cells_ = attributes["fitted"]["n_bad_cells_"]

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        about = About(self.model_, self._reason, self._status, self.offset_, names)
        return covariance_page(self._model, about, data, kept)

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        for name in sorted(set(extra) - {"reason"}):
            self._require(f"each row's {name}")
        return partial(results, self._model, self.offset_, tuple(extra)), {"offset": self.offset_}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags
