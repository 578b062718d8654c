"""Open a saved model."""

import os
from typing import Any, get_args

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._estimators.categories import PerCategory
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.monitor import Monitor
from streamrobust._estimators.network import ShallowNetRegressor
from streamrobust._estimators.pca import RobustPCA
from streamrobust._estimators.regression import RobustLinearRegression
from streamrobust._store.files import damaged, read_model

Saved = RobustCovariance | RobustPCA | PerCategory | ShallowNetRegressor | Monitor | RobustLinearRegression
ESTIMATORS: dict[str, Any] = {estimator.__name__: estimator for estimator in get_args(Saved)}


def load(path: str | os.PathLike) -> Saved:
    """Open a saved model, of this release or an earlier one. Nothing in the store is executed.

    Parameters
    ----------
    path : path or URL
        What an estimator's `save` or a command's ``--out`` wrote.

    Returns
    -------
    estimator
        The fitted estimator, of the class that was saved. It holds no rows, so it lacks `support_` and
        `dist_`.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrobust import RobustCovariance, load
    >>> rows = np.random.default_rng(0).normal(size=(1000, 2))
    >>> RobustCovariance().fit(rows).save("model.zarr", overwrite=True)
    >>> load("model.zarr").predict([[0, 0], [9, 0]]).tolist()
    [1, -1]
    """
    fitted, revision = read_model(path)
    try:
        with single_threaded_blas():
            estimator = ESTIMATORS[fitted.ESTIMATOR]._of(fitted)
    except (LookupError, TypeError, ValueError) as error:  # such as a category's option that does not exist
        raise damaged(path, error) from error
    estimator._note_revision(path, revision)
    return estimator
