"""Open a saved model."""

import os

from streamrobust._covariance import saving as covariance
from streamrobust._covariance.estimator import RobustCovariance
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._io.models import damaged, read_model
from streamrobust._io.output import MARK
from streamrobust._network import saving as network
from streamrobust._network.estimator import ShallowNetRegressor

NEWEST = {covariance.KIND: covariance.FORMAT_VERSION, network.KIND: network.FORMAT_VERSION}


def load(path: str | os.PathLike) -> RobustCovariance | ShallowNetRegressor:
    """The fitted estimator that `save` wrote to `path`. Nothing in the store is executed."""
    arrays, attributes = read_model(path, NEWEST)
    try:
        params, names = attributes["params"], tuple(attributes["feature_names"])
        if attributes[MARK] == network.KIND:
            regressor = ShallowNetRegressor(**params)
            regressor._become(*network.restore(arrays, attributes), names)
            return regressor
        estimator = RobustCovariance(**params)
        with single_threaded_blas():
            estimator._become(*covariance.restore(arrays, attributes), names)
        return estimator
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
