"""Each cluster's typical values beside those of the other rows, from samples of a bounded size."""

from dataclasses import dataclass

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._model.model import Model

PROFILED = 25  # clusters, as many as their table has in plain view
PROFILED_COLUMNS = 10  # of a cluster
PROFILED_ROWS = 1000  # of a cluster, which give its median to a twenty-fifth of its deviation
QUANTILES = 0.1, 0.5, 0.9


def profiled_columns(model: Model) -> list[list[int]]:
    """For each cluster, the columns that set it apart; then the others, if all can be shown."""
    d = len(model.location)
    others = range(d) if d <= PROFILED_COLUMNS else ()
    clusters = (model.clusters or ())[:PROFILED]
    return [list(dict.fromkeys([*cluster.columns, *others]))[:PROFILED_COLUMNS] for cluster in clusters]


@dataclass(frozen=True)
class Members:
    """For each profiled cluster, the rows with the lowest draws: each one's draw, and then its values."""

    samples: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, model: Model, rows: np.ndarray, masks: np.ndarray, draws: np.ndarray) -> "Members":
        samples = (
            np.column_stack([draws[mask], rows[np.ix_(mask, columns)]])
            for mask, columns in zip(masks, profiled_columns(model), strict=False)
        )
        return cls(tuple(map(_lowest, samples)))

    def __add__(self, other: "Members") -> "Members":
        pairs = zip(self.samples, other.samples, strict=True)
        return Members(tuple(_lowest(np.vstack(pair)) for pair in pairs))


def _lowest(sample: np.ndarray) -> np.ndarray:
    return sample[np.argsort(sample[:, 0], kind="stable")[:PROFILED_ROWS]]


@dataclass(frozen=True)
class Profile:
    """Each array has a line for each of the `columns`, with its `QUANTILES`; NaN where no value tells."""

    columns: list[int]
    own: np.ndarray
    rest: np.ndarray  # of the rows outside the cluster


def profiles_of(model: Model, members: Members, sample: list[np.ndarray]) -> list[Profile]:
    """`sample` is drawn at random from all rows."""
    rows = as_floats(np.concatenate(sample))
    masks = model.members(model.scorer(rows))
    return [
        Profile(columns, _quantiles(own[:, 1:]), _quantiles(rows[np.ix_(~mask, columns)]))
        for columns, own, mask in zip(profiled_columns(model), members.samples, masks, strict=False)
    ]


def _quantiles(rows: np.ndarray) -> np.ndarray:
    """Each is a value that occurs, so a count stays whole, and two modes get no middle."""
    quantiles = np.full((rows.shape[1], len(QUANTILES)), np.nan)
    for j, values in enumerate(rows.T):
        present = values[np.isfinite(values)]
        if len(present):
            quantiles[j] = np.quantile(present, QUANTILES, method="inverted_cdf")
    return quantiles
