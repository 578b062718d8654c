"""The report's parts about groups of rows: clusters, with some of their rows, and batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._io.kept import Kept
from streamrobust._model.causes import FAR
from streamrobust._model.model import Listing, Model
from streamrobust._monitor.baseline import ODD
from streamrobust._monitor.batches import Batches
from streamrobust._report import page, plots
from streamrobust._report.page import Html, name_list
from streamrobust._report.profiles import PROFILED_ROWS, Profile
from streamrobust._report.rows import labels_of
from streamrobust._report.survey import Examples, Survey
from streamrobust._report.terms import Terms

NAMED_COLUMNS = 8  # of a cluster
SHOWN = 25  # lines of a table; a longer table is folded away below them
MOST_LINES = 1000  # of such a folded table
OPEN = 5  # so many clusters are in plain view, beside the dropped ones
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
    model: Model,
    survey: Survey,
    profiles: Sequence[Profile],
    names: Sequence[str],
    image_shape: tuple[int, ...] | None,
    kept: Kept | None,
) -> Iterator[Html]:
    terms = Terms.of(image_shape)
    yield page.heading("Clusters")
    if model.clusters is None:
        yield page.paragraph(
            "This model was stored by an earlier release, and needs a refit to list clusters."
        )
        return
    sizes = survey.examples.sizes.tolist()
    if model.clusters:
        yield page.paragraph(
            f"A cluster is a group of {terms.row}s that stands apart from the rest. Its separation tells how "
            "far, in deviations of the rest. The numbers alone cannot tell whether it is a fault or a real "
            f"kind of {terms.row}: that takes someone who knows the data. A {terms.column} can help to set "
            "it apart by how it goes with the others, though its own values look usual."
        )
        table = {
            "cluster": [str(number) for number in range(len(sizes))],
            f"{terms.row}s": [f"{size:,} ({page.share(size, survey.n_rows)})" for size in sizes],
            "in the fitted data": [
                f"{cluster.n_rows:,} ({page.share(cluster.share, 1)})" for cluster in model.clusters
            ],
            "separation": [f"{cluster.separation:,.4g}" for cluster in model.clusters],
            "outcome": ["dropped" if cluster.dropped else "kept" for cluster in model.clusters],
            f"{terms.column}s that set it apart": [
                name_list(cluster.columns, names, NAMED_COLUMNS) for cluster in model.clusters
            ],
        }
        if sizes == [cluster.n_rows for cluster in model.clusters]:
            del table["in the fitted data"]
        yield from _long_table(table, "clusters")
    else:
        yield page.paragraph(f"None: no group of {terms.row}s stands apart.")
    n_far = survey.causes[FAR]
    if n_far:
        yield page.paragraph(f"Far {terms.row}s that were dropped one by one: {n_far:,}.")
    if any(sizes):
        yield page.heading("What each cluster is like")
        yield page.paragraph(_how_to_read(survey, len(profiles), terms))
        tables = [_profile_table(profile, names, terms) for profile in profiles]
        yield from _each_cluster(model.clusters, survey.examples, tables, image_shape, kept)


def _how_to_read(survey: Survey, n_profiles: int, terms: Terms) -> str:
    sizes = survey.examples.sizes
    text = (
        "A typical value is the median: half lie below it, and half above. The usual range holds the middle "
        f"80%. The rest are all {terms.row}s outside the cluster."
    )
    if sizes.max() > PROFILED_ROWS or sum(map(len, survey.sample)) < survey.n_rows - survey.n_missing:
        text += f" Where {terms.row}s are many, these figures are of a random sample."
    if n_profiles < len(sizes):
        text += f" They are given for the first {n_profiles} clusters."
    return text


def _profile_table(profile: Profile, names: Sequence[str], terms: Terms) -> Html:
    own = profile.own.T.tolist()
    rest = profile.rest.T.tolist()
    units = [high - low for low, high in zip(rest[0], rest[2], strict=True)]

    def ranges(lows: list[float], highs: list[float]) -> list[str]:
        ends = zip(map(page.number, lows, units), map(page.number, highs, units), strict=True)
        return [low if low == high else f"{low} to {high}" for low, high in ends]

    table = {
        terms.column: [names[j] for j in profile.columns],
        "typical here": list(map(page.number, own[1], units)),
        "typical in the rest": list(map(page.number, rest[1], units)),
        "usual range here": ranges(own[0], own[2]),
        "usual range in the rest": ranges(rest[0], rest[2]),
    }
    return page.table_of(table) if profile.columns else Html("")


def _each_cluster(
    clusters: Sequence[Listing],
    examples: Examples,
    tables: Sequence[Html],
    image_shape: tuple[int, ...] | None,
    kept: Kept | None,
) -> Iterator[Html]:
    """Its table of typical values, if it has one, and some of its rows."""
    terms = Terms.of(image_shape)
    owners, places = np.nonzero(np.isfinite(examples.draws[:MOST_LINES]))
    labels = labels_of(examples.numbers[owners, places], image_shape, kept, LONGEST)
    header, columns = zip(*labels, strict=True)
    lines = list(zip(*columns, strict=True))
    intro = (
        f"Some of its {terms.row}s, drawn at random and given {'as (y, x)' if image_shape else 'by number'}:"
    )
    n_characters = 0
    for number in np.unique(owners).tolist():
        start, stop = np.searchsorted(owners, [number, number + 1])
        own = lines[start:stop]
        n_characters += sum(len(cell) + len("<td></td>") for line in own for cell in line)
        if n_characters > MOST_CHARACTERS:
            yield page.paragraph(
                "The page has no room for the other clusters. Each one's contains(X) gives its members."
            )
            return
        parts = list(tables[number : number + 1])
        if kept:
            parts += page.paragraph(intro, "note"), page.table(header, own)
        else:
            parts.append(page.paragraph(f"{intro} {'; '.join(line[0] for line in own)}.", "note"))
        outcome = "dropped" if clusters[number].dropped else "kept"
        title = f"Cluster {number}: {terms.rows(int(examples.sizes[number]))}, {outcome}"
        is_open = number < OPEN or (clusters[number].dropped and number < len(tables))
        yield page.details(title, Html("".join(parts)), is_open)


def by_batch(batches: Batches, names: Sequence[str], terms: Terms) -> Iterator[Html]:
    bounds = batches.bounds
    odd = np.flatnonzero(batches.odd).tolist()
    caption = (
        f"Each run of {terms.rows(batches.size)} is measured against the usual ones, in robust deviations. "
        "One above the line is odd."
    )
    yield page.heading("Batches")
    yield page.figures((plots.batch_scores(bounds, batches.scores, ODD, terms), "Scores in order", caption))
    if odd:
        table = {
            f"{terms.row}s": [f"{bounds[i]:,} to {bounds[i + 1] - 1:,}" for i in odd],
            "score": [f"{batches.scores[i]:,.1f}" for i in odd],
            f"{terms.column}s at fault": [
                name_list(batches.columns[i][batches.columns[i] >= 0].tolist(), names) for i in odd
            ],
        }
        yield from _long_table(table, "odd batches")
