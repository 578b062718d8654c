"""How far the means of usual batches wander, beyond what independent rows would give."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._missing.cell_cuts import QUARTILE

UNSEEN = 3.0  # the logarithm of `growth` at a load of 1; at 2, short fits of AR(1) rows raise false alarms
MOST_GROWTH = 100.0  # so that a gross shift shows even after a fit on rows that only drift


@dataclass(frozen=True)
class Wander:
    """Along the principal directions of the batches' means."""

    shares: np.ndarray  # of the rows' variance, between batches: 1 if a batch is as good as one row
    growth: float  # the factor by which new rows will vary more about the fitted mean than the fitted ones

    @classmethod
    def of(cls, means: np.ndarray, second: np.ndarray, size: int) -> "Wander":
        """From the means, in order, of batches of `size` rows that have the second moments `second`."""
        n_batches, d = means.shape
        if n_batches < 2:
            return cls(shares=np.empty(0), growth=1.0)
        centred = means - means.mean(0)
        _, _, axes = np.linalg.svd(centred, full_matrices=False)
        axes = axes[: n_batches - 1]
        variances = np.maximum(np.einsum("ij,ij->i", axes @ second, axes), 1 / LARGEST)
        paths = centred @ axes.T / np.sqrt(variances)

        # Independent rows reach Marchenko and Pastur's edge by chance. Medians ignore the odd batches.
        chance = (1 + np.sqrt(d / n_batches)) ** 2 / size
        deviations = np.median(abs(paths - np.median(paths, axis=0)), axis=0) / QUARTILE
        shares = np.clip(deviations**2 - chance, 0, 1)

        # Von Neumann's ratio gives (1 + ρ)/(1 − ρ), the number of batches that are as good as one.
        between = paths.var(0)
        changes = np.maximum((np.diff(paths, axis=0) ** 2).mean(0), 1 / LARGEST)
        memories = np.maximum(4 * between / changes - 1, 1)

        # The load is the number of directions for each independent row, as d/n is for independent rows.
        load = np.maximum(between - chance, 0) @ memories / n_batches
        return cls(shares=shares, growth=float(np.exp(min(UNSEEN * load, np.log(MOST_GROWTH)))))
