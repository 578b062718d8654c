"""Bring a document of any earlier format to the present one. No other module knows an earlier format.

Each step leads from one format to the next, by changing a document in place. A model answers afterwards as it
did before. A part that its format did not have becomes null.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from streamrobust._fitted.kinds import CATEGORIES, COVARIANCE, NETWORK, PCA
from streamrobust._store.document import VERSIONS, Arrays, Attributes, Document, pack, unpack


def migrate(kind: str, document: Document) -> Document:
    """The document in the present format. The given one stays as it is."""
    version = document.attributes["format_version"]
    if version == VERSIONS[kind]:
        return document
    arrays = dict(document.arrays)
    attributes = deepcopy(document.attributes)
    for earlier in range(version, VERSIONS[kind]):
        STEPS[kind, earlier](arrays, attributes)
    attributes["format_version"] = VERSIONS[kind]
    return Document(arrays, attributes)


def _covariance_from_1(arrays: Arrays, attributes: Attributes) -> None:
    """Format 2 added kept groups, clusters and quantiles. Format 1 may also lack a ranking and notes."""
    attributes["rule"]["kept"] = []
    attributes["clusters"] = None
    attributes.setdefault("ranking_rank", None)
    attributes.setdefault("notes", {"reason": "", "warnings": []})


def _covariance_from_2(arrays: Arrays, attributes: Attributes) -> None:
    """Format 3 joined the groups' arrays in `cuts`, and added wide rules, shrinkage and the state."""
    rule = attributes["rule"]
    tables = [arrays.pop(f"probe_{number}") for number in range(len(rule["probes"]))]
    tables += [arrays.pop(f"kept_{number}") for number in range(len(rule["kept"]))]
    arrays["cuts"] = np.vstack([np.empty((0, len(arrays["location"]) + 2)), *tables])
    rule["heights"] = [len(table) for table in tables]
    rule["wide"] = False
    attributes["fitted"]["shrinkage_"] = 0.0
    attributes["state"] = None


def _covariance_from_3(arrays: Arrays, attributes: Attributes) -> None:
    """Format 4 added fences, the dropped rows' causes, the column of weights and the counted parts.

    It holds an assigned offset and the columns' extent, and has null where format 3 left a key out.
    """
    arrays["extent"] = np.outer([-np.inf, np.inf], np.ones(len(arrays["location"])))
    attributes.setdefault("reading", {})
    attributes.setdefault("by_name", False)
    attributes["fitted"].setdefault("n_bad_cells_", None)
    attributes["has_quantiles"] = "quantiles" in arrays
    attributes["has_offset"] = False
    attributes["dropped"] = None
    attributes["has_plain"] = False
    attributes["weight_column"] = None
    attributes["parts"] = []
    ranking_rank = attributes.pop("ranking_rank")
    attributes["scorer"] = {
        "rule": _rule_from_3(attributes.pop("rule"), arrays),
        "ranking": None if ranking_rank is None else {"rank": ranking_rank},
        "imputer": _imputer_from_3(attributes.pop("cells", None), arrays),
        "by_distance": False,
        "powers": [],
    }
    state = attributes["state"]
    attributes["batches"] = None if state is None else state.get("batches")
    attributes["state"] = None if state is None else _state_from_3(state, arrays)
    if state is not None and attributes["state"]["baseline"] is not None:
        _baseline_from_3(arrays, attributes)


def _baseline_from_3(arrays: Arrays, attributes: Attributes) -> None:
    """Format 3 has no record of the batches' empty cells. They are known only if no row had any."""
    was_complete = not attributes["fitted"]["n_missing_"] and not attributes["state"]["fixed"]["uses_gaps"]
    n_known = len(arrays["baseline_statistics"]) if was_complete else 0
    arrays["baseline_gaps"] = np.zeros((n_known, len(arrays["location"])))
    arrays["baseline_wander"] = np.empty(0)
    attributes["state"]["baseline"]["growth"] = 1.0


def _rule_from_3(rule: Attributes, arrays: Arrays) -> Attributes:
    groups = []
    start = 0
    for group, height in zip(rule["probes"] + rule["kept"], rule["heights"], strict=True):
        groups.append({**group, "start": start, "stop": start + height, "reach2": None})
        start += height
    n_dropped = len(rule["probes"])
    arrays["fences"] = np.empty((0, len(arrays["location"])))
    return {
        "rank": rule["rank"],
        "radius2": rule["radius2"],
        "level": rule["level"],
        "wide": rule["wide"],
        "dropped_groups": groups[:n_dropped],
        "kept_groups": groups[n_dropped:],
        "fences": [],
    }


def _imputer_from_3(cells: Attributes | None, arrays: Arrays) -> Attributes | None:
    if cells is None:
        return None
    _rename_arrays(arrays, "cells_", "imputer_")
    return {"rank": cells["rank"], "uses_gaps": cells["uses_gaps"], "flags_cells": "imputer_cuts" in arrays}


def _state_from_3(state: Attributes, arrays: Arrays) -> Attributes:
    _rename_arrays(arrays, "norm_", "baseline_")
    groups = [
        {**group["about"], "n_rows": group["n_rows"], "n_lost": group["n_lost"], "recent": group["recent"]}
        for group in state["groups"]
    ]
    return {
        "gaussian": state["gaussian"],
        "scale": state["scale"],
        "n_counted": state["n_counted"],
        "pooled": {"weight": state["weight"], "squares": state["squares"], "shrunk": "unshrunk" in arrays},
        "untransformed": None,
        "groups": groups,
        "reference": {"margin": state["reference"]["margin"], "rescales": False},
        "target": state.get("target"),
        "baseline": state.get("norm"),
        "fixed": {**state["fixed"], "power_transform": False},
    }


def _rename_arrays(arrays: Arrays, old_prefix: str, new_prefix: str) -> None:
    for name in list(arrays):
        if name.startswith(old_prefix):
            arrays[new_prefix + name.removeprefix(old_prefix)] = arrays.pop(name)


def _pca_from_1(arrays: Arrays, attributes: Attributes) -> None:
    """Format 2 holds its detector in the covariance model's format 4."""
    attributes.setdefault("reading", {})
    detector = migrate(COVARIANCE, Document(arrays, attributes["detector"]))
    arrays.clear()
    arrays.update(detector.arrays)  # the components are among them
    attributes["detector"] = detector.attributes


def _categories_from_1(arrays: Arrays, attributes: Attributes) -> None:
    """Format 2 holds its models in the covariance model's format 4."""
    attributes.setdefault("reading", {})
    del attributes["by_name"]
    vectors, models = pack([migrate(COVARIANCE, model) for model in unpack(arrays, attributes["models"])])
    arrays.clear()
    arrays.update(vectors)
    attributes["models"] = models


def _network_from_1(arrays: Arrays, attributes: Attributes) -> None:
    """Format 2 added the options that the data was read with. Format 1 may also lack `checkpoint`."""
    attributes["reading"] = {}
    attributes["params"].setdefault("checkpoint", None)


def _network_from_2(arrays: Arrays, attributes: Attributes) -> None:
    """Format 3 allows a text file's layout among those options. Format 2 states none."""


# By the kind and the format that each step starts from.
STEPS: dict[tuple[str, int], Callable[[Arrays, Attributes], None]] = {
    (COVARIANCE, 1): _covariance_from_1,
    (COVARIANCE, 2): _covariance_from_2,
    (COVARIANCE, 3): _covariance_from_3,
    (PCA, 1): _pca_from_1,
    (CATEGORIES, 1): _categories_from_1,
    (NETWORK, 1): _network_from_1,
    (NETWORK, 2): _network_from_2,
}
