"""The part of a saved covariance model from which an update goes on, and its batches."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target
from streamrobust._estimators.base import Stored
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.state import Group, State
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches
from streamrobust._search.decision import Description
from streamrobust._search.reference import Reference

NO_SCORE = -np.inf  # stands for NaN, which in a stored array would mean a lost chunk


def stored(state: State, batches: Batches | None, covariance: np.ndarray) -> Stored:
    """`covariance` is the model's, which is stored already."""
    arrays, pooled = {"scores": state.scores}, state.pooled
    attributes: dict[str, Any] = {
        "gaussian": bool(state.gaussian),
        "weight": float(pooled.weight),
        "squares": float(pooled.squares),
        "scale": float(state.scale),
        "n_counted": int(state.n_counted),
        "groups": [asdict(group) for group in state.groups],
        "fixed": state.fixed,
    }
    if not np.array_equal(pooled.covariance, covariance):
        arrays["unshrunk"] = pooled.covariance
    parts = {"reference": state.reference, "target": state.target, "norm": state.baseline, "batches": batches}
    for prefix, part in parts.items():
        if part is not None:
            attributes[prefix] = {}
            for name, value in vars(part).items():
                if isinstance(value, np.ndarray):
                    arrays[f"{prefix}_{name}"] = np.where(np.isnan(value), NO_SCORE, value)
                else:  # JSON has no infinity
                    attributes[prefix][name] = np.asarray(value).item() if math.isfinite(value) else None
    return arrays, attributes


def restored(
    arrays: Mapping[str, np.ndarray], own: Mapping[str, Any], scorer: Scorer
) -> tuple[State, Batches | None]:
    own = {**own, "reference": {"rescales": False, **own["reference"]}}  # which format 3 lacks

    def part(kind: Any, prefix: str) -> Any:
        if prefix not in own:
            return None
        numbers = {name: math.inf if value is None else value for name, value in own[prefix].items()}
        rest = {f.name: arrays[f"{prefix}_{f.name}"] for f in fields(kind) if f.name not in numbers}
        return kind(**numbers, **rest)

    def group(about: dict[str, Any], **counts: Any) -> Group:
        return Group(Description(about["separation"], tuple(about["columns"]), about["influence"]), **counts)

    state = State(
        scorer,
        own["gaussian"],
        Pooled(
            arrays["location"], arrays.get("unshrunk", arrays["covariance"]), own["weight"], own["squares"]
        ),
        own["scale"],
        own["n_counted"],
        arrays["scores"],
        tuple(group(**one) for one in own["groups"]),
        part(Reference, "reference"),
        part(Target, "target"),
        part(Baseline, "norm"),
        own["fixed"],
    )
    if (found := part(Batches, "batches")) is None:
        return state, None
    scores = np.where(found.scores == NO_SCORE, np.nan, found.scores)
    return state, Batches(
        found.size, found.n_rows, scores, found.columns.astype("i4"), found.left_out.astype(int)
    )
