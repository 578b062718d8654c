"""The part of a covariance model from which an update goes on.

[scores]                    a histogram of the rows' abnormalities
gaussian                    whether the cuts assume Gaussian rows
scale                       the unit in which weights are summed
n_counted                   the rows so far that were not missing
groups                      for each of the rule's groups: its `separation`, its `columns`, the
                            `influence` by which clusters are ordered, its `n_rows`, the `n_lost` of those
                            that were dropped, and a count in which `recent` rows weigh more
fixed                       the options that an update may not change
pooled, [unshrunk]          the sums of the weights (`weight`) and of their `squares`; and if `shrunk`,
                            the covariance before shrinkage
untransformed, [unshrunk]   if there are powers, the same in the columns' own units. The array of `pooled`
                            is then [transformed_unshrunk].
reference, [reference_*]    a histogram of the squared distances (`lengths`), the tied columns' `steps`,
                            a wide table's `ridge`, whether its frame `rescales` after that ridge, and the
                            `margin` from which groups are dropped
target, [target_factors]    the target of shrinkage, and its `weight` as a number of rows
baseline, [baseline_*]      see `batches`
"""

from dataclasses import replace

import numpy as np

from streamrobust._core.extent import Extent
from streamrobust._core.power import PowerTransform
from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.state import Group, State
from streamrobust._search.decision import Description
from streamrobust._search.reference import Reference
from streamrobust._store.document import Arrays, Attributes, infinite_if_null, null_if_infinite
from streamrobust._store.schema.batches import decode_baseline, encode_baseline

TRANSFORMED = "transformed_"  # begins the names of the estimates on a power transform's scale


def encode_state(state: State | None, arrays: Arrays) -> Attributes | None:
    """The state shares the model's scorer, extent, `location` and `covariance`, which are stored already."""
    if state is None:
        return None
    arrays["scores"] = state.scores
    return {
        "gaussian": bool(state.gaussian),
        "scale": float(state.scale),
        "n_counted": int(state.n_counted),
        "pooled": _encode_pooled(state.pooled, TRANSFORMED if state.transform else "", arrays),
        "untransformed": state.untransformed and _encode_pooled(state.untransformed, "", arrays),
        "groups": [_encode_group(group) for group in state.groups],
        "reference": _encode_reference(state.reference, arrays),
        "target": _encode_target(state.target, arrays),
        "baseline": encode_baseline(state.baseline, arrays),
        "fixed": {
            "assume_centered": state.fixed["assume_centered"],
            "uses_gaps": state.fixed["uses_gaps"],
            "flag_cells": state.fixed["flag_cells"],
            "power_transform": state.fixed["power_transform"],
            "batch_size": state.fixed["batch_size"],
        },
    }


def decode_state(stored: Attributes | None, arrays: Arrays, scorer: Scorer, extent: Extent) -> State | None:
    if stored is None:
        return None
    return State(
        extent=extent,
        scorer=replace(scorer, transform=PowerTransform()),
        transform=scorer.transform,
        scores=arrays["scores"],
        gaussian=stored["gaussian"],
        scale=stored["scale"],
        n_counted=stored["n_counted"],
        pooled=_decode_pooled(stored["pooled"], TRANSFORMED if scorer.transform else "", arrays),
        untransformed=stored["untransformed"] and _decode_pooled(stored["untransformed"], "", arrays),
        groups=tuple(_decode_group(group) for group in stored["groups"]),
        reference=_decode_reference(stored["reference"], arrays),
        target=_decode_target(stored["target"], arrays),
        baseline=decode_baseline(stored["baseline"], arrays),
        fixed={
            "assume_centered": stored["fixed"]["assume_centered"],
            "uses_gaps": stored["fixed"]["uses_gaps"],
            "flag_cells": stored["fixed"]["flag_cells"],
            "power_transform": stored["fixed"]["power_transform"],
            "batch_size": stored["fixed"]["batch_size"],
        },
    )


def _encode_pooled(pooled: Pooled, prefix: str, arrays: Arrays) -> Attributes:
    shrunk = not np.array_equal(pooled.covariance, arrays[f"{prefix}covariance"])
    if shrunk:
        arrays[f"{prefix}unshrunk"] = pooled.covariance
    return {"weight": float(pooled.weight), "squares": float(pooled.squares), "shrunk": shrunk}


def _decode_pooled(stored: Attributes, prefix: str, arrays: Arrays) -> Pooled:
    return Pooled(
        location=arrays[f"{prefix}location"],
        covariance=arrays[f"{prefix}unshrunk" if stored["shrunk"] else f"{prefix}covariance"],
        weight=stored["weight"],
        squares=stored["squares"],
    )


def _encode_group(group: Group) -> Attributes:
    return {
        "separation": group.about.separation,
        "columns": list(group.about.columns),
        "influence": group.about.influence,
        "n_rows": group.n_rows,
        "n_lost": group.n_lost,
        "recent": group.recent,
    }


def _decode_group(stored: Attributes) -> Group:
    about = Description(
        separation=stored["separation"], columns=tuple(stored["columns"]), influence=stored["influence"]
    )
    return Group(about=about, n_rows=stored["n_rows"], n_lost=stored["n_lost"], recent=stored["recent"])


def _encode_reference(reference: Reference, arrays: Arrays) -> Attributes:
    arrays["reference_lengths"] = reference.lengths
    arrays["reference_steps"] = reference.steps
    arrays["reference_ridge"] = reference.ridge
    return {"margin": null_if_infinite(reference.margin), "rescales": reference.rescales}


def _decode_reference(stored: Attributes, arrays: Arrays) -> Reference:
    return Reference(
        lengths=arrays["reference_lengths"],
        steps=arrays["reference_steps"],
        ridge=arrays["reference_ridge"],
        margin=infinite_if_null(stored["margin"]),
        rescales=stored["rescales"],
    )


def _encode_target(target: Target | None, arrays: Arrays) -> Attributes | None:
    if target is None:
        return None
    arrays["target_factors"] = target.factors
    return {"weight": float(target.weight)}


def _decode_target(stored: Attributes | None, arrays: Arrays) -> Target | None:
    if stored is None:
        return None
    return Target(factors=arrays["target_factors"], weight=stored["weight"])
