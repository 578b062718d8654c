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

    On clean rows it has 95% of the efficiency of least squares. It reads the data at most four times. An
    *outlier* is a row that lies more than 4.685 times `scale_` from the line.

    Parameters
    ----------
    max_contamination : float, default=0.25
        The largest share of the rows that may be outliers; below 0.5.
    categorical : list of str or list of int, default=None
        The columns that hold categories, of any type: their names, or in a table without names their
        positions. Each value is a *level*. Each level but the first in sorted order gets a coefficient, which
        is its difference from the first.
    fit_intercept : bool, default=True
        False fixes the intercept at zero. Every level of the first category then gets a coefficient.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Attributes
    ----------
    coef_ : ndarray
        The coefficients of the numeric columns and then of the levels, in the order of `summary`.
    intercept_ : float
        The constant term.
    scale_ : float
        The standard deviation of the residuals, without the outliers; 0 for an exact fit.
    converged_ : bool
        False if the fit gave a `ConvergenceWarning`, which tells why the result is in doubt.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The outliers.
    n_missing_ : int
        The rows that were left out as incomplete.
    n_passes_ : int
        How many times the data was read. Reads of a single column, as to list its levels, are not counted.
    n_features_in_ : int
        The number of numeric and categorical columns, without the target and the weights.
    feature_names_in_ : ndarray of str
        Their names, if they have any; the numeric columns come first.

    Examples
    --------
    A tenth of these rows have a wrong x:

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
        """Fit the line that most rows follow.

        Parameters
        ----------
        X : table
            A row for each observation, in any form that `open_data` accepts.
        y : vector or str
            The targets, or the name of their column in `X`. In a table without names, give the position as
            text, such as "3".
        sample_weight : vector or str, default=None
            The rows' weights, or their column. A whole number counts as so many copies of a row. If any
            weight has a fraction, only the weights' ratios matter.

        Returns
        -------
        RobustLinearRegression
            This estimator.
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
        """Give each coefficient with its standard error and its 95% interval.

        The errors hold even where the noise is larger in some rows than in others.

        Returns
        -------
        pandas.DataFrame
            The columns `estimate`, `std_error`, `lower` and `upper`. The index has "intercept", the numeric
            columns, and then levels such as "site[north]". A term that is a combination of earlier ones has
            NaN.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from streamrobust import RobustLinearRegression
        >>> rng = np.random.default_rng(0)
        >>> flats = pd.DataFrame({"area": rng.uniform(30, 150, 2000), "side": ["east", "west"] * 1000})
        >>> flats["rent"] = 200 + 12 * flats.area + 50 * (flats.side == "west") + rng.normal(size=2000)
        >>> model = RobustLinearRegression(categorical=["side"]).fit(flats, "rent")
        >>> model.summary()["estimate"].round().to_dict()
        {'intercept': 200.0, 'area': 12.0, 'side[west]': 50.0}
        """
        import pandas as pd

        check_is_fitted(self)
        return pd.DataFrame(self._line.table(), pd.Index(self._terms.names[self._line.is_listed].tolist()))

    def predict(self, X: Any) -> RowResult:
        """Predict y for each row.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The predictions. An incomplete row has NaN, and so has a row with a level that the fit has not
            seen.
        """
        return map_rows(self._columns.table(X), self._line.predictions, parse_memory(self.memory_limit))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the complete rows, outliers included, in one read.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        y : vector or str
            Their true targets, or the name of that column.
        sample_weight : vector or str, default=None
            The rows' weights, or the name of that column.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as y's mean.
        """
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
