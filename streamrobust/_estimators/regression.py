"""The robust linear regressor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._engine.rowwise import RowFunction, RowResult, map_rows
from streamrobust._engine.side_by_side import Column, side_by_side
from streamrobust._errors import BadValueError, no_complete_rows
from streamrobust._estimators.base import Estimator, Ranking
from streamrobust._estimators.regression_columns import RegressionColumns, open_for_fit
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_targets
from streamrobust._options import draw_seed
from streamrobust._regression.fit import fit_line, sized_for
from streamrobust._regression.line import Line, Misfitting
from streamrobust._regression.options import Options
from streamrobust._regression.sample import CheckingWeights
from streamrobust._regression.terms import Terms
from streamrobust._report.page import Page
from streamrobust._report.regression import regression_page
from streamrobust._store.contents import RegressionContents
from streamrobust._store.document import REGRESSION


class RobustLinearRegression(RegressorMixin, Estimator):
    """A linear regression that survives bad rows in x, in y or in both.

    On clean rows it has 95% of least squares' efficiency. The data is read in blocks, at most four times.

    Parameters
    ----------
    max_contamination
        The largest share of the rows that may be flagged as outliers; below 0.5.
    categorical
        The columns whose values are levels, of any type: their names, or in a table without names their
        positions. Each level but the first in sorted order gets a coefficient.
    fit_intercept
        False fixes the intercept at zero. Every level of the first category then gets a coefficient.
    memory_limit, progress, random_state
        As for `RobustCovariance`.

    Attributes
    ----------
    coef_ : ndarray
        For the numeric columns and then the levels, in the order of `summary`.
    intercept_ : float
    scale_ : float
        The deviation of the residuals, without the outliers. Those lie more than 4.685 scales from the line.
    n_samples_, n_outliers_, n_missing_ : int
        All rows, the outliers, and the rows left out as incomplete.
    n_passes_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> from streamrobust import RobustLinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 2))
    >>> y = X @ [2, -1] + rng.standard_normal(5000)
    >>> X[:500] += 30
    >>> model = RobustLinearRegression().fit(X, y)
    >>> model.coef_.round(1).tolist(), model.n_outliers_
    ([2.0, -1.0], 500)
    """

    KIND = REGRESSION
    OPTIONS = Options

    def __init__(
        self,
        max_contamination: float = 0.25,
        categorical: Sequence[str | int] | None = None,
        fit_intercept: bool = True,
        *,
        memory_limit: int | str = "512MB",
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.max_contamination = max_contamination
        self.categorical = categorical
        self.fit_intercept = fit_intercept
        self.memory_limit = memory_limit
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` and `sample_weight` are vectors in any form that `open_data` accepts, or name columns of `X`.

        Whole weights count as so many copies of their rows. With fractions, only the weights' ratios matter.
        """
        options = self._options()
        limit = parse_memory(self.memory_limit)
        with self._lock():
            with self._working() as report:
                opened = open_for_fit(X, y, sample_weight, options.categories, limit, report)
                if not opened.table.n_rows:
                    raise BadValueError("The data has 0 sample(s), and a regression needs more. Add rows.")
                slots = opened.terms.slots(opened.is_weighted)
                data = Passes(sized_for(opened.table, slots, limit), limit, report=report)
                data.n_passes += opened.n_passes
                rng = np.random.default_rng(draw_seed(self.random_state))
                fit = fit_line(data, opened.terms, slots, options, rng)
            names = opened.table.names and (*opened.table.names, *fit.terms.levels)
            self._take_status(fit.status, names, opened.table.reading)
            self._take(fit.line, fit.terms)
        self._warn(fit.problems)
        return self

    def summary(self) -> Any:
        """A frame with each term's `estimate` and `std_error`, and its 95% interval from `lower` to `upper`.

        The errors hold where the noise is uneven. A term that depends on earlier ones has NaN.
        """
        import pandas as pd

        check_is_fitted(self)
        return pd.DataFrame(self._line.table(), pd.Index(self._terms.names[self._line.is_listed].tolist()))

    def predict(self, X: Any) -> RowResult:
        """y for each row: NumPy for data in memory, and lazy otherwise.

        It is NaN for an incomplete row, and for one with a level that the fit has not seen.
        """
        return map_rows(self._columns.table(X), self._line.predictions, parse_memory(self.memory_limit))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the complete rows, outliers included, in one pass."""
        if y is None:
            raise BadValueError("A score needs y. Pass a vector, or the name of its column.")
        table = self._columns.table(X, y, sample_weight)
        if not table.n_rows:
            raise no_complete_rows()
        data = Passes(table, parse_memory(self.memory_limit))
        slots = self._terms.slots(is_weighted=table.n_columns > self._line.slots.target + 1)
        summing = Misfitting(self._line, slots)
        misfit = (
            data.reduce(Both(summing, CheckingWeights())).first if slots.is_weighted else data.reduce(summing)
        )
        if not misfit.weight:
            raise no_complete_rows()
        return misfit.r_squared

    def _take(self, line: Line, terms: Terms) -> None:
        self._line = line
        self._terms = terms
        self._by_name = bool(terms.levels or terms.target or terms.weights)
        self.coef_ = line.estimates[1:][line.is_listed[1:]]
        self.intercept_ = float(line.estimates[0])
        self.scale_ = line.scale
        self.n_features_in_ = line.slots.target

    @property
    def _columns(self) -> RegressionColumns:
        every = super()._columns
        count = len(self._terms.numeric)
        numeric = replace(every, count=count, names=every.names[:count])
        return RegressionColumns(**vars(numeric), terms=self._terms)

    def _plain_params(self) -> dict[str, Any]:
        categorical = None if self.categorical is None else list(self._options().categories)
        return super()._plain_params() | {"categorical": categorical}

    def _contents(self) -> RegressionContents:
        header = replace(self._header(), feature_names=tuple(getattr(self, "feature_names_in_", ())))
        return RegressionContents(header, self._line, self._terms)

    def _restore(self, contents: RegressionContents) -> None:
        self._take(contents.line, contents.terms)

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        if extra:
            raise BadValueError(f"A regression has no {extra[0]} to write. Leave that flag out.")
        return self._line.records, {}

    def _ranking(self) -> Ranking:
        return Ranking(self._line.scores, -self._line.cut)

    def _roles(self, y: Any) -> dict[str, str]:
        own = {self._terms.target: "used as the target", self._terms.weights: "used for the weights"}
        return super()._roles(y) | {name: role for name, role in own.items() if name is not None}

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        y = self._columns.vector(y)
        holds_target = data.source.n_columns > self._line.slots.target
        if isinstance(y, str) and not (holds_target and y == self._terms.target):
            raise BadValueError(
                f"The column {y!r} is not the fitted target, or is not in the data. Pass a vector."
            )
        if y is not None and not isinstance(y, str):
            data = data.over(side_by_side(data.source, [Column("y", open_targets(y))], data.memory_limit))
        return regression_page(self._line, self._terms, self._status, data, kept)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
