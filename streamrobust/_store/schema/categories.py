"""The document of a `PerCategory`.

It lists the categories in `keys`, each as a list if `by` is one. `models` has each one's attributes, and the
`shapes` of its arrays. Arrays of one name are joined in one vector.
"""

from streamrobust._fitted.categories import FittedCategories
from streamrobust._store.document import Document, pack, unpack
from streamrobust._store.schema import covariance
from streamrobust._store.schema.header import decode_header, encode_header


def encode(fitted: FittedCategories) -> Document:
    arrays, models = pack([covariance.encode(model) for model in fitted.models.values()])
    attributes = encode_header(fitted)
    attributes["keys"] = list(fitted.models)
    attributes["models"] = models
    return Document(arrays, attributes)


def decode(document: Document) -> FittedCategories:
    arrays, attributes = document
    models = [covariance.decode(model) for model in unpack(arrays, attributes["models"])]
    if not models:
        raise ValueError("no category has a model")
    keys = [tuple(key) if isinstance(key, list) else key for key in attributes["keys"]]
    return FittedCategories(decode_header(attributes), dict(zip(keys, models, strict=True)))
