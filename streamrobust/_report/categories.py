"""The page about a model for each category."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.sharing import by_category, features
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._io.writers import CAUSES
from streamrobust._model.causes import causes_of
from streamrobust._model.model import Model
from streamrobust._model.reasons import Reasons
from streamrobust._model.worst import Worst
from streamrobust._report import page, plots
from streamrobust._report.causes import HEADINGS, cause_counts, cause_sentences, cause_words
from streamrobust._report.findings import key_words
from streamrobust._report.page import Html, name_list, number, share
from streamrobust._report.rows import in_words, labels_of
from streamrobust._report.survey import WORST_ROWS
from streamrobust._report.terms import TABLE

SHOWN = 25  # categories; the table of all of them is folded away if there are more
MOST_CELLS = 30_000  # in the table of means
NAMED = 3  # columns, of a cluster


@dataclass(frozen=True)
class Category:
    name: str
    model: Model
    law: str
    status: Status
    offset: float


@dataclass(frozen=True)
class Counts:
    rows: np.ndarray  # (3, categories): the numbers of all rows, of flagged rows and of missing rows
    causes: np.ndarray  # a line for each category, with its rows of each of `CAUSES`
    worst: Worst


@dataclass(frozen=True)
class CountByCategory(Reduction[Counts]):
    name = "survey"
    categories: Sequence[Category]

    def chunk(self, block: Block) -> Counts:
        counts = np.zeros((3, len(self.categories)), int)
        causes = np.zeros((len(self.categories), len(CAUSES)), int)
        margins = np.full(len(block.x), np.nan)  # scores less their category's offset, which are comparable
        for code, positions in by_category(block.x):
            category = self.categories[code]
            scored = category.model.scorer(features(block.x, positions))
            own = -scored.ranked() - category.offset
            margins[positions] = own
            counts[:, code] = len(own), (own < 0).sum(), np.isnan(own).sum()
            causes[code] = np.bincount(causes_of(category.model, scored, own < 0), minlength=len(CAUSES))
        return Counts(rows=counts, causes=causes, worst=Worst.of(block, margins, 0, WORST_ROWS))


def categories_page(
    categories: Sequence[Category],
    by: str,
    status: Status,
    names: Sequence[str],
    data: Passes,
    kept: Kept | None,
) -> page.Page:
    names = [page.shorten(name) for name in names]
    return page.Page(
        "Robust covariance report, by category", _parts(categories, by, status, names, data, kept)
    )


def _parts(
    categories: Sequence[Category],
    by: str,
    status: Status,
    names: Sequence[str],
    data: Passes,
    kept: Kept | None,
) -> Iterator[Html]:
    survey = data.reduce(CountByCategory(categories))
    n_rows = data.source.n_rows
    by = page.shorten(by)
    labels = [page.shorten(category.name) for category in categories]
    sizes, flagged, _ = survey.rows
    shares = flagged / np.maximum(sizes, 1)
    order = np.argsort(-shares, kind="stable").tolist()
    most = ""
    if flagged.any():
        most = f" Their share is highest in {labels[order[0]]}, at {shares[order[0]]:.1%}."
    yield page.paragraph(
        f"Each of {len(labels):,} values of {by} has a model of its own. "
        f"{flagged.sum():,} rows ({share(flagged.sum(), n_rows)}) stand apart within their category.{most}",
        "lead",
    )
    causes = " ".join(cause_sentences(survey.causes.sum(0)))
    if causes:
        yield page.paragraph(causes, "lead")
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    counts = {
        "rows": n_rows,
        "categories": len(labels),
        "flagged": flagged.sum(),
        **cause_counts(survey.causes.sum(0)),
        "missing": survey.worst.n_missing,
    }
    yield page.facts({name: f"{count:,}" for name, count in counts.items()})
    yield page.paragraph(key_words(TABLE), "note")
    yield page.heading("Categories")
    if len(labels) <= plots.NAMED_TICKS:
        plot = plots.named_shares(shares[order], [labels[k] for k in order])
        caption = "In the order of the table below."
    else:
        plot = plots.shares(sizes, shares)
        caption = "Each point is a category."
    yield page.figures((plot, "Flagged rows by category", caption))
    header = by, "rows", "flagged", *HEADINGS.values(), "missing", "model", "its first cluster, and warnings"
    lines = [
        (labels[k], *_facts(categories[k], survey.rows[:, k].tolist(), survey.causes[k], names))
        for k in order
    ]
    yield page.table(header, lines[:SHOWN])
    if len(lines) > SHOWN:
        yield page.details(f"All {len(lines):,} categories", page.table(header, lines))
    yield page.heading("The most abnormal rows")
    yield _worst_table(categories, survey.worst, by, names, kept)
    yield page.heading("Robust means and deviations")
    width = MOST_CELLS // len(labels)
    means = [
        (label, *_means(category.model, width)) for label, category in zip(labels, categories, strict=True)
    ]
    title = f"Of the first {width:,} columns" if width < len(names) else "Of each category and column"
    yield page.details(title, page.table([by, *names[:width]], means))


def _facts(
    category: Category, counts: list[int], causes: np.ndarray, names: Sequence[str]
) -> tuple[str, ...]:
    """A category's line in the table, without its name."""
    n_rows, n_flagged, n_missing = counts
    notes = []
    if category.model.clusters:
        first = category.model.clusters[0]
        outcome = "dropped" if first.dropped else "kept"
        notes.append(f"{first.n_rows:,} rows, {outcome}: {name_list(first.columns, names, NAMED)}")
    flagged = f"{n_flagged:,} ({share(n_flagged, max(n_rows, 1))})"
    by_cause = [f"{count:,}" for count in cause_counts(causes).values()]
    remarks = "\n".join(notes + category.status.warnings)
    return f"{n_rows:,}", flagged, *by_cause, f"{n_missing:,}", category.law, remarks


def _means(model: Model, width: int) -> Iterator[str]:
    deviations = np.sqrt(np.maximum(model.covariance.diagonal(), 0))
    for mean, deviation in zip(model.location[:width], deviations, strict=False):
        yield f"{number(mean, deviation)} ± {number(deviation)}"


def _worst_table(
    categories: Sequence[Category], worst: Worst, by: str, names: Sequence[str], kept: Kept | None
) -> Html:
    rows_categories = [categories[int(code)] for code in worst.rows[:, -1]]
    scores: list[str] = []
    causes: list[str] = []
    texts: list[str] = []
    for i, category in enumerate(rows_categories):
        row = features(worst.rows, np.array([i]))
        reasons = Reasons.of(category.model, row, category.model.scorer(row), category.offset)
        scores.append(f"{worst.scores[i] + category.offset:,.4g}")
        causes += cause_words(reasons.causes)
        texts += in_words(reasons, names)
    columns = [
        *labels_of(worst.numbers, None, kept),
        (by, [page.shorten(category.name) for category in rows_categories]),
        ("score", scores),
        ("cause", causes),
        ("reasons", texts),
    ]
    header, cells = zip(*columns, strict=True)
    return page.table(header, zip(*cells, strict=True))
