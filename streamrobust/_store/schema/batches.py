"""What a covariance model stores under `batch_size`: the usual batch, and those of the last fit or update.

batches             the `size` of a batch, and the `n_rows` of all
[batches_scores]    each batch's score, with −∞ for none
[batches_columns]   its columns at fault, padded with −1
[batches_left_out]  the numbers of the batches that the estimates leave out
state.baseline, [baseline_*]
                    what a usual batch is like. `Baseline` describes each field under the same name.
"""

import numpy as np

from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches
from streamrobust._store.document import Arrays, Attributes

NO_SCORE = -np.inf  # stands for NaN, which in a stored array would mean a lost chunk


def encode_baseline(baseline: Baseline | None, arrays: Arrays) -> Attributes | None:
    if baseline is None:
        return None
    arrays["baseline_scales"] = baseline.scales
    arrays["baseline_gram"] = baseline.gram
    arrays["baseline_statistics"] = baseline.statistics
    arrays["baseline_gaps"] = baseline.gaps
    arrays["baseline_wander"] = baseline.wander
    return {
        "size": int(baseline.size),
        "radius2": float(baseline.radius2),
        "fourth": float(baseline.fourth),
        "weight": float(baseline.weight),
        "growth": float(baseline.growth),
    }


def decode_baseline(stored: Attributes | None, arrays: Arrays) -> Baseline | None:
    if stored is None:
        return None
    return Baseline(
        scales=arrays["baseline_scales"],
        gram=arrays["baseline_gram"],
        statistics=arrays["baseline_statistics"],
        gaps=arrays["baseline_gaps"],
        wander=arrays["baseline_wander"],
        size=stored["size"],
        radius2=stored["radius2"],
        fourth=stored["fourth"],
        weight=stored["weight"],
        growth=stored["growth"],
    )


def encode_batches(batches: Batches | None, arrays: Arrays) -> Attributes | None:
    """Integers are stored as floats, whose fill value tells a lost chunk."""
    if batches is None:
        return None
    arrays["batches_scores"] = np.where(np.isnan(batches.scores), NO_SCORE, batches.scores)
    arrays["batches_columns"] = batches.columns.astype(float)
    arrays["batches_left_out"] = batches.left_out.astype(float)
    return {"size": int(batches.size), "n_rows": int(batches.n_rows)}


def decode_batches(stored: Attributes | None, arrays: Arrays) -> Batches | None:
    if stored is None:
        return None
    scores = arrays["batches_scores"]
    return Batches(
        scores=np.where(scores == NO_SCORE, np.nan, scores),
        columns=arrays["batches_columns"].astype("i4"),
        left_out=arrays["batches_left_out"].astype(int),
        size=stored["size"],
        n_rows=stored["n_rows"],
    )
