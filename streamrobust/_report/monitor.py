"""The page about a `Monitor`, and the episodes in some rows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._fit.series.healthy import Healthy
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._monitor.episodes import Gathering
from streamrobust._monitor.events import Episode, episodes_of
from streamrobust._monitor.runs import LONGEST
from streamrobust._report import page, series_plots
from streamrobust._report.page import Html
from streamrobust._report.rows import shown_cells
from streamrobust._report.timeline import Timeline
from streamrobust._report.traces import Excerpt, Scores, TracingExcerpts, TracingScores

LISTED_EPISODES = 100
PLOTTED_EPISODES = 8
PLOTTED_COLUMNS = 3  # of an episode
LISTED_COLUMNS = 200
LEAST_MARGIN = 60  # rows that are plotted on either side of an episode; a long one gets half its length
HEALTHY_DEVIATIONS = 3  # on either side of a column's mean
KIND_MEANINGS = {
    "shift": "In a shift, the columns have left their healthy range, relation or pace.",
    "stuck": "A stuck sensor repeats one value for longer than it did in healthy rows.",
    "silent": "A silent sensor gives no value for longer than it did in healthy rows.",
}


@dataclass(frozen=True)
class About:
    """What the page needs of the estimator and of the table."""

    healthy: Healthy
    gathering: Gathering
    false_alarm_rate: float
    status: Status
    names: Sequence[str]
    timeline: Timeline


def monitor_page(about: About, data: Passes, kept: Kept | None) -> page.Page:
    """One pass finds the scores and the episodes. If there are any, a second one gets their columns."""
    return page.Page("Monitor report", _parts(about, data, kept))


def _parts(about: About, data: Passes, kept: Kept | None) -> Iterator[Html]:
    gathering = about.gathering
    n_rows = data.source.n_rows
    found = data.reduce(Both(gathering, TracingScores(gathering.watch, gathering.threshold, n_rows)))
    scores = found.second.result
    assert scores is not None
    assert found.first.result is not None
    episodes = episodes_of(found.first.result, gathering)
    ranked = _most_telling(episodes)
    plotted = sorted(ranked[:PLOTTED_EPISODES])

    yield page.paragraph(_lead(about, episodes, ranked, scores), "lead")
    yield page.facts(_facts(about, episodes, scores, n_rows))
    yield from (page.paragraph(f"From the fit: {message}", "warning") for message in about.status.warnings)
    yield _score_figure(about, episodes, plotted, scores)
    if episodes:
        yield page.heading("Episodes")
        yield from _episode_table(about, episodes, sorted(ranked[:LISTED_EPISODES]), kept)
        yield page.heading("The columns at fault")
        yield from _episode_figures(about, episodes, plotted, data)
    yield page.heading("What was fitted")
    yield from _fitted(about)


def _most_telling(episodes: Sequence[Episode]) -> list[int]:
    """The episodes' positions, the long and high ones first. The first of each kind comes before the rest."""
    sizes = [(episode.stop - episode.start) * math.log1p(episode.peak) for episode in episodes]
    order = np.argsort(np.negative(sizes), kind="stable").tolist()
    leaders: dict[str, int] = {}
    for i in order:
        leaders.setdefault(episodes[i].kind, i)
    return list(dict.fromkeys([*leaders.values(), *order]))


def _span(episode: Episode) -> np.ndarray:
    """The places of its first and its last row."""
    return np.array([[episode.start, *episode.first_stamp], [episode.stop - 1, *episode.last_stamp]])


def _spans(episodes: Sequence[Episode]) -> series_plots.Spans:
    kinds = dict.fromkeys(episode.kind for episode in episodes)
    return {kind: np.array([_span(one) for one in episodes if one.kind == kind]) for kind in kinds}


