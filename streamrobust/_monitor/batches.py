"""A line for each batch of a source, from a pass that may do other work too."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.scorer import Scored, Scorer
from streamrobust._engine.memory import require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._kernels.rows import shortened
from streamrobust._monitor.baseline import LINE, ODD, Baseline, Sums

MOST_VALUES = 2**19  # in the Gram matrices of the batches that are worked on at once
BATCH_BYTES = 1000  # of `memory_limit` for each batch: its line, copies of it, and a line of the frame


@dataclass(frozen=True)
class Runs:
    lines: np.ndarray  # of the batches that have ended, in any order
    gram: np.ndarray  # the sum of those that are not odd
    open: Sums  # the parts of others, at either end


@dataclass(frozen=True)
class Watching(Reduction[Runs]):
    name = "batches"
    scorer: Scorer
    baseline: Baseline
    n_rows: int

    def chunk(self, block: Block) -> Runs:
        return self.of(block, self.scorer(block.x, white=True))

    def of(self, block: Block, scored: Scored) -> Runs:
        """Gaps hold noise here, so that a batch is not odd for having many."""
        size = self.baseline.size
        rows = scored.rows.filled
        if scored.rows.n_gaps is not None:
            rows = self.scorer.imputer.drawn(block.x, block.first_row)
        white, factors, fourths = self.baseline.rows(rows, scored)
        counted = ~scored.missing if block.weights is None else ~scored.missing & (block.weights > 0)
        kept, d = scored.kept & counted, white.shape[1]
        short = shortened(white, factors * kept, d)
        first, last = block.first_row // size, (block.first_row + len(rows) - 1) // size
        bounds = np.clip(np.arange(first, last + 2) * size - block.first_row, 0, len(rows))
        totals = np.add.reduceat(np.array([np.ones(len(rows)), counted, fourths * kept]), bounds[:-1], 1).T

        def sums(places: np.ndarray) -> Sums:
            grams = np.zeros((len(places), 2, d + 1, d + 1))
            for both, start, stop in zip(grams, bounds[places], bounds[places + 1], strict=True):
                both[0] = short[start:stop].T @ short[start:stop]
                if len(dropped := start + np.flatnonzero(counted[start:stop] & ~kept[start:stop])):
                    lost = shortened(white[dropped], factors[dropped], d)
                    both[1] = lost.T @ lost
            return Sums(first + places, totals[places], grams)

        runs = self._closed(sums(np.unique([0, last - first])))
        lines, total, step = [runs.lines], runs.gram, max(MOST_VALUES // (d + 1) ** 2, 1)
        for low in range(1, last - first, step):  # the whole batches, all at once unless they are odd
            places = np.arange(low, min(low + step, last - first))
            stack = short[bounds[low] : bounds[places[-1] + 1]].reshape(len(places), size, d + 1)
            grams = stack.swapaxes(1, 2) @ stack
            own, odd = self._lines(first + places, totals[places], grams)
            lines += [own[~odd], *([self._closed(sums(places[odd])).lines] if odd.any() else [])]
            total = total + grams[~odd].sum(0, dtype=float)
        return Runs(np.concatenate(lines), total, runs.open)

    def combine(self, left: Runs, right: Runs) -> Runs:
        if not len(left.open.numbers) + len(right.open.numbers):
            return Runs(np.concatenate([left.lines, right.lines]), left.gram + right.gram, left.open)
        runs = self._closed(left.open + right.open)
        lines = np.concatenate([left.lines, runs.lines, right.lines])
        return Runs(lines, left.gram + runs.gram + right.gram, runs.open)

    def _lines(
        self, numbers: np.ndarray, totals: np.ndarray, grams: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        lines = np.empty(len(numbers), LINE)
        lines["number"], lines["n_counted"], lines["columns"] = numbers, totals[:, 1], -1
        lines["statistics"] = statistics = self.baseline.measured(totals, grams)
        return lines, self.baseline.scores(statistics, totals[:, 1]) > ODD

    def _closed(self, sums: Sums) -> Runs:
        """With a line for each batch that has all of its rows."""
        ended = sums.totals[:, 0] == np.minimum(
            self.baseline.size, self.n_rows - sums.numbers * self.baseline.size
        )
        if not ended.any():
            return Runs(np.empty(0, LINE), np.zeros(self.baseline.gram.shape), sums)
        done = sums[ended]
        lines, odd = self._lines(done.numbers, done.totals, done.grams[:, 0])
        for i in np.flatnonzero(odd):
            frame = self.baseline.frame(self.scorer.rule.whitener)
            lines["columns"][i] = self.baseline.at_fault(done.grams[i].sum(0), frame)
        return Runs(lines, done.grams[~odd, 0].sum(0), sums[~ended])


@dataclass(frozen=True)
class Batches:
    """Those of one source, in order."""

    size: int
    n_rows: int
    scores: np.ndarray  # NaN for one in which no row counts
    columns: np.ndarray  # at fault, and then −1
    left_out: np.ndarray  # the numbers of those that the estimates are without

    @classmethod
    def of(cls, lines: np.ndarray, baseline: Baseline, n_rows: int) -> "Batches":
        lines = lines[np.argsort(lines["number"])]
        scores = baseline.scores(lines["statistics"], lines["n_counted"])
        return cls(
            baseline.size,
            n_rows,
            scores,
            np.where(scores[:, None] > ODD, lines["columns"], -1),
            np.empty(0, int),
        )

    @property
    def odd(self) -> np.ndarray:
        return self.scores > ODD

    @property
    def bounds(self) -> np.ndarray:
        return np.minimum(np.arange(len(self.scores) + 1) * self.size, self.n_rows)

    def without(self, numbers: np.ndarray) -> "Batches":
        return replace(self, left_out=numbers)

    def rows_left_out(self) -> np.ndarray:
        return np.isin(np.arange(len(self.scores)), self.left_out).repeat(np.diff(self.bounds))


def compared(data: Passes, scorer: Scorer, baseline: Baseline) -> Batches:
    """The batches of new rows, in one pass."""
    check_batches(n_rows := data.source.n_rows, baseline.size, data.memory_limit)
    lines = data.reduce(Watching(scorer, baseline, n_rows)).lines if n_rows else np.empty(0, LINE)
    return Batches.of(lines, baseline, n_rows)


def check_batches(n_rows: int, size: int | None, memory_limit: int) -> None:
    if size is not None:
        count = -(-n_rows // size)
        require_memory(BATCH_BYTES * count, memory_limit, f"{count:,} batches", "raise batch_size")
