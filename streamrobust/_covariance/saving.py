"""The saved form of a covariance model. `docs/reference.md` describes it."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrobust._covariance.frame import Frame
from streamrobust._covariance.model import Model
from streamrobust._covariance.rule import Probe, Rule
from streamrobust._io.models import write_model
from streamrobust._options import plain_options

KIND = "covariance model"
FORMAT_VERSION = 1
FACTS = "model_", "converged_", "n_samples_", "n_outliers_", "n_missing_", "n_passes_", "history_"


def save(
    path: str | os.PathLike,
    overwrite: bool,
    model: Model,
    fitted: Mapping[str, Any],
    params: Mapping[str, Any],
) -> None:
    rule, frame = model.rule, model.rule.frame
    arrays = {
        "location": model.location,
        "covariance": model.covariance,
        "rule_centre": frame.centre,
        "rule_whitening": frame.whitening,
        "rule_root": frame.root,
    }
    if model.ranking is not None:
        arrays |= {
            f"ranking_{name}": getattr(model.ranking, name) for name in ("centre", "whitening", "root")
        }
    for i, probe in enumerate(rule.probes):
        arrays[f"probe_{i}"] = np.column_stack([probe.curvature, probe.slope, probe.axes])
    attributes = {
        "params": plain_options(params),
        "fitted": {name: fitted[name] for name in FACTS},
        "notes": {"reason": fitted["_reason"], "warnings": fitted["_warnings"]},
        "ranking_rank": model.ranking and model.ranking.rank,
        "feature_names": list(fitted.get("feature_names_in_", ())),
        "rule": {
            "rank": frame.rank,
            "radius2": rule.radius2,
            "level": rule.level,
            "probes": [{"radial": probe.radial, "constant": probe.constant} for probe in rule.probes],
        },
    }
    write_model(path, KIND, FORMAT_VERSION, arrays, attributes, overwrite)


def restore(arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model and the fitted facts that `save` wrote."""
    stored = attributes["rule"]
    frame = Frame(arrays["rule_centre"], arrays["rule_whitening"], arrays["rule_root"], stored["rank"])
    probes = []
    for i, numbers in enumerate(stored["probes"]):
        table = arrays[f"probe_{i}"]
        parts = table[:, 2:].copy(), table[:, 0].copy(), table[:, 1].copy()
        probes.append(Probe(*parts, numbers["radial"], numbers["constant"]))
    rule = Rule(frame, stored["radius2"], tuple(probes), stored["level"])
    facts = {name: attributes["fitted"][name] for name in FACTS}
    notes, ranking = attributes.get("notes", {"reason": "", "warnings": []}), None
    if (rank := attributes.get("ranking_rank")) is not None:
        ranking = Frame(arrays["ranking_centre"], arrays["ranking_whitening"], arrays["ranking_root"], rank)
    facts |= {"_reason": notes["reason"], "_warnings": notes["warnings"]}
    return Model(arrays["location"], arrays["covariance"], rule, ranking), facts
