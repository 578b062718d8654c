"""The report's part about each column: its missing and bad cells, and its robust beside its plain figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._model.model import Model
from streamrobust._report import page, plots
from streamrobust._report.page import Html, number, share
from streamrobust._report.survey import Survey
from streamrobust._report.terms import Terms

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


def by_column(
    model: Model, survey: Survey, comparison: Comparison, names: Sequence[str], terms: Terms
) -> Iterator[Html]:
    n_rows = survey.n_rows
    counts = {f"missing {terms.cell}s": comparison.gaps}
    if model.flags_cells:
        counts[f"bad {terms.cell}s"] = survey.bad_cells
    totals = np.sum(list(counts.values()), axis=0)
    yield page.heading(f"Missing and bad {terms.cell}s")
    if totals.any():
        cells = {
            name: [f"{n:,} ({share(n, n_rows)})" for n in part.tolist()] for name, part in counts.items()
        }
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        yield from _column_table(
            {terms.column: names, **cells}, order, order, f"most such {terms.cell}s", terms
        )
    else:
        state = "missing or bad" if model.flags_cells else "missing"
        yield page.paragraph(f"No {terms.cell} is {state} in the examined {terms.column}s.")
    if not model.flags_cells:
        yield page.paragraph(
            f"Single bad {terms.cell}s were not looked for, so a {terms.row} with one is kept or dropped "
            "as a whole."
        )

    yield page.heading("Robust and plain figures")
    yield page.paragraph(
        f"The robust figures are of the {terms.row}s that the fit kept. The plain ones are of all "
        f"{terms.cell}s that are present, good or bad, as a spreadsheet would give them."
    )
    table = {"number": list(map(str, range(len(names)))), terms.column: names}
    units = comparison.deviations[0] / 10
    for name, (robust, plain) in ("mean", comparison.means), ("deviation", comparison.deviations):
        table[f"robust {name}"] = list(map(number, robust, units))
        table[f"plain {name}"] = list(map(number, plain, units))
    by_change = np.argsort(-comparison.changes, kind="stable")
    yield from _column_table(table, np.arange(len(names)), by_change, "largest differences", terms)
    if len(names) > 1:
        yield from _correlations(comparison.correlations, names, terms)


def _column_table(
    table: dict[str, Sequence[str]], usual: np.ndarray, ranked: np.ndarray, what: str, terms: Terms
) -> Iterator[Html]:
    """The lines in their `usual` order. A long table shows the first `ranked` lines, and folds all away."""

    def table_of(lines: np.ndarray) -> Html:
        return page.table_of({name: [cells[j] for j in lines.tolist()] for name, cells in table.items()})

    if len(usual) <= SHOWN:
        yield table_of(usual)
        return
    yield page.paragraph(f"These are the {SHOWN} {terms.column}s with the {what}.")
    yield table_of(ranked[:SHOWN])
    yield page.details(f"All {terms.columns(len(usual))}", table_of(usual))


def _correlations(both: np.ndarray, names: Sequence[str], terms: Terms) -> Iterator[Html]:
    meaning = (
        f"A square is red if its two {terms.column}s rise together, blue if one falls as the other rises, "
        "and white if neither."
    )
    basis = f"Each is of all {terms.row}s that have both {terms.column}s."
    yield page.figures(
        (plots.correlations(both[0], names, terms), "Robust correlations", meaning),
        (plots.correlations(both[1], names, terms), "Plain correlations", basis),
    )
    pairs = np.triu_indices(len(names), 1)
    order = np.argsort(-np.nan_to_num(abs(both[0] - both[1])[pairs]), kind="stable")[:PAIRS]
    first = pairs[0][order].tolist()
    second = pairs[1][order].tolist()
    yield page.paragraph("The correlations that differ most:")
    table = {terms.column: [names[j] for j in first], f"and {terms.column}": [names[j] for j in second]}
    for kind, matrix in zip(("robust", "plain"), both, strict=True):
        table[f"{kind} correlation"] = ["–" if np.isnan(r) else f"{r:+z.2f}" for r in matrix[first, second]]
    yield page.table_of(table)
