"""The levels of healthy rows under a law that has not seen them, and the threshold that follows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

STEP = 0.003  # between the levels that are told apart: a tenth of their spread among 500 columns
N_BINS = 4096
TOP = STEP * N_BINS
BURST = 3  # false alarms come in runs of about so many rows


@dataclass(frozen=True)
class Calibration:
    """A row's *level* is the mean of log(1 + squared distance) over the last few pairs."""

    counts: np.ndarray  # of the healthy rows in each bin of level
    n_rows: float  # that were scored to get those counts

    @classmethod
    def of(cls, levels: np.ndarray, weight: float) -> "Calibration":
        bins = np.clip(levels / STEP, 0, N_BINS - 1).astype(int)
        return cls(weight * np.bincount(bins, minlength=N_BINS).astype(float), len(levels))

    def extended(self, later: "Calibration", left: float) -> "Calibration":
        """Only the share `left` of the earlier counts stays, as a law of fewer rows gave them."""
        return Calibration(left * self.counts + later.counts, self.n_rows + later.n_rows)

    @property
    def usual(self) -> float:
        return self._exceeded_by(0.5)

    @property
    def spread(self) -> float:
        """The deviation of the Gaussian whose upper quartile lies as far from its median."""
        return max((self._exceeded_by(0.25) - self.usual) / float(ndtri(0.75)), STEP)

    @property
    def least_rate(self) -> float:
        """New rows pass the highest healthy level about so often."""
        return BURST / (self.n_rows + BURST)

    def threshold(self, rate: float) -> float:
        """The level that this share of new healthy rows exceed. Below `least_rate`, the tail is guessed."""
        least = self.least_rate
        if rate >= least:
            return self._exceeded_by((rate - least) / (1 - least))
        return min(self._exceeded_by(0) + self.spread * float(ndtri(least) - ndtri(rate)), TOP)

    def _exceeded_by(self, share: float) -> float:
        """The lowest edge of a bin with at most this share of the counts above it."""
        from_top = np.cumsum(self.counts[::-1])
        return STEP * (N_BINS - int(np.searchsorted(from_top, share * from_top[-1], side="right")))
