"""The saved form of a network. `docs/reference.md` describes it."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrobust._io.models import write_model
from streamrobust._network.network import Network
from streamrobust._options import plain_options

KIND = "network model"
FORMAT_VERSION = 1
FACTS = "converged_", "n_samples_", "n_outliers_", "n_missing_", "n_iter_", "n_passes_", "history_"


def save(
    path: str | os.PathLike, overwrite: bool, fitted: Mapping[str, Any], params: Mapping[str, Any]
) -> None:
    network: Network = fitted["network_"]
    arrays = {"weights": network.weights, "biases": network.biases, "signs": network.signs}
    mask = None if params["mask"] is None else np.asarray(params["mask"], bool)
    attributes = {
        "params": plain_options({**params, "mask": mask}),
        "fitted": {name: fitted[name] for name in FACTS},
        "notes": {"warnings": fitted["_warnings"]},
        "feature_names": list(fitted.get("feature_names_in_", ())),
        "network": {
            "intercept": network.intercept,
            "activation": network.activation,
            "negative_slope": float(network.negative_slope),
        },
    }
    write_model(path, KIND, FORMAT_VERSION, arrays, attributes, overwrite)


def restore(
    arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> tuple[Network, dict[str, Any]]:
    """The network and the fitted facts that `save` wrote."""
    network = Network(arrays["weights"], arrays["biases"], arrays["signs"], **attributes["network"])
    facts = {name: attributes["fitted"][name] for name in FACTS}
    return network, {**facts, "_warnings": attributes["notes"]["warnings"]}
