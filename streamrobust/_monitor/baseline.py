"""Judge runs of rows by their first and second moments, against the other runs.

A batch has three statistics: how far the mean of its kept rows lies from the usual one, the same for their
second moments, and its share of dropped rows. Each is transformed to be nearly Gaussian. Rows are shortened
first, so that no single one makes a batch odd.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._core.scorer import Scored
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import shortened
from streamrobust._missing.cell_cuts import QUARTILE
from streamrobust._search.decision import TELLING

ODD = 4.5  # robust deviations above the other batches, which one honest batch in 100,000 reaches
WHOLE_ROWS = 0.95  # of the kept rows are not shortened
FEW_BATCHES = 8  # the spread among so few is taken to be twice what it seems
FEW_ROWS = 10  # the statistics of so few have heavy tails, and count for √½
SHARE_SPREAD = (
    0.1  # the least, after the arcsine: a batch is odd from 5% of dropped rows, where others have none
)
REMEMBERED = 256  # batches' statistics, against which new ones are measured
NAMED = 3  # columns, for a batch
LINE = np.dtype([("number", "i8"), ("n_counted", "i8"), ("statistics", "f8", 3), ("columns", "i4", NAMED)])


@dataclass(frozen=True)
class Sums:
    """For each of some batches, or parts of batches; of shortened rows ỹ = (y, 1)."""

    numbers: np.ndarray
    totals: np.ndarray  # its rows, those that count, and Σ‖y‖⁴ over the kept ones
    grams: np.ndarray  # Σ ỹỹᵀ over the kept rows, and over the dropped ones

    def __getitem__(self, chosen: np.ndarray) -> "Sums":
        return Sums(self.numbers[chosen], self.totals[chosen], self.grams[chosen])

    def __add__(self, other: "Sums") -> "Sums":
        """Parts of one batch are joined."""
        numbers = np.union1d(self.numbers, other.numbers)
        totals, grams = np.zeros((len(numbers), 3)), np.zeros((len(numbers), *self.grams.shape[1:]))
        for part in self, other:
            for i, place in enumerate(numbers.searchsorted(part.numbers)):
                totals[place] += part.totals[i]
                grams[place] += part.grams[i]
        return Sums(numbers, totals, grams)


@dataclass(frozen=True)
class Baseline:
    """What a usual batch is like, in the coordinates y that it is judged in."""

    size: int
    scales: np.ndarray  # of the columns, where too few rows tell their correlations; or else empty
    radius2: float  # to which rows are shortened
    gram: np.ndarray  # E ỹỹᵀ
    fourth: float  # E ‖y‖⁴
    weight: float  # the rows behind `gram`
    statistics: np.ndarray  # of usual batches

    @classmethod
    def of(cls, scored: Scored, size: int, scales: np.ndarray) -> "Baseline":
        """From a sample of the rows. It knows no batches yet."""
        white, lengths2 = _coordinates(scored.rows.filled, scored, scales)
        kept = scored.kept
        radius2 = max(float(np.quantile(lengths2[kept], WHOLE_ROWS)), 1.0) if kept.any() else 1.0
        short = shortened(white, _shortening(lengths2, radius2) * kept, white.shape[1])
        count = max(int(kept.sum()), 1)
        gram, fourth = (short.T @ short).astype(float), (np.minimum(lengths2[kept], radius2) ** 2).sum()
        return cls(size, scales, radius2, gram / count, float(fourth / count), count, np.empty((0, 3)))

    def frame(self, whitener: Whitener) -> Whitener:
        if not len(self.scales):
            return whitener
        return Whitener(whitener.centre, np.diag(1 / self.scales), np.diag(self.scales), len(self.scales))

    def rows(self, rows: np.ndarray, scored: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """y, the factors that shorten it, and then its ‖y‖⁴. `rows` are the judged ones, without gaps."""
        white, lengths2 = _coordinates(rows, scored, self.scales)
        return white, _shortening(lengths2, self.radius2), np.fmin(lengths2, self.radius2) ** 2

    def measured(self, totals: np.ndarray, grams: np.ndarray) -> np.ndarray:
        """The statistics, from the kept rows' `grams`.

        Each row's product with itself is replaced by its expectation, which is fair to a short batch.
        """
        counts, second = np.maximum(grams[:, -1, -1], 1), self.gram[:-1, :-1]
        offsets = grams - grams[:, -1:, -1:] * self.gram
        lengths2 = np.einsum("kjj->k", offsets[:, :-1, :-1])
        fourths = totals[:, 2] - grams[:, -1, -1] * self.fourth - 2 * second.diagonal().mean() * lengths2
        means = np.einsum("kj,kj->k", offsets[:, -1, :-1], offsets[:, -1, :-1]) - lengths2
        seconds = np.einsum("kij,kij->k", offsets[:, :-1, :-1], offsets[:, :-1, :-1]) - fourths
        dropped = np.clip(1 - grams[:, -1, -1] / np.maximum(totals[:, 1], 1), 0, 1)
        roots = np.cbrt(np.maximum([means / counts, seconds / counts], 0))  # as Wilson and Hilferty's
        return np.column_stack([*roots, 2 * np.arcsin(np.sqrt(dropped))])

    def scores(self, statistics: np.ndarray, n_counted: np.ndarray) -> np.ndarray:
        """In robust deviations of the usual batches. Those of independent rows are a floor."""
        second, known = self.gram[:-1, :-1], self.statistics
        trace, size = second.trace(), max(float(np.vdot(second, second)), 1 / LARGEST)
        freedom = max(trace**2 / size, 1)
        usual = np.append(np.cbrt(np.maximum([trace, self.fourth - size], 1 / self.size)), 0)
        spreads = np.append(
            usual[:2] * np.sqrt([2 / 9 / freedom, 4 / 9 / freedom / (freedom + 1)]), SHARE_SPREAD
        )
        if len(known):
            medians = np.median(known, axis=0)
            usual = np.maximum(usual, medians)
            spreads = np.maximum(spreads, np.median(abs(known - medians), axis=0) / QUARTILE)
            spreads[:2] *= 1 + FEW_BATCHES / len(known)
        counts = np.maximum(n_counted, 1)
        deviations = (statistics - usual) / spreads
        deviations[:, :2] *= np.sqrt(counts / (counts + FEW_ROWS))[:, None]
        deviations[:, 2] *= np.minimum(spreads[2] * np.sqrt(counts), 1)
        return np.where(n_counted > 0, deviations.max(1), np.nan)

    def at_fault(self, gram: np.ndarray, frame: Whitener) -> np.ndarray:
        """The columns with the largest Shapley values in a batch's distance, and −1 for no further one."""
        offsets = (gram - gram[-1, -1] * self.gram)[:, :-1]
        offsets[:-1] /= np.sqrt(2)
        values = np.einsum("kj,kj->j", offsets @ frame.root, offsets @ frame.whitening.T)
        order = np.argsort(-(values := values - np.sort(values)[(len(values) - 1) // 2]), kind="stable")[
            :NAMED
        ]
        chosen = np.where(values[order] >= TELLING * values.max(), order, -1)
        return np.append(chosen, [-1] * (NAMED - len(chosen)))

    def among(self, lines: np.ndarray) -> "Baseline":
        """With these batches as the usual ones. The short ones are left out."""
        lines = lines[np.argsort(lines["number"])]
        full = (lines["n_counted"] >= lines["n_counted"].max(initial=1) / 2) & (lines["n_counted"] > 0)
        return replace(self, statistics=lines["statistics"][full])

    def for_new_rows(self) -> "Baseline":
        """After `among` the batches that it was fitted to, which lie nearer than others would."""
        factor = np.cbrt(1 + 2 / max(len(self.statistics), 1))
        step = max(-(-len(self.statistics) // REMEMBERED), 1)
        return replace(self, statistics=self.statistics[::step] * [factor, factor, 1])

    def extended(self, lines: np.ndarray, gram: np.ndarray, left: float) -> "Baseline":
        """By later batches that are not odd, with their summed `gram`. The share `left` of the rest stays."""
        statistics = np.vstack([self.statistics, self.among(lines).statistics])[-REMEMBERED:]
        weight = left * self.weight + float(gram[-1, -1])
        gram = (left * self.weight * self.gram + gram) / weight if weight else self.gram
        return replace(self, gram=gram, weight=weight, statistics=statistics)

    def moved(self, old: Whitener, new: Whitener) -> "Baseline":
        """To follow the rule's whitener."""
        change = np.eye(len(self.gram))
        change[:-1, :-1], change[-1, :-1] = self.frame(new).from_white(self.frame(old))
        gram = change.T @ self.gram @ change
        growth = gram[:-1, :-1].trace() / (self.gram[:-1, :-1].trace() or 1) or 1
        return replace(self, gram=gram, radius2=self.radius2 * growth, fourth=self.fourth * growth**2)


@np.errstate(over="ignore", invalid="ignore")
def _coordinates(rows: np.ndarray, scored: Scored, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whitener = scored.scorer.rule.whitener
    if len(scales):
        white = (rows - whitener.centre) / scales
        return white, np.einsum("ij,ij->i", white, white)
    if rows is scored.rows.filled and scored.rows.n_gaps is None and scored.white.size:
        return scored.white, scored.distances
    return whitener.whiten(as_floats(rows))


def _shortening(lengths2: np.ndarray, radius2: float) -> np.ndarray:
    return 1 / np.sqrt(np.fmax(lengths2 / radius2, 1))
