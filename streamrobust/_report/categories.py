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
from streamrobust._report.page import Html, named, number, share
from streamrobust._report.rows import in_words, labels_of
from streamrobust._report.survey import WORST_ROWS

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
    rows: np.ndarray  # in each category: all, the flagged and the missing ones
    causes: np.ndarray  # a line for each category, with its rows of each of `CAUSES`
    worst: Worst


@dataclass(frozen=True)
class Counting(Reduction[Counts]):
    name = "survey"
    categories: Sequence[Category]

    def chunk(self, block: Block) -> Counts:
        counts, margins = np.zeros((3, len(self.categories)), int), np.full(len(block.x), np.nan)
        causes = np.zeros((len(self.categories), len(CAUSES)), int)
        for code, positions in by_category(block.x):
            one = self.categories[code]
            scored = one.model.scorer(features(block.x, positions))
            margins[positions] = own = -scored.ranked() - one.offset
            counts[:, code] = len(own), (own < 0).sum(), np.isnan(own).sum()
            causes[code] = np.bincount(causes_of(one.model, scored, own < 0), minlength=len(CAUSES))
        return Counts(counts, causes, Worst.of(block, margins, 0, WORST_ROWS))


def categories_page(
    categories: Sequence[Category],
    by: str,
    status: Status,
    names: Sequence[str],
    data: Passes,
    kept: Kept | None,
) -> page.Page:
    names = [page.shortened(name) for name in names]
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
    found, n_rows, by = data.reduce(Counting(categories)), data.source.n_rows, page.shortened(by)
    (sizes, flagged, _), labels = found.rows, [page.shortened(one.name) for one in categories]
    order = np.argsort(-(shares := flagged / np.maximum(sizes, 1)), kind="stable").tolist()
    most = f" Their share is highest in {labels[order[0]]}, at {shares[order[0]]:.1%}." * bool(flagged.any())
    yield page.paragraph(
        f"The table has {n_rows:,} rows, and each of {len(labels):,} values of {by} has a model of its own. "
        f"{flagged.sum():,} rows ({share(flagged.sum(), n_rows)}) stand apart within their category.{most}",
        "lead",
    )
    if causes := " ".join(cause_sentences(found.causes.sum(0))):
        yield page.paragraph(causes, "lead")
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    counts = {
        "rows": n_rows,
        "categories": len(labels),
        "flagged": flagged.sum(),
        **cause_counts(found.causes.sum(0)),
        "missing": found.worst.n_missing,
    }
    yield page.facts({name: f"{count:,}" for name, count in counts.items()})
    yield page.heading("Categories")
    yield page.figures((plots.shares(sizes, shares), "Flagged rows by category", "Each point is a category."))
    header = by, "rows", "flagged", *HEADINGS.values(), "missing", "model", "its first cluster, and warnings"
    lines = [
        (labels[k], *_facts(categories[k], found.rows[:, k].tolist(), found.causes[k], names)) for k in order
    ]
    yield page.table(header, lines[:SHOWN])
    if len(lines) > SHOWN:
        yield page.folded(f"All {len(lines):,} categories", page.table(header, lines))
    yield page.heading("The most abnormal rows")
    yield _worst_table(categories, found.worst, by, names, kept)
    yield page.heading("Robust means and deviations")
    width = MOST_CELLS // len(labels)
    means = [(label, *_means(one.model, width)) for label, one in zip(labels, categories, strict=True)]
    title = f"Of the first {width:,} columns" if width < len(names) else "Of each category and column"
    yield page.folded(title, page.table([by, *names[:width]], means))


def _facts(one: Category, counts: list[int], causes: np.ndarray, names: Sequence[str]) -> tuple[str, ...]:
    n_rows, n_flagged, n_missing = counts
    notes = [
        f"{c.n_rows:,} rows, {'dropped' if c.dropped else 'kept'}: {named(c.columns, names, NAMED)}"
        for c in (one.model.clusters or ())[:1]
    ]
    flagged = f"{n_flagged:,} ({share(n_flagged, max(n_rows, 1))})"
    by_cause = [f"{count:,}" for count in cause_counts(causes).values()]
    return (
        f"{n_rows:,}",
        flagged,
        *by_cause,
        f"{n_missing:,}",
        one.law,
        "\n".join(notes + one.status.warnings),
    )


def _means(model: Model, width: int) -> Iterator[str]:
    deviations = np.sqrt(np.maximum(model.covariance.diagonal(), 0))
    for mean, deviation in zip(model.location[:width], deviations, strict=False):
        yield f"{number(mean, deviation)} ± {number(deviation)}"


def _worst_table(
    categories: Sequence[Category], worst: Worst, by: str, names: Sequence[str], kept: Kept | None
) -> Html:
    own = [categories[int(code)] for code in worst.rows[:, -1]]
    causes: list[str] = []
    reasons: list[str] = []
    for i, one in enumerate(own):
        row = features(worst.rows, np.array([i]))
        found = Reasons.of(one.model, row, one.model.scorer(row), one.offset)
        causes += cause_words(found.causes)
        reasons += in_words(found, names)
    scores = [f"{margin + one.offset:,.4g}" for margin, one in zip(worst.scores, own, strict=True)]
    columns = [*labels_of(worst.numbers, None, kept), (by, [page.shortened(one.name) for one in own])]
    columns += [("score", scores), ("cause", causes), ("reasons", reasons)]
    return page.table([name for name, _ in columns], zip(*(cells for _, cells in columns), strict=True))
