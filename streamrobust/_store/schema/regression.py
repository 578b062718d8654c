"""The document of a `RobustLinearRegression`.

Its *terms* are the intercept, the numeric columns, and all levels of each category. The attributes are within
`regression`:

    numeric, target, weight_column  the columns' names or positions
    categories                      each one's `name` and `levels`
    [estimates], [errors]           each term's coefficient, and its standard error or ∞
    listed, dependent               whether the summary has each term, and whether it depends on earlier ones
    [centres], height               values of the numeric columns, and the first levels' prediction there
    scale, freedom                  the residuals' deviation, and their degrees of freedom
    cut                             the size beyond which a residual is an outlier's
"""

import numpy as np

from streamrobust._fitted.regression import FittedRegression
from streamrobust._regression.line import Line
from streamrobust._regression.terms import Terms
from streamrobust._store.document import Document
from streamrobust._store.schema.header import decode_header, encode_header


def encode(fitted: FittedRegression) -> Document:
    line = fitted.line
    terms = fitted.terms
    arrays = {"centres": line.centres, "estimates": line.estimates, "errors": line.errors}
    attributes = encode_header(fitted)
    attributes["regression"] = {
        "numeric": list(terms.numeric),
        "categories": [{"name": name, "levels": list(keys)} for name, keys in terms.levels.items()],
        "target": terms.target,
        "weight_column": terms.weights,
        "listed": line.is_listed.tolist(),
        "dependent": line.is_dependent.tolist(),
        "height": line.height,
        "scale": line.scale,
        "cut": line.cut,
        "freedom": line.freedom,
    }
    return Document(arrays, attributes)


def decode(document: Document) -> FittedRegression:
    arrays, attributes = document
    own = attributes["regression"]
    levels = {category["name"]: tuple(category["levels"]) for category in own["categories"]}
    terms = Terms(tuple(own["numeric"]), levels, own["target"], own["weight_column"])
    slots = terms.slots()
    line = Line(
        slots=slots,
        centres=arrays["centres"].reshape(slots.n_numeric),
        height=own["height"],
        estimates=arrays["estimates"].reshape(slots.n_terms),
        errors=arrays["errors"].reshape(slots.n_terms),
        is_listed=np.array(own["listed"], bool).reshape(slots.n_terms),
        is_dependent=np.array(own["dependent"], bool).reshape(slots.n_terms),
        scale=own["scale"],
        cut=own["cut"],
        freedom=own["freedom"],
    )
    return FittedRegression(decode_header(attributes), line, terms)
