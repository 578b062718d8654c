"""What the command prints."""

import json
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamrobust._errors import listed, without_secrets

LABELS = {
    "n_samples": "rows",
    "n_features_in": "columns",
    "n_outliers": "outliers",
    "n_far": "  too far",
    "n_grouped": "  in groups",
    "n_by_batch": "  by batch",
    "n_alarms": "  alarms",
    "n_missing": "incomplete",
    "n_gaps": "gaps",
    "n_bad_cells": "bad cells",
    "n_iter": "steps",
    "n_passes": "passes",
    "n_neurons": "neurons",
    "n_weights": "weights",
    "n_batches": "batches",
    "odd_batches": "odd batches",
    "n_reference": "reference",
    "false_alarm_rate": "alarm rate",
    "p_value": "p-value",
    "out": "written to",
}
NAMED_COLUMNS = 6  # of a cluster, in text
MOST_LINES = 40  # of a table


class Answer(NamedTuple):
    """What a fit has estimated: as further keys of the JSON, and as a table below the counts."""

    facts: dict[str, Any]
    lines: list[str]


def summarize(
    facts: dict[str, Any], started: float, out: str | None, as_json: bool, answer: Answer | None = None
) -> None:
    facts = {**facts, "seconds": round(time.perf_counter() - started, 2)}
    if out is not None:
        facts["out"] = without_secrets(out)
    if as_json:
        print(json.dumps(facts | answer.facts if answer else facts))
        return
    for name, value in facts.items():
        print(f"{LABELS.get(name, name):<12}{WORDINGS.get(name, _text)(value)}")
    if answer:
        print("", *answer.lines, sep="\n")
    _print_batches(facts.get("odd_batches", []))
    _print_episodes(facts.get("episodes", []))
    print_clusters(facts.get("clusters", []))


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = len(value)
    return f"{value:,}" if isinstance(value, int) else printable(value)


def _columns_text(columns: Any) -> str:
    return printable(listed(columns, NAMED_COLUMNS)) if columns else "none"


def _skewed_text(columns: Any) -> str:
    return f"{_columns_text(columns)}; with --power-transform, values that are too small stand out too"


WORDINGS = {"transformed": _columns_text, "skewed": _skewed_text}


def print_clusters(clusters: Sequence[dict[str, Any]]) -> None:
    """A line for each of `cluster_facts`, numbered as `apply` numbers them."""
    lines = [
        (
            str(number),
            f"{cluster['n_rows']:,}",
            f"{cluster['share']:.2%}",
            f"{cluster['separation']:,.4g}",
            _text(cluster["dropped"]),
        )
        for number, cluster in enumerate(clusters)
    ]
    _print_table(
        ("cluster", "rows", "share", "separation", "dropped", "columns that set it apart"), lines, clusters
    )


def print_coefficients(coefficients: Sequence[dict[str, Any]]) -> None:
    table = [["term", "estimate", "std. error", "95% from", "to"]]
    for term, *values in map(dict.values, coefficients):
        table.append([printable(term), *("" if value is None else f"{value:.6g}" for value in values)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for term, *cells in table:
        print("  ".join([term.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def _print_batches(odd: Sequence[dict[str, Any]]) -> None:
    ends = [name for name in (odd[0] if odd else ()) if name.startswith(("first_", "last_"))]
    lines = [
        (
            f"{batch['start']:,}",
            f"{batch['stop']:,}",
            *("" if batch[name] is None else printable(batch[name]) for name in ends),
            f"{batch['score']:,.1f}",
        )
        for batch in odd
    ]
    _print_table(("start", "stop", *map(printable, ends), "score", "columns at fault"), lines, odd)


def _print_episodes(episodes: Sequence[dict[str, Any]]) -> None:
    times = ["start_time", "stop_time"] if episodes and "start_time" in episodes[0] else []
    lines = [
        (
            f"{episode['start']:,}",
            f"{episode['stop']:,}",
            *(str(episode[name]) for name in times),
            episode["kind"],
            f"{episode['peak']:,.1f}" if episode["peak"] < 1e6 else f"{episode['peak']:.1e}",
        )
        for episode in episodes
    ]
    header = (
        "start",
        "stop",
        *(name.replace("_", " ") for name in times),
        "kind",
        "peak",
        "columns at fault",
    )
    _print_table(header, lines, episodes)


def _print_table(
    header: Sequence[str], lines: Sequence[Sequence[str]], facts: Sequence[dict[str, Any]]
) -> None:
    """Each line ends with the columns that its facts name."""
    if not lines:
        return
    table = [header]
    for line, fact in zip(lines[:MOST_LINES], facts, strict=False):
        table.append([*line, printable(listed(fact["columns"], NAMED_COLUMNS))])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    for *cells, names in table:
        print(*map(str.rjust, cells, widths), names, sep="  ")
    if len(lines) > MOST_LINES:
        print(f"and {len(lines) - MOST_LINES:,} more, which --json lists")


def printable(value: object) -> str:
    """Escape control characters, so that a path or a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
