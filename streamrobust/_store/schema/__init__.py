"""The present formats. Every stored key is written out here, so a class's fields can be renamed freely.

Each kind of model has a module, whose `encode` gives its document and whose `decode` is the reverse.
Each `encode_…` returns a part's attributes, and adds its arrays to the `arrays` that it is given. The
`decode_…` below it is its reverse.

Each module's docstring tells what its keys mean, in the terms of `docs/method.md`. There, a name in brackets
is an array, and any other an attribute. An attribute is null where the model has no such part, and the part's
arrays are then absent.
"""

from importlib import import_module
from types import ModuleType

from streamrobust._fitted.kinds import CATEGORIES, COVARIANCE, MONITOR, NETWORK, PCA, REGRESSION

MODULES = {
    COVARIANCE: "covariance",
    PCA: "pca",
    CATEGORIES: "categories",
    NETWORK: "network",
    MONITOR: "monitor",
    REGRESSION: "regression",
}


def schema_of(kind: str) -> ModuleType:
    """It is imported on first use, so that a command waits for no other kind's code."""
    return import_module(f"{__name__}.{MODULES[kind]}")
