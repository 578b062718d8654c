"""What the commands tell about a fitted model, in a form that JSON can hold."""

import math
from collections.abc import Sequence
from typing import Any

Labels = Sequence[str | int]


def fit_facts(fitted: Any, labels: Labels, kept: Any = None) -> dict[str, Any]:
    """The facts that the estimator's kind has."""
    detector = getattr(fitted, "detector_", fitted)
    facts = _attributes(detector, "n_samples", "n_features_in", "n_outliers")
    facts |= _outliers_by_cause(detector)
    facts |= _attributes(detector, "n_missing", "model", "rank", "converged", "n_passes", "n_bad_cells")
    facts["reads"] = round(fitted._status.n_reads, 2)
    if hasattr(fitted, "models_"):
        return facts | {"categories": len(fitted.models_)}
    if detector is not fitted:
        explained = round(float(fitted.explained_variance_ratio_.sum()), 4)
        facts = {name: value for name, value in facts.items() if name != "rank"}
        facts |= {"components": fitted.n_components_, "explained": explained}
    elif fitted.shrinkage_:
        facts["shrinkage"] = float(f"{fitted.shrinkage_:.4g}")
    if detector.power_transform:
        facts["transformed"] = [
            label for label, power in zip(labels, detector.powers_, strict=True) if power < 1
        ]
    elif detector._skewed:
        facts["skewed"] = [labels[j] for j in detector._skewed]
    if hasattr(detector, "batches_"):
        facts |= batch_facts(detector.batches_, labels, kept)
    return facts | {"clusters": cluster_facts(detector.clusters_, labels)}


def monitor_facts(fitted: Any) -> dict[str, Any]:
    facts = _attributes(fitted, "n_samples", "n_features_in", "n_outliers", "n_missing", "n_passes")
    return facts | {"reads": round(fitted._status.n_reads, 2), "false_alarm_rate": fitted.false_alarm_rate}


def with_data_labels(episodes: Any, labels: Labels) -> Any:
    return episodes.assign(columns=episodes["columns"].map(lambda columns: _in_data(columns, labels)))


def episode_facts(episodes: Any) -> list[dict[str, Any]]:
    from streamrobust._model.episode_tables import TIMES, plain_time

    return [
        episode | {name: plain_time(episode[name]) for name in TIMES if name in episode}
        for episode in episodes.to_dict("records")
    ]


def _attributes(fitted: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(fitted, f"{name}_") for name in names if hasattr(fitted, f"{name}_")}


def _outliers_by_cause(detector: Any) -> dict[str, int]:
    """The counts add up to `n_outliers_`. A model that was stored without them gives none."""
    models = detector.models_.values() if hasattr(detector, "models_") else [detector]
    parts = [model._dropped for model in models]
    if None in parts:
        return {}
    facts = {
        "n_far": sum(part.n_far for part in parts),
        "n_grouped": sum(part.n_grouped for part in parts),
    }
    if getattr(detector, "batch_size", None) is not None:
        facts["n_by_batch"] = detector.n_outliers_ - sum(facts.values())
    return facts


def cluster_facts(clusters: Sequence[Any], labels: Labels) -> list[dict[str, Any]]:
    names = "n_rows", "share", "separation", "columns", "dropped"
    return [
        {name: getattr(cluster, name) for name in names} | {"columns": _in_data(cluster.columns, labels)}
        for cluster in clusters
    ]


def batch_facts(batches: Any, labels: Labels, kept: Any = None) -> dict[str, Any]:
    """Each odd batch also gets its first and last cells in the `kept` columns."""
    from streamrobust._estimators.frames import batch_ends

    odd = batches[batches["odd"]].drop(columns="odd")
    lines = [line | {"columns": _in_data(line["columns"], labels)} for line in odd.to_dict("records")]
    if kept is not None:
        for name, cells in batch_ends(odd, kept).items():
            for line, cell in zip(lines, cells.to_pylist(), strict=True):
                line[name] = for_json(cell)
    return {"n_batches": len(batches), "odd_batches": lines}


def for_json(cell: Any) -> Any:
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if cell is None or isinstance(cell, int):
        return cell
    return cell.isoformat() if hasattr(cell, "isoformat") else str(cell)


def _in_data(columns: Labels, labels: Labels) -> list[str | int]:
    """A column without a name gets its position in the data, which `--columns` may have changed."""
    return [j if isinstance(j, str) else labels[j] for j in columns]
