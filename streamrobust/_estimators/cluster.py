"""A group of rows that stands apart, as `RobustCovariance.clusters_` lists it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from streamrobust._engine.rowwise import RowResult
from streamrobust._fitted.columns import Columns
from streamrobust._model.model import Model


@dataclass(frozen=True)
class Cluster:
    """A group of rows that stands apart from the rest, as `RobustCovariance.clusters_` lists it.

    Attributes
    ----------
    n_rows : int
        Its size in the fitted data.
    share : float
        That size, as a share of the rows that are not missing.
    separation : float
        How far its median lies from that of the rest, in the rest's standard deviations.
    columns : list of str or list of int
        The columns that set it apart, the most telling first: names, or else positions among the fitted
        columns.
    dropped : bool
        Whether its rows, or most of them, were left out of the estimates. The farthest rows of a kept cluster
        may still be dropped.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrobust import RobustCovariance
    >>> rows = np.random.default_rng(0).normal(size=(2000, 3))
    >>> rows[:100, 1] += 20
    >>> cluster = RobustCovariance().fit(rows).clusters_[0]
    >>> cluster.n_rows, cluster.columns, round(cluster.separation), cluster.dropped
    (100, [1], 20, True)
    >>> cluster.contains(rows[98:102]).tolist()
    [True, True, False, False]
    """

    n_rows: int
    share: float
    separation: float
    columns: list[str] | list[int]
    dropped: bool
    _number: int = field(repr=False, compare=False)
    _model: Model = field(repr=False, compare=False)
    _columns: Columns = field(repr=False, compare=False)

    def contains(self, X: Any) -> RowResult:
        """Tell which rows belong to the cluster.

        Clusters can overlap only in a wide table: one with few rows for its columns, or over 200 columns.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            True for a member. A missing row is in no cluster.
        """
        return self._columns.map(X, partial(self._model.contains, self._number))
