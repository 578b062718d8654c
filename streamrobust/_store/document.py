"""A document is a model as it lies on disk: named arrays, and attributes that JSON can hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._fitted.kinds import CATEGORIES, COVARIANCE, MONITOR, NETWORK, PCA, REGRESSION
from streamrobust._formats.locations import shown

# The present format of each kind
VERSIONS = {COVARIANCE: 4, PCA: 2, CATEGORIES: 2, NETWORK: 3, MONITOR: 1, REGRESSION: 1}

Arrays = dict[str, np.ndarray]
Attributes = dict[str, Any]


class Document(NamedTuple):
    arrays: Arrays
    attributes: Attributes


def not_a_model(path: Any) -> BadValueError:
    return BadValueError(f"{shown(path)} is not a saved model. Pass a store that `save` or `--out` wrote.")


def pack(documents: Sequence[Document]) -> tuple[Arrays, list[Attributes]]:
    """Many documents' arrays of each name as one vector; and their attributes, with those arrays' shapes."""
    pieces: dict[str, list[np.ndarray]] = {}
    entries = []
    for arrays, attributes in documents:
        for name, array in arrays.items():
            pieces.setdefault(name, []).append(array.ravel())
        entries.append({**attributes, "shapes": {name: array.shape for name, array in arrays.items()}})
    return {name: np.concatenate(parts) for name, parts in pieces.items()}, entries


def unpack(vectors: Mapping[str, np.ndarray], entries: Sequence[Attributes]) -> list[Document]:
    """The reverse of `pack`."""
    unread = dict(vectors)
    documents = []
    for entry in entries:
        attributes = dict(entry)
        arrays = {}
        for name, shape in attributes.pop("shapes").items():
            size = math.prod(shape)
            arrays[name] = unread[name][:size].reshape(shape).copy()
            unread[name] = unread[name][size:]
        documents.append(Document(arrays, attributes))
    return documents


def null_if_infinite(number: float) -> float | None:
    """JSON has no infinity."""
    return None if math.isinf(number) else float(number)


def infinite_if_null(number: float | None) -> float:
    return math.inf if number is None else number
