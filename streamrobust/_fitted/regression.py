"""A fitted linear regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.side_by_side import Column, side_by_side
from streamrobust._errors import BadValueError, no_complete_rows
from streamrobust._fitted.base import Fitted, Ranking
from streamrobust._fitted.kinds import REGRESSION
from streamrobust._fitted.regression_columns import RegressionColumns
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_targets
from streamrobust._regression.line import Line, Misfitting
from streamrobust._regression.options import Options
from streamrobust._regression.sample import CheckingWeights
from streamrobust._regression.terms import Terms

if TYPE_CHECKING:
    from streamrobust._report.page import Page


@dataclass(frozen=True)
class FittedRegression(Fitted):
    KIND = REGRESSION
    ESTIMATOR = "RobustLinearRegression"
    OPTIONS = Options

    line: Line
    terms: Terms

    @property
    def n_features(self) -> int:
        """The numeric and the categorical columns."""
        return self.line.slots.target

    @property
    def columns(self) -> RegressionColumns:
        every = super().columns
        count = len(self.terms.numeric)
        numeric = replace(every, count=count, names=every.names[:count])
        return RegressionColumns(**vars(numeric), terms=self.terms)

    def _picks_by_name(self) -> bool:
        return bool(self.terms.levels or self.terms.target or self.terms.weights)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self.line.table(), pd.Index(self.terms.names[self.line.is_listed].tolist()))

    def r_squared(self, X: Any, y: Any, sample_weight: Any) -> float:
        if y is None:
            raise BadValueError("A score needs y. Pass a vector, or the name of its column.")
        table = self.columns.table(X, y, sample_weight)
        if not table.n_rows:
            raise no_complete_rows()
        data = Passes(table, self.memory_limit)
        slots = self.terms.slots(is_weighted=table.n_columns > self.n_features + 1)
        summing = Misfitting(self.line, slots)
        misfit = (
            data.reduce(Both(summing, CheckingWeights())).first if slots.is_weighted else data.reduce(summing)
        )
        if not misfit.weight:
            raise no_complete_rows()
        return misfit.r_squared

    def ranking(self) -> Ranking:
        return Ranking(self.line.scores, -self.line.cut)

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        return self.line.records, {}

    def _roles(self, y: Any) -> dict[str, str]:
        own = {self.terms.target: "used as the target", self.terms.weights: "used for the weights"}
        return super()._roles(y) | {name: role for name, role in own.items() if name is not None}

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        from streamrobust._report.regression import regression_page

        y = self.columns.vector(y)
        holds_target = data.source.n_columns > self.n_features
        if isinstance(y, str) and not (holds_target and y == self.terms.target):
            raise BadValueError(
                f"The column {y!r} is not the fitted target, or is not in the data. Pass a vector."
            )
        if y is not None and not isinstance(y, str):
            data = data.over(side_by_side(data.source, [Column("y", open_targets(y))], data.memory_limit))
        return regression_page(self.line, self.terms, self.status, data, kept)