def _lead(about: About, episodes: Sequence[Episode], ranked: Sequence[int], scores: Scores) -> str:
    timeline = about.timeline
    period = f"These rows run from {timeline.name(scores.first_place)} to {timeline.name(scores.last_place)}."
    if not episodes:
        return f"{period} They hold no episode."
    largest = episodes[ranked[0]]
    columns = page.name_list(largest.columns, about.names, PLOTTED_COLUMNS)
    what = f"a shift in {columns}" if largest.kind == "shift" else f"{columns} being {largest.kind}"
    count = "one episode:" if len(episodes) == 1 else f"{len(episodes):,} episodes. The largest is"
    text = f"{period} They hold {count} {what}, which began at {timeline.name(_span(largest)[0])}."
    lasting = [i for i in ranked if episodes[i].stop > scores.last_place[0]]
    if lasting:
        text += f" Episode {lasting[0] + 1:,} is still going on in the last row."
    return text


def _facts(about: About, episodes: Sequence[Episode], scores: Scores, n_rows: int) -> dict[str, str]:
    counts = Counter(episode.kind for episode in episodes)
    return {
        "rows": f"{n_rows:,}",
        "episodes": f"{len(episodes):,}",
        **{kind: f"{counts[kind]:,}" for kind in KIND_MEANINGS if counts[kind]},
        "rows with an alarm": page.share(scores.n_alarms, n_rows),
        "expected if healthy": f"{100 * about.false_alarm_rate:.3g}%",
    }


def _score_figure(about: About, episodes: Sequence[Episode], plotted: Sequence[int], scores: Scores) -> Html:
    trace = scores.trace
    numbered = {i + 1: _span(episodes[i]) for i in plotted}
    threshold = about.gathering.threshold
    plot = series_plots.score_over_time(trace, threshold, _spans(episodes), numbered, about.timeline)
    sentences = [
        "A row above the threshold raises an alarm. A few alarms that barely pass it are no episode."
    ]
    if trace.counts.max() > 1:
        sentences.append(f"Each point stands for up to {trace.counts.max():,} rows.")
    if any(episode.kind != "shift" for episode in episodes):
        sentences.append("While a sensor is stuck or silent, the line shows the score of the others.")
    if np.expm1(trace.highs.max()) > series_plots.HIGHEST * np.expm1(threshold):
        sentences.append(f"Scores are cut off at {series_plots.HIGHEST:,.0f} times the threshold.")
    return page.wide_figure((plot, "The score over time", " ".join(sentences)))


def _episode_table(
    about: About, episodes: Sequence[Episode], listed: Sequence[int], kept: Kept | None
) -> Iterator[Html]:
    shown = [episodes[i] for i in listed]
    if len(shown) < len(episodes):
        yield page.paragraph(
            f"These are the {len(shown)} largest of {len(episodes):,}. "
            "`streamrobust episodes --out` writes them all."
        )
    timeline = about.timeline
    columns = {"episode": [str(i + 1) for i in listed], "kind": [episode.kind for episode in shown]}
    if timeline.clock is not None:
        spans = [_span(episode) for episode in shown]
        columns["from"] = [timeline.name(first) for first, _ in spans]
        columns["to"] = [timeline.name(last) for _, last in spans]
        columns["duration"] = [timeline.duration(first, last) for first, last in spans]
    columns["first row"] = [f"{episode.start:,}" for episode in shown]
    columns["last row"] = [f"{episode.stop - 1:,}" for episode in shown]
    columns["peak"] = [f"{float(f'{episode.peak:.3g}'):,g}×" for episode in shown]
    header = list(columns)
    cells = list(columns.values())
    if kept:
        header += map(page.shorten, kept.names)
        for column in next(kept.rows(np.array([episode.start for episode in shown])).batches()):
            cells.append(shown_cells(column))
    header.append("columns at fault")
    cells.append([page.name_list(episode.columns, about.names) for episode in shown])
    yield page.table(header, zip(*cells, strict=True))

    kinds = {episode.kind for episode in shown}
    sentences = [meaning for kind, meaning in KIND_MEANINGS.items() if kind in kinds]
    sentences.append(
        "The peak is in multiples of what raises an alarm. The most telling column comes first, and rows "
        "count from 0."
    )
    sentences.append(
        "The command and its tables give a stop instead of the last row. That is the first row after the "
        f"episode: {shown[0].stop:,} for episode {listed[0] + 1:,}."
    )
    if kept:
        sentences.append("The kept columns are those of the episode's first row.")
    yield page.paragraph(" ".join(sentences), "note")


