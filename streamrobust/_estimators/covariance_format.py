"""The saved form of a covariance model. `docs/reference.md` describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.fence import Fence
from streamrobust._core.imputer import GaussianImputer, Imputer
from streamrobust._core.ranking import Quantiles
from streamrobust._core.rule import KeptGroup, QuadraticDiscriminant, Rule
from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._estimators import state_format
from streamrobust._estimators.base import Stored
from streamrobust._fit.state import State
from streamrobust._model.model import Listing, Model
from streamrobust._monitor.batches import Batches

VERSION = 4
PARTS = "centre", "whitening", "root"  # of a whitener
FIRST_FORMATS = {  # of the later options
    **dict.fromkeys(["min_separation", "false_alarm_rate"], 2),
    **dict.fromkeys(["flag_cells", "shrinkage", "batch_size", "half_life"], 3),
}


def stored(model: Model, state: State | None, batches: Batches | None, params: Mapping[str, Any]) -> Stored:
    """A model that was loaded from format 1 or 2 stays in it."""
    rule, ranking, imputer = model.rule, model.scorer.ranking, model.scorer.imputer
    cells = imputer if isinstance(imputer, GaussianImputer) else None
    version = 1 if model.quantiles is None else 2 if state is None else VERSION
    arrays = {"location": model.location, "covariance": model.covariance}
    for prefix, whitener in (
        ("rule", rule.whitener),
        ("ranking", ranking),
        ("cells", cells and cells.law.whitener),
    ):
        arrays |= {f"{prefix}_{part}": getattr(whitener, part) for part in PARTS if whitener}
    probes, kept = rule.discriminants, [group.discriminant for group in rule.kept_groups]
    tables = {
        f"{prefix}_{i}": np.column_stack([one.curvature, one.slope, one.axes])
        for prefix, discriminants in (("probe", probes), ("kept", kept))
        for i, one in enumerate(discriminants)
    }
    arrays |= (
        tables
        if state is None
        else {"cuts": np.vstack([np.empty((0, len(model.location) + 2)), *tables.values()])}
    )
    attributes: dict[str, Any] = {
        "format_version": version,
        "params": {name: value for name, value in params.items() if FIRST_FORMATS.get(name, 1) <= version},
        "ranking_rank": ranking and ranking.rank,
        "rule": {
            "rank": rule.whitener.rank,
            "radius2": rule.radius2,
            "level": rule.level,
            "probes": [_numbers(one) for one in probes],
            "kept": [_numbers(group.discriminant) | {"radius2": group.radius2} for group in rule.kept_groups],
        },
    }
    if model.quantiles is None or model.clusters is None:
        del attributes["rule"]["kept"]
        return arrays, attributes
    if cells is not None:
        attributes["cells"] = {"rank": cells.law.whitener.rank, "uses_gaps": cells.uses_gaps}
        arrays |= {} if cells.cuts is None else {"cells_cuts": cells.cuts}
    arrays["quantiles"] = np.column_stack([model.quantiles.values, model.quantiles.shares])
    attributes["clusters"] = [asdict(cluster) for cluster in model.clusters]
    if state is not None:
        attributes["rule"] |= {"wide": rule.wide, "heights": [len(table) for table in tables.values()]}
        attributes["rule"] |= {
            "by_distance": model.scorer.by_distance,
            "fence_heights": [fence.matrix.shape[1] + 1 for fence in rule.fences],
        }
        lines = (line for fence in rule.fences for line in (fence.centre, fence.matrix.T))
        arrays["fences"] = np.vstack([np.empty((0, len(model.location))), *lines])
        more, attributes["state"] = state_format.stored(state, batches, model.covariance)
        arrays |= more
    return arrays, attributes


def restored(
    arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> tuple[Model, State | None, Batches | None]:
    def whitener(prefix: str, rank: int) -> Whitener:
        centre, whitening, root = (arrays[f"{prefix}_{part}"] for part in PARTS)
        return Whitener(centre, whitening, root, rank)

    def discriminant(name: str, numbers: Mapping[str, float]) -> QuadraticDiscriminant:
        table = arrays[name]
        parts = table[:, 2:].copy(), table[:, 0].copy(), table[:, 1].copy()
        return QuadraticDiscriminant(
            *parts, numbers["radial"], numbers["constant"], numbers.get("reach2", np.inf)
        )

    own, rank = attributes["rule"], attributes.get("ranking_rank")
    kept, quantiles, clusters = [], None, None
    if attributes["format_version"] > 2:
        names = [
            f"{prefix}_{i}"
            for prefix, key in (("probe", "probes"), ("kept", "kept"))
            for i in range(len(own[key]))
        ]
        arrays = {
            **arrays,
            **dict(zip(names, np.split(arrays["cuts"], np.cumsum(own["heights"]))[:-1], strict=True)),
        }
    if attributes["format_version"] > 1:
        kept = [
            KeptGroup(discriminant(f"kept_{i}", one), one["radius2"]) for i, one in enumerate(own["kept"])
        ]
        quantiles = Quantiles(*arrays["quantiles"].T.copy())
        clusters = tuple(
            Listing(**one | {"columns": tuple(one["columns"])}) for one in attributes["clusters"]
        )
    probes = [discriminant(f"probe_{i}", numbers) for i, numbers in enumerate(own["probes"])]
    rule = Rule(
        whitener("rule", own["rank"]),
        own["radius2"],
        tuple(probes),
        own["level"],
        tuple(kept),
        own.get("wide", False),
        _fences(arrays, own.get("fence_heights", [])),
    )
    if (cells := attributes.get("cells")) is not None:
        law = Conditional.of(whitener("cells", cells["rank"]))
        cells = GaussianImputer(law, arrays.get("cells_cuts"), cells["uses_gaps"])
    scorer = Scorer(
        rule,
        None if rank is None else whitener("ranking", rank),
        cells or Imputer(),
        own.get("by_distance", False),
    )
    model = Model(arrays["location"], arrays["covariance"], scorer, quantiles, clusters)
    if attributes["format_version"] < 3:
        return model, None, None
    return model, *state_format.restored(arrays, attributes["state"], scorer)


def _numbers(discriminant: QuadraticDiscriminant) -> dict[str, float]:
    numbers = {"radial": discriminant.radial, "constant": discriminant.constant}
    return numbers | ({"reach2": discriminant.reach2} if np.isfinite(discriminant.reach2) else {})


def _fences(arrays: Mapping[str, np.ndarray], heights: list[int]) -> tuple[Fence, ...]:
    tables = np.split(arrays["fences"], np.cumsum(heights))[:-1] if heights else []
    return tuple(Fence(table[0].copy(), table[1:].T.copy()) for table in tables)
