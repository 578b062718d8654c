"""Open a saved model."""

import os

from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.network import ShallowNetRegressor
from streamrobust._io.models import damaged, read_model
from streamrobust._io.output import MARK

KINDS: dict[str, type[RobustCovariance | ShallowNetRegressor]] = {
    RobustCovariance.KIND: RobustCovariance,
    ShallowNetRegressor.KIND: ShallowNetRegressor,
}


def load(path: str | os.PathLike) -> RobustCovariance | ShallowNetRegressor:
    """The fitted estimator that `save` wrote to `path`. Nothing in the store is executed."""
    arrays, attributes = read_model(path, {name: kind.FORMAT_VERSION for name, kind in KINDS.items()})
    try:
        return KINDS[attributes[MARK]]._loaded(arrays, attributes)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
