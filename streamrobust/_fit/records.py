"""What the commands write about each row under a covariance model."""

import numpy as np

from streamrobust._fit.model import Model
from streamrobust._fit.reasons import Reasons
from streamrobust._io.writers import COUNTED, FILLED, WORST_COLUMN, as_records


def results(model: Model, offset: float, extra: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    """`extra` may ask for "p_value", "cluster" and "reason"."""
    judged = model.judge(rows)
    scores, prepared = -judged.ranked(), judged.rows
    filled = prepared.filled if prepared.n_gaps is None else model.law.filled(prepared.trusted)[0]
    fields = {
        "score": scores,
        "distance": np.where(judged.missing, np.nan, model.filled_distances(filled)),
        "outlier": scores < offset,
        "missing": judged.missing,
    }
    if model.flags_cells:
        fields["bad_cells"] = (np.isnan(prepared.trusted) & np.isfinite(rows)).sum(1, dtype="i4")
    if "p_value" in extra and model.quantiles is not None:
        fields["p_value"] = model.quantiles.p_values(-scores)
    if "cluster" in extra:
        fields["cluster"] = model.places(judged).astype("i4")
    if "reason" in extra:
        reasons = Reasons.of(model, rows, judged)
        fields[WORST_COLUMN] = worst = reasons.worst().astype("i4")
        for name, cells in (
            ("value", rows),
            ("expected", reasons.expected),
            ("deviations", reasons.deviations),
        ):
            fields[name] = np.where(worst < 0, np.nan, cells[np.arange(len(rows)), worst].astype(float))
    return as_records(fields)


def filled_rows(model: Model, rows: np.ndarray) -> np.ndarray:
    filled, gaps = model.imputed(rows), ~np.isfinite(rows)
    counts = {f"{COUNTED}gaps": gaps.sum(1), f"{COUNTED}bad_cells": ((filled != rows) & ~gaps).sum(1)}
    return as_records({FILLED: filled, **counts})
