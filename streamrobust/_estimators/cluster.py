"""A group of rows that stands apart, as `RobustCovariance.clusters_` lists it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from streamrobust._engine.rowwise import RowResult
from streamrobust._estimators.columns import Columns
from streamrobust._model.model import Model


@dataclass(frozen=True)
class Cluster:
    """A group of rows that stands apart from the rest. Only in a wide table can a row be in several.

    Attributes
    ----------
    n_rows, share
        Its size, and that as a share of the complete rows.
    separation
        How far its median lies from that of the rest, in the rest's deviations toward it.
    columns
        Those that set it apart, the most telling first: names if the columns have any, or else positions.
    dropped
        Whether its rows, or most of them, were left out of the estimates.
    """

    n_rows: int
    share: float
    separation: float
    columns: list[str] | list[int]
    dropped: bool
    _number: int = field(repr=False, compare=False)
    _model: Model = field(repr=False, compare=False)
    _fitted: Columns = field(repr=False, compare=False)

    def contains(self, X: Any) -> RowResult:
        """Whether each row belongs to it: NumPy for data in memory, and lazy otherwise."""
        return self._fitted.map(X, partial(self._model.contains, self._number))
