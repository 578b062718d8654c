"""Join alarms into episodes, in one pass."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._engine.history import Window, Windowed
from streamrobust._engine.memory import require_memory
from streamrobust._kernels.series import SILENT, STUCK
from streamrobust._monitor.dynamics import pairs_of
from streamrobust._monitor.watch import Watch, Watched

SHIFT = 0
KINDS = {SHIFT: "shift", STUCK: "stuck", SILENT: "silent"}
APART = 20  # rows; alarms that lie closer together are one episode
EVIDENCE = 10.0  # spreads beyond the threshold, summed over a shift's rows; false alarms seldom reach it
ONSET = 10  # rows, after which a fault has often spread from its cause to other columns
COPIES = 4  # of the pieces, while they are joined


def piece_type(d: int, n_stamps: int) -> np.dtype:
    """A *piece* is all of an episode that lies within some rows."""
    return np.dtype(
        [
            ("track", "i8"),  # 0 for shifts; then one for each kind and column of a dead sensor
            ("opens", "?"),  # or else it goes on from the track's last piece
            ("start", "i8"),
            ("stop", "i8"),
            ("first_stamp", "f8", (n_stamps,)),
            ("last_stamp", "f8", (n_stamps,)),
            ("evidence", "f8"),
            ("level", "f8"),  # the highest
            ("blame", "f4", (d,)),  # of each column, for a shift;
            ("onset", "f4", (d,)),  # and the same with most weight on the first rows
        ]
    )


@dataclass(frozen=True)
class Gathering(Windowed[np.ndarray]):
    """Gives the pieces of episodes, by track and then in order."""

    name = "episodes"
    watch: Watch
    threshold: float  # the level above which a row is an alarm
    spread: float  # of healthy levels
    memory_limit: int

    @property
    def history(self) -> int:
        return self.watch.history + APART

    def of_window(self, window: Window) -> np.ndarray:
        watched = self.watch(window)
        pieces = [self._shifts(window, watched)]
        if watched.states.any():
            for kind in STUCK, SILENT:
                columns = np.flatnonzero((watched.states[window.n_earlier :] == kind).any(0))
                pieces += [self._dead_runs(window, watched, kind, j) for j in columns.tolist()]
        return _joined(np.concatenate(pieces))

    def join(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pieces = np.concatenate([left, right])
        require_memory(
            COPIES * pieces.nbytes,
            self.memory_limit,
            f"{len(pieces):,} episodes and more",
            "lower false_alarm_rate, or pass fewer rows",
        )
        pieces = _joined(pieces[np.argsort(pieces["track"], kind="stable")])
        may_grow = ~pieces["opens"] | np.append(np.diff(pieces["track"]) > 0, True)[: len(pieces)]
        return pieces[may_grow | is_telling(pieces)]

    def _shifts(self, window: Window, watched: Watched) -> np.ndarray:
        """A piece for each alarm."""
        alarms = np.flatnonzero(watched.levels > self.threshold)
        n_breaks = np.cumsum(watched.breaks)[alarms]
        opens = (np.diff(alarms, prepend=-APART) >= APART) | (np.diff(n_breaks, prepend=0) > 0)
        is_own = alarms >= window.n_earlier
        alarms = alarms[is_own]
        pieces = self._pieces(window, watched, alarms, alarms + 1)
        pieces["opens"] = opens[is_own]
        pieces["level"] = watched.levels[alarms]
        pieces["evidence"] = (pieces["level"] - self.threshold) / self.spread
        if len(alarms):
            pieces["blame"] = self._blame(pairs_of(watched.rows, watched.breaks, alarms))
            pieces["onset"] = pieces["blame"]
        return pieces

    def _blame(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's contributions, scaled so that no pair outweighs one at the threshold.

        A pair well within the threshold is an alarm only through those before it, and counts for little.
        """
        sizes = np.nan_to_num(self.watch.dynamics.contributions(pairs), nan=0, posinf=LARGEST)
        largest = sizes.max(1, keepdims=True)
        scale = np.maximum(largest, np.expm1(self.threshold))
        return sizes / scale * (largest / scale)

    def _dead_runs(self, window: Window, watched: Watched, kind: int, column: int) -> np.ndarray:
        """A piece for each run. It begins at its first equal or empty cell, before the fault was known."""
        is_dead = watched.states[:, column] == kind
        own = np.append(np.zeros(window.n_earlier, bool), is_dead[window.n_earlier :])
        starts, stops = np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2).T
        opens = ~is_dead[starts - 1]
        limit = int(self.watch.limits[kind - STUCK, column])
        pieces = self._pieces(window, watched, starts - opens * (limit - 1), stops)
        pieces["track"] = 1 + (kind - STUCK) * len(self.watch.columns) + column
        pieces["opens"] = opens
        return pieces

    def _pieces(self, window: Window, watched: Watched, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        pieces = np.zeros(len(starts), piece_type(len(self.watch.columns), watched.stamps.shape[1]))
        pieces["start"] = window.first_row + starts
        pieces["stop"] = window.first_row + stops
        pieces["first_stamp"] = watched.stamps[starts]
        pieces["last_stamp"] = watched.stamps[stops - 1]
        return pieces


def is_telling(pieces: np.ndarray) -> np.ndarray:
    return (pieces["track"] > 0) | (pieces["evidence"] >= EVIDENCE)


def _joined(pieces: np.ndarray) -> np.ndarray:
    """Add each piece that does not open an episode to the one before it on its track."""
    firsts = np.flatnonzero(pieces["opens"] | (np.diff(pieces["track"], prepend=-1) > 0))
    if len(firsts) == len(pieces):
        return pieces
    lasts = np.append(firsts[1:], len(pieces)) - 1
    joined = pieces[firsts]
    joined["stop"] = pieces["stop"][lasts]
    joined["last_stamp"] = pieces["last_stamp"][lasts]
    joined["evidence"] = np.add.reduceat(pieces["evidence"], firsts)
    joined["level"] = np.maximum.reduceat(pieces["level"], firsts)
    joined["blame"] = np.add.reduceat(pieces["blame"], firsts)
    ages = pieces["start"] - joined["start"].repeat(lasts + 1 - firsts)
    joined["onset"] = np.add.reduceat(pieces["onset"] * np.exp(-ages / ONSET)[:, None], firsts)
    return joined
