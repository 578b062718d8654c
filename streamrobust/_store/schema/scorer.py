"""The part of a covariance model that scores rows: the rule, the ranking, the imputer and the transform.

A *whitener* is three arrays and a `rank`. It turns a row x into y = (x − […_centre]) @ […_whitening], and
[…_root] is the inverse of that matrix.

    rule, [rule_*]          the rule's whitener, its squared radius `radius2`, the `level` of abnormality up
                            to which rows are kept, and whether it is `wide`
    rule.dropped_groups, rule.kept_groups, [cuts]
                            each group's `QuadraticDiscriminant`: `radial`, `constant`, and the rows of [cuts]
                            from `start` up to `stop`. Each row holds a curvature, a slope and an axis.
                            `reach2` is the squared distance at which the group ends, or null for none. A kept
                            group has its own `radius2`.
    rule.fences, [fences]   each `Fence`, in the rows from `start` up to `stop`: its centre, then directions
    ranking, [ranking_*]    the whitener that ranks the kept rows
    by_distance             whether dropped rows are ranked by their distance, or else by their abnormality
    imputer, [imputer_*]    under `nan_policy="use"` (`uses_gaps`) or `flag_cells` (`flags_cells`): the
                            whitener by which gaps are filled. Under the second, [imputer_cuts] has each
                            column's cut.
    powers                  the `column`, `exponent` and `knee` of each `Power`
"""

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.fence import Fence
from streamrobust._core.imputer import GaussianImputer, Imputer
from streamrobust._core.power import Power, PowerTransform
from streamrobust._core.rule import KeptGroup, QuadraticDiscriminant, Rule
from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._store.document import Arrays, Attributes, infinite_if_null, null_if_infinite


def encode_scorer(scorer: Scorer, arrays: Arrays) -> Attributes:
    ranking = scorer.ranking
    return {
        "rule": _encode_rule(scorer.rule, arrays),
        "ranking": None if ranking is None else _encode_whitener(ranking, "ranking", arrays),
        "imputer": _encode_imputer(scorer.imputer, arrays),
        "by_distance": scorer.by_distance,
        "powers": _encode_transform(scorer.transform),
    }


def decode_scorer(stored: Attributes, arrays: Arrays) -> Scorer:
    ranking = stored["ranking"]
    return Scorer(
        rule=_decode_rule(stored["rule"], arrays),
        ranking=None if ranking is None else _decode_whitener(ranking, "ranking", arrays),
        imputer=_decode_imputer(stored["imputer"], arrays),
        by_distance=stored["by_distance"],
        transform=_decode_transform(stored["powers"]),
    )


def _encode_transform(transform: PowerTransform) -> list[Attributes]:
    return [
        {"column": column, "exponent": power.exponent, "knee": power.knee}
        for column, power in transform.powers.items()
    ]


def _decode_transform(stored: list[Attributes]) -> PowerTransform:
    return PowerTransform({power["column"]: Power(power["exponent"], power["knee"]) for power in stored})


def _encode_whitener(whitener: Whitener, prefix: str, arrays: Arrays) -> Attributes:
    arrays[f"{prefix}_centre"] = whitener.centre
    arrays[f"{prefix}_whitening"] = whitener.whitening
    arrays[f"{prefix}_root"] = whitener.root
    return {"rank": whitener.rank}


def _decode_whitener(stored: Attributes, prefix: str, arrays: Arrays) -> Whitener:
    return Whitener(
        centre=arrays[f"{prefix}_centre"],
        whitening=arrays[f"{prefix}_whitening"],
        root=arrays[f"{prefix}_root"],
        rank=stored["rank"],
    )


def _encode_imputer(imputer: Imputer, arrays: Arrays) -> Attributes | None:
    if not isinstance(imputer, GaussianImputer):
        return None
    whitener = _encode_whitener(imputer.law.whitener, "imputer", arrays)
    if imputer.cuts is not None:
        arrays["imputer_cuts"] = imputer.cuts
    return {**whitener, "uses_gaps": bool(imputer.uses_gaps), "flags_cells": imputer.cuts is not None}


def _decode_imputer(stored: Attributes | None, arrays: Arrays) -> Imputer:
    if stored is None:
        return Imputer()
    return GaussianImputer(
        law=Conditional.of(_decode_whitener(stored, "imputer", arrays)),
        cuts=arrays["imputer_cuts"] if stored["flags_cells"] else None,
        uses_gaps=stored["uses_gaps"],
    )


def _encode_rule(rule: Rule, arrays: Arrays) -> Attributes:
    """The groups' cuts share one array, and so do the fences. Each notes where its rows lie."""
    whitener = _encode_whitener(rule.whitener, "rule", arrays)
    n_columns = len(rule.whitener.centre)
    cut_rows: list[np.ndarray] = []
    dropped_groups = [_encode_cut(cut, cut_rows) for cut in rule.discriminants]
    kept_groups = [
        {**_encode_cut(group.discriminant, cut_rows), "radius2": group.radius2} for group in rule.kept_groups
    ]
    arrays["cuts"] = np.reshape(cut_rows, (-1, n_columns + 2))
    fence_rows: list[np.ndarray] = []
    fences = [_encode_fence(fence, fence_rows) for fence in rule.fences]
    arrays["fences"] = np.reshape(fence_rows, (-1, n_columns))
    return {
        **whitener,
        "radius2": rule.radius2,
        "level": rule.level,
        "wide": rule.wide,
        "dropped_groups": dropped_groups,
        "kept_groups": kept_groups,
        "fences": fences,
    }


def _decode_rule(stored: Attributes, arrays: Arrays) -> Rule:
    kept_groups = tuple(
        KeptGroup(discriminant=_decode_cut(group, arrays["cuts"]), radius2=group["radius2"])
        for group in stored["kept_groups"]
    )
    return Rule(
        whitener=_decode_whitener(stored, "rule", arrays),
        radius2=stored["radius2"],
        level=stored["level"],
        wide=stored["wide"],
        discriminants=tuple(_decode_cut(group, arrays["cuts"]) for group in stored["dropped_groups"]),
        kept_groups=kept_groups,
        fences=tuple(_decode_fence(fence, arrays["fences"]) for fence in stored["fences"]),
    )


def _encode_cut(cut: QuadraticDiscriminant, rows: list[np.ndarray]) -> Attributes:
    """Adds a row for each axis: its curvature, its slope, and then the axis."""
    start = len(rows)
    rows.extend(np.column_stack([cut.curvature, cut.slope, cut.axes]))
    return {
        "start": start,
        "stop": len(rows),
        "radial": cut.radial,
        "constant": cut.constant,
        "reach2": null_if_infinite(cut.reach2),
    }


def _decode_cut(stored: Attributes, cuts: np.ndarray) -> QuadraticDiscriminant:
    rows = cuts[stored["start"] : stored["stop"]]
    return QuadraticDiscriminant(
        curvature=rows[:, 0].copy(),
        slope=rows[:, 1].copy(),
        axes=rows[:, 2:].copy(),
        radial=stored["radial"],
        constant=stored["constant"],
        reach2=infinite_if_null(stored["reach2"]),
    )


def _encode_fence(fence: Fence, rows: list[np.ndarray]) -> Attributes:
    """Adds a row for its centre, and then one for each direction that it looks along."""
    start = len(rows)
    rows.append(fence.centre)
    rows.extend(fence.matrix.T)
    return {"start": start, "stop": len(rows)}


def _decode_fence(stored: Attributes, fences: np.ndarray) -> Fence:
    rows = fences[stored["start"] : stored["stop"]]
    return Fence(centre=rows[0].copy(), matrix=rows[1:].T.copy())
