"""The document of a covariance model.

[location], [covariance]    the estimates, in float64
[transformed_location], [transformed_covariance]
                            if the scorer has powers, the estimates on their scale. The rest of the scorer
                            and the state are then on that scale too.
[extent]                    each column's least value in the kept rows, and then its greatest; −∞ and ∞
                            where the fit did not record them
has_quantiles, [quantiles]  rows of a rising abnormality, and the share of new ordinary rows beyond it
has_offset, [offset]        an assigned `offset_`
clusters                    the members of each `Cluster`, with columns as positions. `group` is its
                            number among the dropped and then the kept groups.
dropped                     the outliers by cause: `n_far` and `n_grouped`
has_plain, [plain]          if the command made the fit, four lines for all the rows that count: each
                            column's sum of weights, sum of their squares, mean, and biased deviation
by_name                     whether the fitted table had a column of weights, so that new data's columns
                            are chosen by name
weight_column               the name of the fit's column of weights
parts                       for each of the last 1,000 parts that the commands counted, its number of rows
                            and a hash of its values and weights
scorer, state, batches      see the modules of those names
"""

import numpy as np

from streamrobust._core.extent import Extent
from streamrobust._core.ranking import Quantiles
from streamrobust._fit.plain import Plain
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._model.causes import Dropped
from streamrobust._model.model import Listing, Model, Transformed
from streamrobust._store.document import Arrays, Attributes, Document
from streamrobust._store.schema.batches import decode_batches, encode_batches
from streamrobust._store.schema.header import decode_header, encode_header
from streamrobust._store.schema.scorer import decode_scorer, encode_scorer
from streamrobust._store.schema.state import TRANSFORMED, decode_state, encode_state


def encode(fitted: FittedCovariance) -> Document:
    if fitted.params.get("false_alarm_rate") is not None:
        fitted.quantiles("give false_alarm_rate")  # or the saved model could not predict
    model = fitted.model
    arrays = {"location": model.location, "covariance": model.covariance}
    arrays["extent"] = np.vstack([model.extent.lows, model.extent.highs])
    if model.transformed is not None:
        arrays[f"{TRANSFORMED}location"] = model.transformed.location
        arrays[f"{TRANSFORMED}covariance"] = model.transformed.covariance
    attributes = encode_header(fitted)
    attributes["fitted"]["model_"] = fitted.law
    attributes["fitted"]["shrinkage_"] = fitted.shrinkage
    attributes["fitted"]["n_bad_cells_"] = fitted.n_bad_cells
    attributes["notes"]["reason"] = fitted.reason
    attributes["by_name"] = fitted.by_name
    attributes["weight_column"] = fitted.weight_column
    attributes["parts"] = list(fitted.parts)
    attributes["scorer"] = encode_scorer(model.scorer, arrays)
    attributes["has_quantiles"] = _encode_quantiles(model.quantiles, arrays)
    attributes["has_offset"] = _encode_offset(fitted.assigned_offset, arrays)
    attributes["clusters"] = _encode_clusters(model.clusters)
    attributes["dropped"] = _encode_dropped(fitted.dropped)
    attributes["has_plain"] = _encode_plain(fitted.plain, arrays)
    attributes["batches"] = encode_batches(fitted.batches, arrays)
    attributes["state"] = encode_state(fitted.state, arrays)
    return Document(arrays, attributes)


def decode(document: Document) -> FittedCovariance:
    arrays, attributes = document
    scorer = decode_scorer(attributes["scorer"], arrays)
    transformed = None
    if scorer.transform:
        transformed = Transformed(arrays[f"{TRANSFORMED}location"], arrays[f"{TRANSFORMED}covariance"])
    model = Model(
        location=arrays["location"],
        covariance=arrays["covariance"],
        scorer=scorer,
        transformed=transformed,
        quantiles=_decode_quantiles(attributes["has_quantiles"], arrays),
        clusters=_decode_clusters(attributes["clusters"]),
        extent=Extent(*arrays["extent"]),
    )
    if (model.quantiles is None) != (model.clusters is None):
        raise ValueError("a model has both quantiles and clusters, or neither")
    return FittedCovariance(
        header=decode_header(attributes),
        by_name=attributes["by_name"],
        weight_column=attributes["weight_column"],
        parts=tuple(attributes["parts"]),
        model=model,
        law=attributes["fitted"]["model_"],
        reason=attributes["notes"]["reason"],
        shrinkage=attributes["fitted"]["shrinkage_"],
        n_bad_cells=attributes["fitted"]["n_bad_cells_"],
        assigned_offset=arrays["offset"].item() if attributes["has_offset"] else None,
        batches=decode_batches(attributes["batches"], arrays),
        dropped=_decode_dropped(attributes["dropped"]),
        state=decode_state(attributes["state"], arrays, model.scorer, model.extent),
        plain=_decode_plain(attributes["has_plain"], arrays),
    )


def _encode_offset(offset: float | None, arrays: Arrays) -> bool:
    """It is an array, since JSON has no infinity."""
    if offset is None:
        return False
    arrays["offset"] = np.array([offset], float)
    return True


def _encode_quantiles(quantiles: Quantiles | None, arrays: Arrays) -> bool:
    if quantiles is None:
        return False
    arrays["quantiles"] = np.column_stack([quantiles.values, quantiles.shares])
    return True


def _decode_quantiles(has_quantiles: bool, arrays: Arrays) -> Quantiles | None:
    if not has_quantiles:
        return None
    table = arrays["quantiles"]
    return Quantiles(values=table[:, 0].copy(), shares=table[:, 1].copy())


def _encode_clusters(clusters: tuple[Listing, ...] | None) -> list[Attributes] | None:
    if clusters is None:
        return None
    return [
        {
            "group": cluster.group,
            "n_rows": cluster.n_rows,
            "share": cluster.share,
            "separation": cluster.separation,
            "columns": list(cluster.columns),
            "dropped": cluster.dropped,
        }
        for cluster in clusters
    ]


def _decode_clusters(stored: list[Attributes] | None) -> tuple[Listing, ...] | None:
    if stored is None:
        return None
    return tuple(
        Listing(
            group=cluster["group"],
            n_rows=cluster["n_rows"],
            share=cluster["share"],
            separation=cluster["separation"],
            columns=tuple(cluster["columns"]),
            dropped=cluster["dropped"],
        )
        for cluster in stored
    )


def _encode_plain(plain: Plain | None, arrays: Arrays) -> bool:
    if plain is None:
        return False
    arrays["plain"] = np.array([plain.weight, plain.squares, plain.mean, plain.spread])
    return True


def _decode_plain(has_plain: bool, arrays: Arrays) -> Plain | None:
    if not has_plain:
        return None
    return Plain(*arrays["plain"].reshape(4, len(arrays["location"])))


def _encode_dropped(dropped: Dropped | None) -> Attributes | None:
    if dropped is None:
        return None
    return {"n_far": dropped.n_far, "n_grouped": dropped.n_grouped}


def _decode_dropped(stored: Attributes | None) -> Dropped | None:
    if stored is None:
        return None
    return Dropped(n_far=stored["n_far"], n_grouped=stored["n_grouped"])
