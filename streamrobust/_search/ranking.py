"""The scatter by which the kept rows are ranked."""

from collections.abc import Sequence

import numpy as np

from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import moments
from streamrobust._search.candidates import Candidate
from streamrobust._search.prune import STEPS, Whitened

GROUPED = 0.45  # with no weight, honest classes would outrank all else; with full weight, a batch would hide
TIED = 0.8  # with more rows on one value, a t scatter shrinks that column toward nothing


def ranking_whitener(rows: Whitened, groups: Sequence[Candidate], room: float) -> Whitener:
    """The kept rows' scatter as a multivariate t, by EM. Odd rows do not mask each other there.

    The kept `groups` count for less, the farthest first, up to the share `room` of the rows. A tied column's
    variance has a floor, at its plain one or less: a rare value is a reason to look at a row.
    """
    weights = np.ones(len(rows.kept))
    for group in sorted(groups, key=lambda group: -group.separation):
        if group.share <= room:
            weights[group.members] = GROUPED
            room -= group.share
    chosen = rows.sample.typical(rows.kept)
    x = as_floats(rows.sample.rows[chosen])
    weights = weights[chosen]
    distances = rows.distances[chosen]
    marginals = rows.sample.marginals
    is_tied = (x == marginals.medians).mean(0) > TIED
    floors = np.where(is_tied, np.minimum(marginals.steps**2 / 4, x.var(0)), 0.0) if is_tied.any() else None
    numbers = np.arange(len(x))
    for _ in range(STEPS):
        shares = weights / (1 + distances)  # one degree of freedom
        mean, scatter = moments(x, numbers, shares / shares.sum())
        if floors is not None:
            np.fill_diagonal(scatter, np.maximum(scatter.diagonal(), floors))
        whitener = Whitener.of(mean, scatter)
        distances = whitener.distances(x)
    return whitener
