"""Why rows are outliers: they lie too far out, or they belong to a dropped group."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.scorer import Scored
from streamrobust._fit.tally import Tally
from streamrobust._io.writers import CAUSES
from streamrobust._model.model import Model

NONE = CAUSES.index("none")
FAR = CAUSES.index("far")
GROUP = CAUSES.index("group")
ALARM = CAUSES.index("alarm")


def causes_of(model: Model, scored: Scored, flagged: np.ndarray) -> np.ndarray:
    """Each row's position in `CAUSES`. A row that is `flagged` though the rule keeps it is an alarm."""
    causes = np.where(flagged, ALARM, NONE).astype("i1")
    dropped = ~scored.kept & ~scored.missing
    if dropped.any():
        members = scored.members()[_dropped_groups(model)]
        causes[dropped] = np.where(members[:, dropped].any(0), GROUP, FAR)
    return causes


def _dropped_groups(model: Model) -> list[int]:
    """Their numbers in the rule. A model of format 1 lists no clusters, and has only dropped groups."""
    if model.clusters is None:
        return list(range(len(model.rule.discriminants)))
    return [cluster.group for cluster in model.clusters if cluster.dropped]


@dataclass(frozen=True)
class Dropped:
    """The fitted rows that the rule dropped, by cause. Any further outliers went with an odd batch."""

    n_far: int = 0
    n_grouped: int = 0

    @classmethod
    def of(cls, model: Model, tally: Tally) -> "Dropped":
        groups = _dropped_groups(model)
        n_losses = tally.group_losses[groups].sum()
        n_repeats = tally.group_repeats[groups].sum()
        n_grouped = min(int(n_losses - n_repeats), tally.n_lost)
        return cls(tally.n_lost - n_grouped, n_grouped)

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(self.n_far + other.n_far, self.n_grouped + other.n_grouped)
