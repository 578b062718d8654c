"""What a fitted covariance model says about rows."""

import warnings
from functools import partial
from typing import Any

from sklearn.utils.validation import check_is_fitted

from streamrobust._core.ranking import Quantiles
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult, mean_over_rows
from streamrobust._errors import BadValueError
from streamrobust._estimators import frames, messages
from streamrobust._estimators.base import Estimator, Ranking
from streamrobust._estimators.filled_frames import imputed
from streamrobust._model.model import Model
from streamrobust._model.reasons import bad_cell_sizes, explained, lines_of
from streamrobust._store.contents import required


class Detector(Estimator):
    """The row-wise methods of `RobustCovariance`."""

    _model: Model
    _warned_rate: float | None = None  # a rate of which `PerCategory` has warned for all its models

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        if self._assigned_offset is not None:
            return self._assigned_offset
        rate = self._options().false_alarm_rate
        if rate is None:
            return -self._model.rule.level
        for message in messages.unreachable_rate(self._model, rate):
            if message not in self._status.warnings and rate != self._warned_rate:  # it was set after the fit
                warnings.warn(message, stacklevel=3)
        return -self._quantiles("give false_alarm_rate").threshold(rate)

    @offset_.setter
    def offset_(self, offset: float) -> None:
        """As with scikit-learn's detectors, a caller may move it. It is saved, and a fit resets it."""
        self._assigned_offset: float | None = offset

    def p_values(self, X: Any) -> RowResult:
        """For each row, the chance that a new ordinary row is at least as abnormal; NaN if it is missing."""
        self._quantiles("give p_values")  # a lazy result would be refused only when it is computed
        return self._columns.map(X, self._model.p_values)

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

    def transform(self, X: Any) -> Any:
        """The rows, centred and multiplied by the symmetric Σ^(−1/2); all NaN for a missing row."""
        return frames.as_output(self, X, self._columns.map(X, self._model.whitened))

    def bad_cells(self, X: Any) -> Any:
        """The mask of the cells that `flag_cells` sets aside. A pandas frame gives a frame."""
        source = self._columns.open(X)
        return frames.as_mask(X, source, self._columns.map(source, self._cell_model().bad_cells))

    def impute(self, X: Any) -> Any:
        """`X` with what the rest of each row leads one to expect in its gaps and, under `flag_cells`, its bad
        cells. Every other cell stays as it is, and so does each column's type.

        A fill among integers is rounded. A pandas, Polars, Dask or Arrow table gives one of its own kind.
        """
        return imputed(X, self._columns, self._imputer())

    def explain(self, X: Any, top: int | None = None) -> Any:
        """A pandas frame with a line for each cell at fault, and each row's worst cell first.

        Its columns are `row` (a position in `X`), `column`, `value`, `expected` (given the row's other
        cells), `deviations` (from that), `cluster` (the row's index in `clusters_`, or −1) and `cause`.
        The cause is "group" for a row that is dropped with a cluster, "far" for one that is dropped for
        lying too far out, "alarm" for one that is only flagged at `false_alarm_rate`, and otherwise "none".

        An ordinary row has no line, and a flagged one at least one. A line with `deviations` within ±3 blames
        no cell: it names what stands out in a row that is far out, or in a cluster, but consistent.

        With `top`, only so many rows are explained: those with bad cells first, and then the most abnormal.
        """
        source = self._columns.open(X)
        with self._working() as report:
            data = Passes(source, parse_memory(self.memory_limit), report=report)
            scores, offset, priorities = self._ranking()
            lines = explained(data, partial(lines_of, self._model, offset), scores, priorities, top)
        return frames.lines_frame(lines, self._columns.names or source.names or ())

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of the rows of `X` that count, outliers included."""
        data = Passes(self._columns.open(X), parse_memory(self.memory_limit))
        return mean_over_rows(data, self._model.log_densities)

    def _ranking(self) -> Ranking:
        model = self._model
        return Ranking(
            model.scores, self.offset_, partial(bad_cell_sizes, model) if model.flags_cells else None
        )

    def _imputer(self) -> RowFunction:
        return self._model.imputed

    def _cell_model(self) -> Model:
        if not self._model.flags_cells:
            raise BadValueError(
                "This model was fitted without flag_cells=True, so it sets no cell aside. Fit it with that, "
                "or see explain(X) for the cells that make a row abnormal."
            )
        return self._model

    def _quantiles(self, purpose: str) -> Quantiles:
        check_is_fitted(self)
        return required(self._model.quantiles, purpose)
