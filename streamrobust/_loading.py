"""Open a saved model."""

import os

from streamrobust._covariance import saving
from streamrobust._covariance.estimator import RobustCovariance
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._io.models import damaged, read_model


def load(path: str | os.PathLike) -> RobustCovariance:
    """The fitted estimator that `save` wrote to `path`. Nothing in the store is executed."""
    arrays, attributes = read_model(path, saving.KIND, saving.FORMAT_VERSION)
    try:
        estimator = RobustCovariance(**attributes["params"])
        with single_threaded_blas():
            estimator._become(*saving.restore(arrays, attributes), tuple(attributes["feature_names"]))
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
    return estimator