def _episode_figures(
    about: About, episodes: Sequence[Episode], plotted: Sequence[int], data: Passes
) -> Iterator[Html]:
    excerpts = tuple(_excerpt(episodes[i], data.source.n_rows) for i in plotted)
    traces = data.reduce(TracingExcerpts(excerpts, about.healthy.n_columns)).traces
    means, deviations = _healthy_moments(about.healthy)
    ranges = means[:, None] + HEALTHY_DEVIATIONS * np.outer(deviations, [-1, 1])
    figures = []
    for position, i in enumerate(plotted):
        episode = episodes[i]
        columns = list(excerpts[position].columns)
        plot, tops = series_plots.columns_around(
            traces[position], ranges[columns], _spans([episode]), about.timeline
        )
        labels = [(about.names[j], top) for j, top in zip(columns, tops, strict=True)]
        title = f"Episode {i + 1}: {episode.kind}, from {about.timeline.name(_span(episode)[0])}"
        figures.append((plot, title, labels))
    which = (
        "Each episode" if len(plotted) == len(episodes) else f"Each of the {len(plotted)} largest episodes"
    )
    yield page.paragraph(
        f"{which} is shaded among the rows around it. The grey band is the column's healthy mean ± "
        f"{HEALTHY_DEVIATIONS} deviations. A column within its band can be at fault too, if it no longer "
        "agrees with the others, or moves too fast."
    )
    yield page.labelled_figures(figures)


def _excerpt(episode: Episode, n_rows: int) -> Excerpt:
    margin = max((episode.stop - episode.start) // 2, LEAST_MARGIN)
    start = max(episode.start - margin, 0)
    stop = min(episode.stop + margin, n_rows)
    return Excerpt(start, stop, episode.columns[:PLOTTED_COLUMNS])


def _healthy_moments(healthy: Healthy) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, with NaN for one that is not watched."""
    n_watched = len(healthy.columns)
    means = np.full(healthy.n_columns, np.nan)
    deviations = np.full(healthy.n_columns, np.nan)
    means[healthy.columns] = healthy.pooled.location[:n_watched]
    deviations[healthy.columns] = np.sqrt(healthy.pooled.covariance.diagonal()[:n_watched].clip(0))
    return means, deviations


def _fitted(about: About) -> Iterator[Html]:
    healthy = about.healthy
    status = about.status
    yield page.facts(
        {
            "rows fitted": f"{status.n_samples:,}",
            "left out as faults": f"{status.n_outliers:,}",
            "empty rows": f"{status.n_missing:,}",
            "columns watched": f"{len(healthy.columns):,} of {healthy.n_columns:,}",
        }
    )
    means, deviations = _healthy_moments(healthy)
    lines = []
    for j, limits in zip(healthy.columns[:LISTED_COLUMNS], healthy.limits.T, strict=False):
        runs = [f"{limit:,.0f} rows" if limit <= LONGEST else "never" for limit in limits]
        lines.append(
            [about.names[j], page.number(means[j], deviations[j]), page.number(deviations[j]), *runs]
        )
    table = page.table(("column", "healthy mean", "deviation", "stuck after", "silent after"), lines)
    is_whole = len(lines) == len(healthy.columns)
    title = "The watched columns" if is_whole else f"The first {len(lines)} watched columns"
    yield page.details(title, table, is_open=len(lines) <= 12)
