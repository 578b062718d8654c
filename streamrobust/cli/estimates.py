"""The answer of a covariance model: each column's mean and deviation, robust beside plain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrobust._fitted.kinds import CATEGORIES
from streamrobust.cli.facts import Labels, for_json
from streamrobust.cli.terminal import MOST_LINES, Answer, printable

LONGEST_NAME = 40  # characters; a longer one would push the numbers off the screen


def estimates(fitted: Any, labels: Labels) -> Answer:
    facts = _facts(fitted, labels)
    return Answer(facts, _table(facts))


def _facts(fitted: Any, labels: Labels) -> dict[str, Any]:
    """Of a covariance model; or under `models`, of each category's."""
    if fitted.KIND != CATEGORIES:
        return {"columns": list(labels), **_model_facts(fitted)}
    models = [
        {
            "key": list(map(for_json, key)) if isinstance(key, tuple) else for_json(key),
            "n_samples": model.status.n_samples,
            "n_outliers": model.status.n_outliers,
            "n_missing": model.status.n_missing,
            **_model_facts(model),
        }
        for key, model in fitted.models.items()
    ]
    return {"columns": list(labels), "by": fitted.by, "models": models}


def _model_facts(fitted: Any) -> dict[str, Any]:
    from streamrobust._fit.sizes import NARROW

    facts = {
        "location": fitted.model.location.tolist(),
        "deviation": (fitted.model.covariance.diagonal().clip(0) ** 0.5).tolist(),
    }
    if fitted.plain is not None:
        facts["plain_location"] = fitted.plain.mean.tolist()
        facts["plain_deviation"] = fitted.plain.deviation.tolist()
    if fitted.n_features <= NARROW:
        facts["covariance"] = fitted.model.covariance.tolist()
    return facts


@dataclass(frozen=True)
class _Line:
    model: dict[str, Any]  # its facts
    column: int

    def _values(self, name: str) -> list[float]:
        """The robust one, and the plain one if it is known."""
        return [self.model[key][self.column] for key in (name, f"plain_{name}") if key in self.model]

    @property
    def difference(self) -> float:
        """Between robust and plain, in robust deviations."""
        means = self._values("location")
        deviations = self._values("deviation")
        gap = max(abs(means[-1] - means[0]), abs(deviations[-1] - deviations[0]))
        return gap and (gap / deviations[0] if deviations[0] else math.inf)

    def numbers(self) -> list[str]:
        from streamrobust._report.page import number

        deviations = self._values("deviation")
        means = map(number, self._values("location"), deviations)
        return [*means, *map(number, deviations)]


def _table(facts: dict[str, Any]) -> list[str]:
    """Of too many lines, it has those where robust and plain differ most."""
    from streamrobust._model.categories import category_name

    models = facts.get("models", [facts])
    lines = [_Line(model, j) for model in models for j in range(len(facts["columns"]))]
    ranked = sorted(range(len(lines)), key=lambda i: -lines[i].difference)
    shown = [lines[i] for i in sorted(ranked[:MOST_LINES])]

    has_plain = "plain_location" in models[0]
    kinds = ("robust", "plain") if has_plain else ("robust",)
    names = [["column", *(facts["columns"][line.column] for line in shown)]]
    if "by" in facts:
        names.insert(0, [category_name(key) for key in (facts["by"], *(line.model["key"] for line in shown))])
    header = [f"{kind} {quantity}" for quantity in ("mean", "deviation") for kind in kinds]
    numbers = zip(header, *(line.numbers() for line in shown), strict=True)
    columns = [*map(_as_names, names), *map(_as_numbers, numbers)]
    table = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    if len(lines) > MOST_LINES:
        choice = ". Robust and plain differ most in those above." if has_plain else ""
        table.append(f"and {len(lines) - MOST_LINES:,} more, which --json lists{choice}")
    return table


def _as_names(names: Sequence[object]) -> list[str]:
    from streamrobust._report.page import shorten

    texts = [shorten(printable(name), LONGEST_NAME) for name in names]
    return [text.ljust(max(map(len, texts))) for text in texts]


def _as_numbers(texts: Sequence[str]) -> list[str]:
    return [text.rjust(max(map(len, texts))) for text in texts]
