"""The document of a `RobustPCA`.

It has its detector's arrays, and [components] and [variances]. `detector` holds the detector's attributes.
`pca` holds the `noise` variance, the `total` variance and the kept `n_rows`.
"""

from streamrobust._core.principal import Components
from streamrobust._fitted.pca import FittedPCA
from streamrobust._store.document import Document
from streamrobust._store.schema import covariance
from streamrobust._store.schema.header import decode_header, encode_header


def encode(fitted: FittedPCA) -> Document:
    components = fitted.components
    detector = covariance.encode(fitted.detector)
    arrays = {**detector.arrays, "components": components.axes, "variances": components.variances}
    attributes = encode_header(fitted)
    attributes["detector"] = detector.attributes
    attributes["pca"] = {"noise": components.noise, "total": components.total, "n_rows": components.n_rows}
    return Document(arrays, attributes)


def decode(document: Document) -> FittedPCA:
    arrays, attributes = document
    components = Components(
        mean=arrays["location"],
        axes=arrays["components"],
        variances=arrays["variances"],
        noise=attributes["pca"]["noise"],
        total=attributes["pca"]["total"],
        n_rows=attributes["pca"]["n_rows"],
    )
    detector = covariance.decode(Document(arrays, attributes["detector"]))
    return FittedPCA(decode_header(attributes), detector, components)
