"""Statistics that survive bad rows, on data larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamrobust._version import __version__

if TYPE_CHECKING:
    from streamrobust import datasets
    from streamrobust._estimators.categories import PerCategory
    from streamrobust._estimators.cluster import Cluster
    from streamrobust._estimators.covariance import RobustCovariance
    from streamrobust._estimators.loading import load
    from streamrobust._estimators.monitor import Monitor
    from streamrobust._estimators.network import ShallowNetRegressor
    from streamrobust._estimators.pca import RobustPCA
    from streamrobust._estimators.regression import RobustLinearRegression
    from streamrobust._estimators.scan import Scan, scan
    from streamrobust._io.opening import open_data
    from streamrobust._network.network import Network
    from streamrobust._network.start import tensor_init

__all__ = [
    "Cluster",
    "Monitor",
    "Network",
    "PerCategory",
    "RobustCovariance",
    "RobustLinearRegression",
    "RobustPCA",
    "Scan",
    "ShallowNetRegressor",
    "__version__",
    "datasets",
    "load",
    "open_data",
    "scan",
    "tensor_init",
]

# Imported on first use, so that `streamrobust --help` does not wait for Numba and Dask.
_HOMES = {
    "Cluster": "_estimators.cluster",
    "Monitor": "_estimators.monitor",
    "Network": "_network.network",
    "ShallowNetRegressor": "_estimators.network",
    "tensor_init": "_network.start",
    "RobustCovariance": "_estimators.covariance",
    "RobustLinearRegression": "_estimators.regression",
    "RobustPCA": "_estimators.pca",
    "PerCategory": "_estimators.categories",
    "Scan": "_estimators.scan",
    "scan": "_estimators.scan",
    "load": "_estimators.loading",
    "open_data": "_io.opening",
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("streamrobust.datasets")
    if name in _HOMES:
        return getattr(import_module(f"streamrobust.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'streamrobust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
