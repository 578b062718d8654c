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
    """The robust figures, and below them the plain ones of all cells that are present."""

    means: np.ndarray
    deviations: np.ndarray
    correlations: np.ndarray
    gaps: np.ndarray  # in each column

    @classmethod
    def of(cls, model: Model, found: Survey) -> "Comparison":
        offsets, deviations, correlation = found.pairwise.statistics()
        return cls(
            np.array([model.location, model.location + offsets]),
            np.array([np.sqrt(np.maximum(model.covariance.diagonal(), 0)), deviations]),
            np.array([model.correlation(), correlation]),
            (found.stretches[0].sum() - found.pairwise.counts.diagonal()).astype(int),
        )

    @property
    @np.errstate(all="ignore")
    def changes(self) -> np.ndarray:
        """The larger of the two differences, in robust deviations."""
        differences = np.fmax(abs(np.subtract(*self.means)), abs(np.subtract(*self.deviations)))
        return np.nan_to_num(differences / self.deviations[0])


def by_column(model: Model, found: Survey, compared: Comparison, names: Sequence[str]) -> Iterator[Html]:
    n_rows = int(found.stretches[0].sum())
    counts = {"missing cells": compared.gaps} | ({"bad cells": found.bad_cells} if model.flags_cells else {})
    yield page.heading("Missing and bad cells")
    if (totals := np.sum(list(counts.values()), axis=0)).any():
        cells = {
            name: [f"{n:,} ({share(n, n_rows)})" for n in part.tolist()] for name, part in counts.items()
        }
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        yield from _folded({"column": names, **cells}, order, order, "most such cells")
    else:
        yield page.paragraph("None." if model.flags_cells else "No cell is missing.")
    if not model.flags_cells:
        yield page.paragraph("Single bad cells were not looked for, so a row with one is judged as a whole.")

    yield page.heading("Robust and plain figures")
    yield page.paragraph("The plain figures are those of all cells that are present, good or bad.")
    table = {"number": list(map(str, range(len(names)))), "column": names}
    for name, pair in ("mean", compared.means), ("deviation", compared.deviations):
        table |= {
            f"{kind} {name}": list(map(number, row, compared.deviations[0] / 10))
            for kind, row in zip(("robust", "plain"), pair, strict=True)
        }
    yield from _folded(
        table, np.arange(len(names)), np.argsort(-compared.changes, kind="stable"), "largest differences"
    )
    if len(names) > 1:
        yield from _correlations(compared.correlations, names)


def _folded(
    table: dict[str, Sequence[str]], usual: np.ndarray, ranked: np.ndarray, what: str
) -> Iterator[Html]:
    """The lines in their `usual` order; but of a long table the first `ranked` ones, and then all, folded."""

    def of(lines: np.ndarray) -> Html:
        return page.table_of({name: [cells[j] for j in lines.tolist()] for name, cells in table.items()})

    if len(usual) <= SHOWN:
        yield of(usual)
        return
    yield page.paragraph(f"These are the {SHOWN} columns with the {what}.")
    yield of(ranked[:SHOWN])
    yield page.folded(f"All {len(usual):,} columns", of(usual))


def _correlations(both: np.ndarray, names: Sequence[str]) -> Iterator[Html]:
    yield page.figures(
        (plots.correlations(both[0]), "Robust correlations", "The columns are numbered as above."),
        (plots.correlations(both[1]), "Plain correlations", "Each is of the rows that have both columns."),
    )
    pairs = np.triu_indices(len(names), 1)
    order = np.argsort(-np.nan_to_num(abs(both[0] - both[1])[pairs]), kind="stable")[:PAIRS]
    first, second = (side[order].tolist() for side in pairs)
    yield page.paragraph("The correlations that differ most:")
    table = {"column": [names[j] for j in first], "and column": [names[j] for j in second]}
    for kind, matrix in zip(("robust", "plain"), both, strict=True):
        table[f"{kind} correlation"] = ["–" if np.isnan(r) else f"{r:+.2f}" for r in matrix[first, second]]
    yield page.table_of(table)
