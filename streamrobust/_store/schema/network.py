"""The document of a `ShallowNetRegressor`.

It has [weights], [biases] and [signs]. `network` holds `intercept`, `activation` and `negative_slope`.
"""

from streamrobust._fitted.network import FittedNetwork
from streamrobust._network.network import Network
from streamrobust._store.document import Document
from streamrobust._store.schema.header import decode_header, encode_header


def encode(fitted: FittedNetwork) -> Document:
    network = fitted.network
    arrays = {"weights": network.weights, "biases": network.biases, "signs": network.signs}
    attributes = encode_header(fitted)
    attributes["fitted"]["n_iter_"] = len(fitted.status.history)
    attributes["network"] = {
        "intercept": network.intercept,
        "activation": network.activation,
        "negative_slope": float(network.negative_slope),
    }
    return Document(arrays, attributes)


def decode(document: Document) -> FittedNetwork:
    arrays, attributes = document
    network = Network(
        weights=arrays["weights"],
        biases=arrays["biases"],
        signs=arrays["signs"],
        intercept=attributes["network"]["intercept"],
        activation=attributes["network"]["activation"],
        negative_slope=attributes["network"]["negative_slope"],
    )
    return FittedNetwork(decode_header(attributes), network)
