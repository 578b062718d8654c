"""What the command prints."""

import json
import sys
import time
from collections.abc import Sequence
from typing import Any

from streamrobust._errors import listed, without_secrets

LABELS = {
    "n_samples": "rows",
    "n_features_in": "columns",
    "n_outliers": "outliers",
    "n_missing": "incomplete",
    "n_gaps": "gaps",
    "n_bad_cells": "bad cells",
    "n_iter": "steps",
    "n_passes": "passes",
    "n_neurons": "neurons",
    "n_weights": "weights",
    "out": "written to",
}
NAMED_COLUMNS = 6  # of a cluster, in text


def summarize(facts: dict[str, Any], started: float, out: str, as_json: bool) -> None:
    facts = {**facts, "seconds": round(time.perf_counter() - started, 2), "out": without_secrets(out)}
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        print(f"{LABELS.get(name, name):<12}{_text(value)}")
    print_clusters(facts.get("clusters", []))


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = len(value)
    return f"{value:,}" if isinstance(value, int) else printable(value)


def cluster_facts(clusters: Sequence[Any], labels: Sequence[str | int]) -> list[dict[str, Any]]:
    """A column without a name gets its position in the data, which `--columns` may have changed."""
    return [
        {
            "n_rows": cluster.n_rows,
            "share": cluster.share,
            "separation": cluster.separation,
            "columns": [j if isinstance(j, str) else labels[j] for j in cluster.columns],
            "dropped": cluster.dropped,
        }
        for cluster in clusters
    ]


def print_clusters(clusters: Sequence[dict[str, Any]]) -> None:
    """A line for each of `cluster_facts`, numbered as `apply` numbers them."""
    if not clusters:
        return
    lines = [("cluster", "rows", "share", "separation", "dropped", "columns that set it apart")]
    for number, one in enumerate(clusters):
        size = f"{one['n_rows']:,}", f"{one['share']:.2%}"
        names = printable(listed(one["columns"], NAMED_COLUMNS))
        lines.append((str(number), *size, f"{one['separation']:,.4g}", _text(one["dropped"]), names))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for *cells, names in lines:
        print(*map(str.rjust, cells, widths), names, sep="  ")


def printable(value: object) -> str:
    """Escape control characters, so that a path or a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
