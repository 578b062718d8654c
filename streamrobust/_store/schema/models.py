"""The document of each kind of model.

A PCA model has its detector's arrays, and [components] and [variances]. `detector` holds the detector's
attributes. `pca` holds the `noise` variance, the `total` variance and the kept `n_rows`.

A model for each category lists the categories in `keys`, each as a list if `by` is one. `models` has each
one's attributes, and the `shapes` of its arrays. Arrays of one name are joined in one vector.

A network has [weights], [biases] and [signs]. `network` holds `intercept`, `activation` and `negative_slope`.
"""

from collections.abc import Callable

from streamrobust._core.principal import Components
from streamrobust._network.network import Network
from streamrobust._store.contents import (
    CategoriesContents,
    Contents,
    CovarianceContents,
    MonitorContents,
    NetworkContents,
    PCAContents,
    RegressionContents,
)
from streamrobust._store.document import (
    CATEGORIES,
    COVARIANCE,
    MONITOR,
    NETWORK,
    PCA,
    REGRESSION,
    Document,
    pack,
    unpack,
)
from streamrobust._store.schema.covariance import decode_covariance, encode_covariance
from streamrobust._store.schema.header import decode_header, encode_header
from streamrobust._store.schema.monitor import decode_monitor, encode_monitor
from streamrobust._store.schema.regression import decode_regression, encode_regression


def encode(contents: Contents) -> Document:
    match contents:
        case CovarianceContents():
            return encode_covariance(contents)
        case PCAContents():
            return _encode_pca(contents)
        case CategoriesContents():
            return _encode_categories(contents)
        case NetworkContents():
            return _encode_network(contents)
        case MonitorContents():
            return encode_monitor(contents)
        case RegressionContents():
            return encode_regression(contents)


def decode(kind: str, document: Document) -> Contents:
    """`document` is in the present format."""
    decoders: dict[str, Callable[[Document], Contents]] = {
        COVARIANCE: decode_covariance,
        PCA: _decode_pca,
        CATEGORIES: _decode_categories,
        NETWORK: _decode_network,
        MONITOR: decode_monitor,
        REGRESSION: decode_regression,
    }
    return decoders[kind](document)


def _encode_pca(contents: PCAContents) -> Document:
    components = contents.components
    detector = encode_covariance(contents.detector)
    arrays = {**detector.arrays, "components": components.axes, "variances": components.variances}
    attributes = encode_header(PCA, contents.header)
    attributes["detector"] = detector.attributes
    attributes["pca"] = {"noise": components.noise, "total": components.total, "n_rows": components.n_rows}
    return Document(arrays, attributes)


def _decode_pca(document: Document) -> PCAContents:
    arrays, attributes = document
    components = Components(
        mean=arrays["location"],
        axes=arrays["components"],
        variances=arrays["variances"],
        noise=attributes["pca"]["noise"],
        total=attributes["pca"]["total"],
        n_rows=attributes["pca"]["n_rows"],
    )
    detector = decode_covariance(Document(arrays, attributes["detector"]))
    return PCAContents(decode_header(attributes), detector, components)


def _encode_categories(contents: CategoriesContents) -> Document:
    arrays, models = pack([encode_covariance(model) for model in contents.models.values()])
    attributes = encode_header(CATEGORIES, contents.header)
    attributes["keys"] = list(contents.models)
    attributes["models"] = models
    return Document(arrays, attributes)


def _decode_categories(document: Document) -> CategoriesContents:
    arrays, attributes = document
    models = [decode_covariance(model) for model in unpack(arrays, attributes["models"])]
    if not models:
        raise ValueError("no category has a model")
    keys = [tuple(key) if isinstance(key, list) else key for key in attributes["keys"]]
    return CategoriesContents(decode_header(attributes), dict(zip(keys, models, strict=True)))


def _encode_network(contents: NetworkContents) -> Document:
    network = contents.network
    arrays = {"weights": network.weights, "biases": network.biases, "signs": network.signs}
    attributes = encode_header(NETWORK, contents.header)
    attributes["fitted"]["n_iter_"] = len(contents.header.status.history)
    attributes["network"] = {
        "intercept": network.intercept,
        "activation": network.activation,
        "negative_slope": float(network.negative_slope),
    }
    return Document(arrays, attributes)


def _decode_network(document: Document) -> NetworkContents:
    arrays, attributes = document
    network = Network(
        weights=arrays["weights"],
        biases=arrays["biases"],
        signs=arrays["signs"],
        intercept=attributes["network"]["intercept"],
        activation=attributes["network"]["activation"],
        negative_slope=attributes["network"]["negative_slope"],
    )
    return NetworkContents(decode_header(attributes), network)
