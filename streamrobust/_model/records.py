"""What the commands write about each row under a covariance model."""

import numpy as np

from streamrobust._core.principal import Components
from streamrobust._engine.rowwise import RowFunction
from streamrobust._io.writers import CAUSE, CAUSES, COUNTED, WORST_COLUMN, as_records, fields_of
from streamrobust._kernels.floats import as_floats
from streamrobust._model.causes import ALARM, FAR, GROUP, causes_of
from streamrobust._model.model import Model
from streamrobust._model.reasons import Reasons


def results(model: Model, offset: float, extra: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    """A record for each row. `extra` may ask for "p_value", "cluster" and "reason"."""
    scored = model.scorer(rows)
    scores = -scored.ranked()
    fields = {
        "score": scores,
        "distance": model.scored_distances(scored),
        "outlier": scores < offset,
        "missing": scored.missing,
    }
    causes = causes_of(model, scored, fields["outlier"])
    fields |= {f"{COUNTED}{CAUSES[cause]}": causes == cause for cause in (FAR, GROUP, ALARM)}
    if model.flags_cells:
        bad = np.isnan(scored.rows.trusted) & np.isfinite(rows)
        fields["bad_cells"] = bad.sum(1, dtype="i4")
    if "p_value" in extra and model.quantiles is not None:
        fields["p_value"] = model.quantiles.p_values(-scores)
    if "cluster" in extra:
        fields["cluster"] = model.places(scored).astype("i4")
    if "reason" in extra:
        reasons = Reasons.of(model, rows, scored, offset)
        worst = reasons.worst().astype("i4")
        fields[WORST_COLUMN] = worst
        for name, cells in (
            ("value", rows),
            ("expected", reasons.expected),
            ("deviations", reasons.deviations),
        ):
            fields[name] = np.where(worst < 0, np.nan, cells[np.arange(len(rows)), worst].astype(float))
        fields[CAUSE] = causes
    return as_records(fields)


def principal_results(
    flags: RowFunction, model: Model, found: Components, whiten: bool, rows: np.ndarray
) -> np.ndarray:
    """The fields that `flags` gives, and then each row's distances and coordinates among the components."""
    filled = model.on_filled(as_floats, rows)
    fields = {
        "score_distance": found.score_distances(filled),
        "orthogonal_distance": found.orthogonal_distances(filled),
    }
    fields |= {f"pc{k}": values for k, values in enumerate(found.coordinates(filled, whiten).T, 1)}
    return as_records(fields_of(flags(rows)) | fields)


def scan_results(scores: RowFunction, rows: np.ndarray) -> np.ndarray:
    values = scores(rows)
    return as_records({"entropy_score": values, "missing": np.isnan(values)})
