"""Open a saved model."""

import os
from typing import get_args

from streamrobust._estimators.categories import PerCategory
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.network import ShallowNetRegressor
from streamrobust._estimators.pca import RobustPCA
from streamrobust._io.models import damaged, read_model
from streamrobust._io.output import MARK

Saved = RobustCovariance | RobustPCA | PerCategory | ShallowNetRegressor
KINDS: dict[str, type[Saved]] = {kind.KIND: kind for kind in get_args(Saved)}


def load(path: str | os.PathLike) -> Saved:
    """The fitted estimator that `save` wrote to `path`. Nothing in the store is executed."""
    arrays, attributes = read_model(path, {name: kind.FORMAT_VERSION for name, kind in KINDS.items()})
    try:
        return KINDS[attributes[MARK]]._loaded(arrays, attributes)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error
