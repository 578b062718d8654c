"""Tell each event once: from the pieces of a whole pass to the episodes that users see."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._kernels.series import STUCK
from streamrobust._monitor.episodes import APART, KINDS, SHIFT, Gathering, is_telling
from streamrobust._search.decision import largest

NAMED = 5  # columns at fault, for a shift


@dataclass(frozen=True)
class Episode:
    start: int
    stop: int
    first_stamp: np.ndarray  # empty if the rows have no times
    last_stamp: np.ndarray
    kind: str
    peak: float  # in multiples of what raises an alarm: of the score for a shift, or else of the run's length
    columns: tuple[int, ...]  # the most telling first


def find_episodes(data: Passes, gathering: Gathering) -> list[Episode]:
    """In the order of their starts, in one pass."""
    pieces = data.reduce(gathering).result if data.source.n_rows else None
    return [] if pieces is None else episodes_of(pieces, gathering)


def episodes_of(pieces: np.ndarray, gathering: Gathering) -> list[Episode]:
    pieces = pieces[is_telling(pieces)]
    pieces = pieces[np.argsort(pieces["start"], kind="stable")]
    dead = _join_sensors([_dead_run(piece, gathering) for piece in pieces[pieces["track"] > 0]])
    shifts = [_shift(piece, gathering) for piece in pieces[pieces["track"] == 0]]
    return sorted(_unexplained(shifts, dead) + dead, key=lambda episode: episode.start)


def _episode(piece: np.void, kind: int, peak: float, columns: np.ndarray) -> Episode:
    return Episode(
        start=int(piece["start"]),
        stop=int(piece["stop"]),
        first_stamp=piece["first_stamp"],
        last_stamp=piece["last_stamp"],
        kind=KINDS[kind],
        peak=float(peak),
        columns=tuple(columns.tolist()),
    )


def _shift(piece: np.void, gathering: Gathering) -> Episode:
    peak = np.expm1(piece["level"]) / np.expm1(gathering.threshold)
    named = list(largest(_shares(piece["onset"]) + _shares(piece["blame"]))[:NAMED])
    return _episode(piece, SHIFT, peak, gathering.watch.columns[named])


def _shares(sizes: np.ndarray) -> np.ndarray:
    return sizes / (sizes.sum() or 1)


def _dead_run(piece: np.void, gathering: Gathering) -> Episode:
    watch = gathering.watch
    line, column = divmod(int(piece["track"]) - 1, len(watch.columns))
    peak = (piece["stop"] - piece["start"]) / watch.limits[line, column]
    return _episode(piece, STUCK + line, peak, watch.columns[[column]])


def _join_sensors(runs: list[Episode]) -> list[Episode]:
    """Sensors that fail together, and come back together, are one event. The runs are in order."""
    events: list[Episode] = []
    n_past = 0  # of the events, which began too early to be joined
    for run in runs:
        while n_past < len(events) and run.start - events[n_past].start >= APART:
            n_past += 1
        for i, event in enumerate(events[n_past:], n_past):
            is_alike = (
                event.kind == run.kind and run.start < event.stop and abs(event.stop - run.stop) < APART
            )
            if is_alike:
                last = run if run.stop > event.stop else event
                events[i] = replace(
                    event,
                    stop=last.stop,
                    last_stamp=last.last_stamp,
                    peak=max(event.peak, run.peak),
                    columns=tuple(dict.fromkeys(event.columns + run.columns)),
                )
                break
        else:
            events.append(run)
    return events


def _unexplained(shifts: list[Episode], dead: list[Episode]) -> list[Episode]:
    """A sensor that sticks looks like a shift until its run is long enough. That is no second event."""
    starts = np.array([run.start for run in dead], int)
    stops = np.array([run.stop for run in dead], int)

    def is_explained(shift: Episode) -> bool:
        around = np.flatnonzero((starts - APART < shift.start) & (shift.stop < stops + APART))
        return any(set(dead[i].columns) & set(shift.columns) for i in around)

    return [shift for shift in shifts if not is_explained(shift)]
