"""The saved form of a covariance model. `docs/reference.md` describes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrobust._fit.model import Model
from streamrobust._stats.rule import QuadraticDiscriminant, Rule
from streamrobust._stats.whitener import Whitener


def stored(model: Model) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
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
        "ranking_rank": model.ranking and model.ranking.rank,
        "rule": {
            "rank": frame.rank,
            "radius2": rule.radius2,
            "level": rule.level,
            "probes": [{"radial": probe.radial, "constant": probe.constant} for probe in rule.probes],
        },
    }
    return arrays, attributes


def restored(arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> Model:
    stored = attributes["rule"]
    frame = Whitener(arrays["rule_centre"], arrays["rule_whitening"], arrays["rule_root"], stored["rank"])
    probes = []
    for i, numbers in enumerate(stored["probes"]):
        table = arrays[f"probe_{i}"]
        parts = table[:, 2:].copy(), table[:, 0].copy(), table[:, 1].copy()
        probes.append(QuadraticDiscriminant(*parts, numbers["radial"], numbers["constant"]))
    rule = Rule(frame, stored["radius2"], tuple(probes), stored["level"])
    ranking = None
    if (rank := attributes.get("ranking_rank")) is not None:
        ranking = Whitener(
            arrays["ranking_centre"], arrays["ranking_whitening"], arrays["ranking_root"], rank
        )
    return Model(arrays["location"], arrays["covariance"], rule, ranking)
