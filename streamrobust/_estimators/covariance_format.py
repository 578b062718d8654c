"""The saved form of a covariance model. `docs/reference.md` describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from streamrobust._estimators.base import Stored
from streamrobust._fit.model import Listing, Model
from streamrobust._stats.ranking import Quantiles
from streamrobust._stats.rule import KeptGroup, QuadraticDiscriminant, Rule
from streamrobust._stats.whitener import Whitener

PARTS = "centre", "whitening", "root"  # of a whitener


def stored(model: Model) -> Stored:
    rule, ranking = model.rule, model.ranking
    arrays = {"location": model.location, "covariance": model.covariance}
    for prefix, whitener in ("rule", rule.whitener), ("ranking", ranking):
        arrays |= {f"{prefix}_{part}": getattr(whitener, part) for part in PARTS if whitener}
    probes, kept = rule.discriminants, [group.discriminant for group in rule.kept_groups]
    for prefix, discriminants in ("probe", probes), ("kept", kept):
        for i, one in enumerate(discriminants):
            arrays[f"{prefix}_{i}"] = np.column_stack([one.curvature, one.slope, one.axes])
    attributes: dict[str, Any] = {
        "ranking_rank": ranking and ranking.rank,
        "rule": {
            "rank": rule.whitener.rank,
            "radius2": rule.radius2,
            "level": rule.level,
            "probes": [_numbers(one) for one in probes],
            "kept": [_numbers(group.discriminant) | {"radius2": group.radius2} for group in rule.kept_groups],
        },
        "clusters": None if model.clusters is None else [asdict(cluster) for cluster in model.clusters],
    }
    if model.quantiles is not None:
        arrays["quantiles"] = np.column_stack([model.quantiles.values, model.quantiles.shares])
    return arrays, attributes


def restored(arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> Model:
    def whitener(prefix: str, rank: int) -> Whitener:
        centre, whitening, root = (arrays[f"{prefix}_{part}"] for part in PARTS)
        return Whitener(centre, whitening, root, rank)

    def discriminant(name: str, numbers: Mapping[str, float]) -> QuadraticDiscriminant:
        table = arrays[name]
        parts = table[:, 2:].copy(), table[:, 0].copy(), table[:, 1].copy()
        return QuadraticDiscriminant(*parts, numbers["radial"], numbers["constant"])

    own, rank, clusters = attributes["rule"], attributes.get("ranking_rank"), attributes.get("clusters")
    probes = [discriminant(f"probe_{i}", numbers) for i, numbers in enumerate(own["probes"])]
    kept = [
        KeptGroup(discriminant(f"kept_{i}", numbers), numbers["radius2"])
        for i, numbers in enumerate(own.get("kept", ()))
    ]
    return Model(
        arrays["location"],
        arrays["covariance"],
        Rule(whitener("rule", own["rank"]), own["radius2"], tuple(probes), own["level"], tuple(kept)),
        None if rank is None else whitener("ranking", rank),
        Quantiles(*arrays["quantiles"].T.copy()) if "quantiles" in arrays else None,
        None
        if clusters is None
        else tuple(Listing(**c | {"columns": tuple(c["columns"])}) for c in clusters),
    )


def _numbers(discriminant: QuadraticDiscriminant) -> dict[str, float]:
    return {"radial": discriminant.radial, "constant": discriminant.constant}
