"""The report's part about each column: its missing and bad cells, and its robust beside its plain figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._model.model import Model
from streamrobust._report import page, plots
from streamrobust._report.page import Html, number, share
from streamrobust._report.survey import Survey

SHOWN = 25  # columns; the table of all of them is folded away if there are more
PAIRS = 8


@dataclass(frozen=True)
class Comparison:
    """Each of the first three arrays has the robust figures at 0, and those of all present cells at 1."""

    means: np.ndarray
    deviations: np.ndarray
    correlations: np.ndarray
    gaps: np.ndarray  # in each column

    @classmethod
    def of(cls, model: Model, survey: Survey) -> "Comparison":
        offsets, deviations, correlation = survey.pairwise.statistics()
        return cls(
            means=np.array([model.location, model.location + offsets]),
            deviations=np.array([np.sqrt(np.maximum(model.covariance.diagonal(), 0)), deviations]),
            correlations=np.array([model.correlation(), correlation]),
            gaps=(survey.n_rows - survey.pairwise.counts.diagonal()).astype(int),
        )

    @property
    @np.errstate(all="ignore")
    def changes(self) -> np.ndarray:
        """For each column, the larger of the changes in its mean and its deviation, in robust deviations."""
        of_means = abs(self.means[0] - self.means[1])
        of_deviations = abs(self.deviations[0] - self.deviations[1])
        return np.nan_to_num(np.fmax(of_means, of_deviations) / self.deviations[0])


def by_column(model: Model, survey: Survey, comparison: Comparison, names: Sequence[str]) -> Iterator[Html]:
    n_rows = survey.n_rows
    counts = {"missing cells": comparison.gaps}
    if model.flags_cells:
        counts["bad cells"] = survey.bad_cells
    totals = np.sum(list(counts.values()), axis=0)
    yield page.heading("Missing and bad cells")
    if totals.any():
        cells = {
            name: [f"{n:,} ({share(n, n_rows)})" for n in part.tolist()] for name, part in counts.items()
        }
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        yield from _column_table({"column": names, **cells}, order, order, "most such cells")
    else:
        yield page.paragraph("None in the examined columns.")
    if not model.flags_cells:
        yield page.paragraph(
            "Single bad cells were not looked for, so a row with one is kept or dropped as a whole."
        )

    yield page.heading("Robust and plain figures")
    yield page.paragraph("The plain figures are those of all cells that are present, good or bad.")
    table = {"number": list(map(str, range(len(names)))), "column": names}
    units = comparison.deviations[0] / 10
    for name, (robust, plain) in ("mean", comparison.means), ("deviation", comparison.deviations):
        table[f"robust {name}"] = list(map(number, robust, units))
        table[f"plain {name}"] = list(map(number, plain, units))
    by_change = np.argsort(-comparison.changes, kind="stable")
    yield from _column_table(table, np.arange(len(names)), by_change, "largest differences")
    if len(names) > 1:
        yield from _correlations(comparison.correlations, names)


def _column_table(
    table: dict[str, Sequence[str]], usual: np.ndarray, ranked: np.ndarray, what: str
) -> Iterator[Html]:
    """The lines in their `usual` order. A long table shows the first `ranked` lines, and folds all away."""

    def table_of(lines: np.ndarray) -> Html:
        return page.table_of({name: [cells[j] for j in lines.tolist()] for name, cells in table.items()})

    if len(usual) <= SHOWN:
        yield table_of(usual)
        return
    yield page.paragraph(f"These are the {SHOWN} columns with the {what}.")
    yield table_of(ranked[:SHOWN])
    yield page.details(f"All {len(usual):,} columns", table_of(usual))


def _correlations(both: np.ndarray, names: Sequence[str]) -> Iterator[Html]:
    yield page.figures(
        (plots.correlations(both[0]), "Robust correlations", "The columns are numbered as above."),
        (plots.correlations(both[1]), "Plain correlations", "Each is of the rows that have both columns."),
    )
    pairs = np.triu_indices(len(names), 1)
    order = np.argsort(-np.nan_to_num(abs(both[0] - both[1])[pairs]), kind="stable")[:PAIRS]
    first = pairs[0][order].tolist()
    second = pairs[1][order].tolist()
    yield page.paragraph("The correlations that differ most:")
    table = {"column": [names[j] for j in first], "and column": [names[j] for j in second]}
    for kind, matrix in zip(("robust", "plain"), both, strict=True):
        table[f"{kind} correlation"] = ["–" if np.isnan(r) else f"{r:+.2f}" for r in matrix[first, second]]
    yield page.table_of(table)
