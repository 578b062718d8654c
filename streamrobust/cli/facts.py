"""What the commands tell about a fitted model, in a form that JSON can hold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from streamrobust._fitted.kinds import CATEGORIES

Labels = Sequence[str | int]


def fit_facts(fitted: Any, labels: Labels, kept: Any = None) -> dict[str, Any]:
    """Of a covariance model, or of one for each category."""
    if fitted.KIND == CATEGORIES:
        facts = _counts(fitted, _by_cause(fitted.models.values()))
        return facts | {
            "converged": fitted.status.converged,
            **_reads(fitted),
            "categories": len(fitted.models),
        }
    facts = _detector_facts(fitted)
    if fitted.shrinkage:
        facts["shrinkage"] = float(f"{fitted.shrinkage:.4g}")
    if fitted.options.power_transform:
        powers = fitted.model.transform.exponents(fitted.n_features)
        facts["transformed"] = [label for label, power in zip(labels, powers, strict=True) if power < 1]
    elif fitted.skewed:
        facts["skewed"] = [labels[j] for j in fitted.skewed]
    if fitted.batches is not None:
        facts |= batch_facts(fitted.batches_frame(), labels, kept)
    return facts | {"clusters": cluster_facts(fitted, labels)}


def pca_facts(fitted: Any, labels: Labels) -> dict[str, Any]:
    facts = _detector_facts(fitted.detector)
    del facts["rank"]
    return facts | {
        "components": len(fitted.components.axes),
        "explained": round(float(fitted.explained_shares().sum()), 4),
        "clusters": cluster_facts(fitted.detector, labels),
    }


def monitor_facts(fitted: Any) -> dict[str, Any]:
    return _counts(fitted, {}) | _reads(fitted) | {"false_alarm_rate": fitted.params["false_alarm_rate"]}


def regressor_facts(fitted: Any) -> dict[str, Any]:
    return _counts(fitted, {}) | {"converged": fitted.status.converged}


def with_data_labels(episodes: Any, labels: Labels) -> Any:
    return episodes.assign(columns=episodes["columns"].map(lambda columns: _in_data(columns, labels)))


def episode_facts(episodes: Any) -> list[dict[str, Any]]:
    from streamrobust._model.episode_tables import TIMES, plain_time

    return [
        episode | {name: plain_time(episode[name]) for name in TIMES if name in episode}
        for episode in episodes.to_dict("records")
    ]


def _counts(fitted: Any, by_cause: dict[str, int]) -> dict[str, Any]:
    status = fitted.status
    return {
        "n_samples": status.n_samples,
        "n_features_in": fitted.n_features,
        "n_outliers": status.n_outliers,
        **by_cause,
        "n_missing": status.n_missing,
    }


def _reads(fitted: Any, n_bad_cells: int | None = None) -> dict[str, Any]:
    cells = {} if n_bad_cells is None else {"n_bad_cells": n_bad_cells}
    return {"n_passes": fitted.status.n_passes, **cells, "reads": round(fitted.status.n_reads, 2)}


def _detector_facts(fitted: Any) -> dict[str, Any]:
    by_cause = _by_cause([fitted])
    if by_cause and fitted.options.batch_size is not None:
        by_cause["n_by_batch"] = fitted.status.n_outliers - sum(by_cause.values())
    facts = _counts(fitted, by_cause)
    facts |= {
        "model": fitted.law,
        "rank": fitted.model.own_whitener.rank,
        "converged": fitted.status.converged,
    }
    return facts | _reads(fitted, fitted.n_bad_cells)


def _by_cause(models: Iterable[Any]) -> dict[str, int]:
    """The rows that were dropped singly. A model that was stored without these counts gives none."""
    parts = [model.dropped for model in models]
    if None in parts:
        return {}
    return {"n_far": sum(part.n_far for part in parts), "n_grouped": sum(part.n_grouped for part in parts)}


def cluster_facts(fitted: Any, labels: Labels) -> list[dict[str, Any]]:
    own_labels = fitted.columns.labels
    return [
        {
            "n_rows": cluster.n_rows,
            "share": cluster.share,
            "separation": cluster.separation,
            "columns": _in_data(own_labels[list(cluster.columns)].tolist(), labels),
            "dropped": cluster.dropped,
        }
        for cluster in fitted.clusters()
    ]


def batch_facts(batches: Any, labels: Labels, kept: Any = None) -> dict[str, Any]:
    """Each odd batch also gets its first and last cells in the `kept` columns."""
    from streamrobust._fitted.frames import batch_ends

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
