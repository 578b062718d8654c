"""The report's parts about groups of rows: clusters, with some of their rows, and batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._io.kept import Kept
from streamrobust._model.causes import FAR
from streamrobust._model.model import Model
from streamrobust._monitor.baseline import ODD
from streamrobust._monitor.batches import Batches
from streamrobust._report import page, plots
from streamrobust._report.page import Html, name_list
from streamrobust._report.rows import labels_of
from streamrobust._report.survey import Examples, Survey

NAMED_COLUMNS = 8  # of a cluster
SHOWN = 25  # lines of a table; a longer table is folded away below them
MOST_LINES = 1000  # of such a folded table
OPEN = 5  # so many clusters have their rows in plain view
LONGEST = 300  # characters of a kept cell: enough to read a text by
MOST_CHARACTERS = 400_000  # of all those cells, which keeps the page small


def _long_table(table: dict[str, list[str]], noun: str) -> Iterator[Html]:
    count = len(next(iter(table.values())))
    yield page.table_of({name: cells[:SHOWN] for name, cells in table.items()})
    if count > SHOWN:
        title = (
            f"All {count:,} {noun}"
            if count <= MOST_LINES
            else f"The first {MOST_LINES:,} of {count:,} {noun}"
        )
        yield page.details(title, page.table_of({name: cells[:MOST_LINES] for name, cells in table.items()}))


def by_cluster(
    model: Model, survey: Survey, names: Sequence[str], image_shape: tuple[int, ...] | None, kept: Kept | None
) -> Iterator[Html]:
    yield page.heading("Clusters")
    if model.clusters is None:
        yield page.paragraph(
            "This model was stored by an earlier release, and needs a refit to list clusters."
        )
        return
    sizes = survey.examples.sizes.tolist()
    if model.clusters:
        yield page.paragraph(
            "Each is a group of rows that stands apart. Its separation is how far its median lies from that "
            "of the rest, in the rest's deviations."
        )
        table = {
            "cluster": [str(number) for number in range(len(sizes))],
            "rows": [f"{cluster.n_rows:,} ({cluster.share:.2%})" for cluster in model.clusters],
            "in this data": [f"{size:,}" for size in sizes],
            "separation": [f"{cluster.separation:,.4g}" for cluster in model.clusters],
            "outcome": ["dropped" if cluster.dropped else "kept" for cluster in model.clusters],
            "columns that set it apart": [
                name_list(cluster.columns, names, NAMED_COLUMNS) for cluster in model.clusters
            ],
        }
        if sizes == [cluster.n_rows for cluster in model.clusters]:
            del table["in this data"]
        yield from _long_table(table, "clusters")
    else:
        yield page.paragraph("None: no group of rows stands apart.")
    n_far = survey.causes[FAR]
    if n_far:
        yield page.paragraph(f"Far rows that were dropped one by one: {n_far:,}.")
    if any(sizes):
        advice = (
            "They are drawn at random. The numbers alone cannot tell a faulty or planted group from an "
            "honest kind of row, so read them."
        )
        if kept is None:
            advice += " Keep an id or a text column to see it here."
        yield page.heading("Some rows of each cluster")
        yield page.paragraph(advice)
        yield from _examples(survey.examples, image_shape, kept)


def _examples(examples: Examples, image_shape: tuple[int, ...] | None, kept: Kept | None) -> Iterator[Html]:
    clusters, places = np.nonzero(np.isfinite(examples.draws[:MOST_LINES]))
    labels = labels_of(examples.numbers[clusters, places], image_shape, kept, LONGEST)
    header, columns = zip(*labels, strict=True)
    lines = list(zip(*columns, strict=True))
    n_characters = 0
    for number in np.unique(clusters).tolist():
        start, stop = np.searchsorted(clusters, [number, number + 1])
        own = lines[start:stop]
        n_characters += sum(len(cell) + len("<td></td>") for line in own for cell in line)
        if n_characters > MOST_CHARACTERS:
            yield page.paragraph(
                "The page has no room for those of the others. Each cluster's contains(X) gives them."
            )
            return
        title = f"Cluster {number}: {len(own)} of its {examples.sizes[number]:,} rows"
        part = page.table(header, own) if kept else page.paragraph("; ".join(line[0] for line in own))
        yield page.details(title, part, is_open=number < OPEN and kept is not None)


def by_batch(batches: Batches, names: Sequence[str]) -> Iterator[Html]:
    bounds = batches.bounds
    odd = np.flatnonzero(batches.odd).tolist()
    caption = (
        f"Each run of {batches.size:,} rows is measured against the usual ones, in robust deviations. "
        "One above the line is odd."
    )
    yield page.heading("Batches")
    yield page.figures((plots.batch_scores(bounds, batches.scores, ODD), "Scores in order", caption))
    if odd:
        table = {
            "rows": [f"{bounds[i]:,} to {bounds[i + 1] - 1:,}" for i in odd],
            "score": [f"{batches.scores[i]:,.1f}" for i in odd],
            "columns at fault": [
                name_list(batches.columns[i][batches.columns[i] >= 0].tolist(), names) for i in odd
            ],
        }
        yield from _long_table(table, "odd batches")
