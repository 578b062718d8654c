"""What the command prints."""

import json
import sys
import time
from typing import Any

LABELS = {
    "n_samples": "rows",
    "n_features_in": "columns",
    "n_outliers": "outliers",
    "n_missing": "incomplete",
    "n_iter": "steps",
    "n_passes": "passes",
    "n_neurons": "neurons",
    "n_weights": "weights",
    "out": "written to",
}


def summarize(facts: dict[str, Any], started: float, out: str, as_json: bool) -> None:
    facts = {**facts, "seconds": round(time.perf_counter() - started, 2), "out": out}
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        text = ("yes" if value else "no") if isinstance(value, bool) else value
        print(f"{LABELS.get(name, name):<12}{f'{text:,}' if isinstance(text, int) else printable(text)}")


def printable(value: object) -> str:
    """Escape control characters, so that a path or a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
