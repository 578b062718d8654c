"""Score each batch of a source, in a pass that may do other work too.

A batch is a run of `batch_size` rows. The engine's blocks have other bounds, so a batch may span several.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.scorer import Scored, Scorer
from streamrobust._engine.memory import require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._kernels.rows import complete_rows, shortened
from streamrobust._monitor.baseline import NAMED, ODD, Baseline, Sums, line_type

MOST_VALUES = 2**19  # in the Gram matrices of the batches that are worked on at once
BATCH_BYTES = 1000  # of `memory_limit` for each batch: its line, copies of it, and a line of the frame
COLUMN_BYTES = 16  # beside those, for each column in the line and its copies


@dataclass(frozen=True)
class Runs:
    """The batches of a stretch of rows."""

    lines: np.ndarray  # of `line_type`, for each batch that has all of its rows, in any order
    gram: np.ndarray  # the sum of the Gram matrices of those that are not odd
    open: Sums  # of the batches that reach beyond either end of the stretch

    def ordered_lines(self) -> np.ndarray:
        return self.lines[np.argsort(self.lines["number"])]


@dataclass(frozen=True)
class Watching(Reduction[Runs]):
    """Gives each batch its statistics, and the columns at fault if the batch is odd."""

    name = "batches"
    scorer: Scorer
    baseline: Baseline
    n_rows: int

    def chunk(self, block: Block) -> Runs:
        return self.of(block, self.scorer(block.x, white=True))

    def of(self, block: Block, scored: Scored) -> Runs:
        """For a block that is scored already. Gaps get noise, so that they move no moments."""
        size = self.baseline.size
        rows = scored.rows.filled
        if scored.rows.n_gaps is not None:
            rows = self.scorer.imputer.drawn(self.scorer.transform(block.x), block.first_row)
        white, factors, fourths = self.baseline.rows(rows, scored)
        d = white.shape[1]
        weighed = np.ones(len(rows), bool) if block.weights is None else block.weights > 0
        counted = weighed & ~scored.missing
        kept = weighed & (scored.abnormality <= self.baseline.reach * self.scorer.rule.level)
        short = shortened(white, factors * kept, d)

        # The block touches the batches from `first` to `last`. A batch's place counts from `first`.
        first = block.first_row // size
        last = (block.first_row + len(rows) - 1) // size
        bounds = np.clip(np.arange(first, last + 2) * size - block.first_row, 0, len(rows))
        row_totals = np.array([np.ones(len(rows)), counted, fourths * kept, weighed])
        totals = np.add.reduceat(row_totals, bounds[:-1], 1).T
        totals = np.hstack([totals, _gap_counts(block.x, weighed, bounds)])

        def sums(places: np.ndarray) -> Sums:
            grams = np.zeros((len(places), 2, d + 1, d + 1))
            for both, start, stop in zip(grams, bounds[places], bounds[places + 1], strict=True):
                both[0] = short[start:stop].T @ short[start:stop]
                dropped = start + np.flatnonzero(counted[start:stop] & ~kept[start:stop])
                if len(dropped):
                    lost = shortened(white[dropped], factors[dropped], d)
                    both[1] = lost.T @ lost
            return Sums(numbers=first + places, totals=totals[places], grams=grams)

        ends = self._close(sums(np.unique([0, last - first])))
        lines = [ends.lines]
        total = ends.gram

        # The batches between the two ends are whole, so many are measured at once. Only an odd one needs
        # the sums of its dropped rows too, to name the columns at fault.
        step = max(MOST_VALUES // (d + 1) ** 2, 1)
        for low in range(1, last - first, step):
            places = np.arange(low, min(low + step, last - first))
            stack = short[bounds[low] : bounds[places[-1] + 1]].reshape(len(places), size, d + 1)
            grams = stack.swapaxes(1, 2) @ stack
            measured, odd = self._lines(first + places, totals[places], grams)
            lines.append(measured[~odd])
            if odd.any():
                lines.append(self._close(sums(places[odd])).lines)
            total = total + grams[~odd].sum(0, dtype=float)
        return Runs(lines=np.concatenate(lines), gram=total, open=ends.open)

    def combine(self, left: Runs, right: Runs) -> Runs:
        if not len(left.open.numbers) + len(right.open.numbers):
            return Runs(np.concatenate([left.lines, right.lines]), left.gram + right.gram, left.open)
        runs = self._close(left.open + right.open)
        lines = np.concatenate([left.lines, runs.lines, right.lines])
        return Runs(lines, left.gram + runs.gram + right.gram, runs.open)

    def _lines(
        self, numbers: np.ndarray, totals: np.ndarray, grams: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A line for each batch, with no column at fault yet; and the mask of the odd batches."""
        statistics = self.baseline.measure(totals, grams)
        n_counted = totals[:, 1]
        lines = np.empty(len(numbers), line_type(grams.shape[1] - 1))
        lines["number"] = numbers
        lines["n_counted"] = n_counted
        lines["statistics"] = statistics
        lines["columns"] = -1
        lines["n_rows"] = totals[:, 3]
        lines["mean"] = grams[:, -1, :-1] / np.maximum(grams[:, -1, -1:], 1)
        lines["gaps"] = totals[:, 4:] / np.maximum(totals[:, 3:4], 1)
        return lines, self.baseline.scores(statistics, n_counted) > ODD

    def _close(self, sums: Sums) -> Runs:
        """Give a line to each batch that has all of its rows. The others stay open."""
        size = self.baseline.size
        full_sizes = np.minimum(size, self.n_rows - sums.numbers * size)  # the last batch may be short
        ended = sums.totals[:, 0] == full_sizes
        if not ended.any():
            return Runs(lines=_no_lines(self.baseline), gram=np.zeros(self.baseline.gram.shape), open=sums)
        done = sums[ended]
        lines, odd = self._lines(done.numbers, done.totals, done.grams[:, 0])
        for i in np.flatnonzero(odd):
            frame = self.baseline.frame(self.scorer.rule.whitener)
            lines["columns"][i] = self.baseline.at_fault(done.grams[i].sum(0), frame)
        return Runs(lines=lines, gram=done.grams[~odd, 0].sum(0), open=sums[~ended])


@dataclass(frozen=True)
class Batches:
    """The batches of one source, in order."""

    size: int
    n_rows: int
    scores: np.ndarray  # NaN for a batch in which no row counts, unless it is oddly empty
    columns: np.ndarray  # for each batch, the columns at fault, padded with −1
    left_out: np.ndarray  # the numbers of the batches that the estimates leave out
    n_only_empty: int = 0  # odd batches whose gaps are their only fault. Those do the estimates no harm.

    @classmethod
    def of(cls, lines: np.ndarray, baseline: Baseline, n_rows: int) -> "Batches":
        lines = lines[np.argsort(lines["number"])]
        return cls.by_moments(lines, baseline, n_rows).with_gaps(lines, baseline)

    @classmethod
    def by_moments(cls, lines: np.ndarray, baseline: Baseline, n_rows: int) -> "Batches":
        """Scored by their three statistics alone."""
        lines = lines[np.argsort(lines["number"])]
        scores = baseline.scores(lines["statistics"], lines["n_counted"])
        return cls(
            size=baseline.size,
            n_rows=n_rows,
            scores=scores,
            columns=np.where(scores[:, None] > ODD, lines["columns"], -1),
            left_out=np.empty(0, int),
        )

    def with_gaps(self, lines: np.ndarray, baseline: Baseline) -> "Batches":
        """Oddly empty columns make a batch odd too, and are named first. The `lines` are in order."""
        emptiness, empty_columns = baseline.emptiness(lines)
        oddly_empty = emptiness > ODD
        columns = self.columns.copy()
        for i in np.flatnonzero(oddly_empty):
            named = [j for j in dict.fromkeys([*empty_columns[i], *columns[i]]) if j >= 0][:NAMED]
            columns[i, : len(named)] = named
        return replace(
            self,
            scores=np.where(oddly_empty, np.fmax(self.scores, emptiness), self.scores),
            columns=columns,
            n_only_empty=int((oddly_empty & ~self.odd).sum()),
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
    n_rows = data.source.n_rows
    check_batches(n_rows, data.source.n_columns, baseline.size, data.memory_limit)
    lines = data.reduce(Watching(scorer, baseline, n_rows)).lines if n_rows else _no_lines(baseline)
    return Batches.of(lines, baseline, n_rows)


def check_batches(n_rows: int, n_columns: int, size: int | None, memory_limit: int) -> None:
    if size is not None:
        count = math.ceil(n_rows / size)
        needed = count * (BATCH_BYTES + COLUMN_BYTES * n_columns)
        require_memory(needed, memory_limit, f"{count:,} batches", "raise batch_size")


def _no_lines(baseline: Baseline) -> np.ndarray:
    return np.empty(0, line_type(len(baseline.gram) - 1))


def _gap_counts(rows: np.ndarray, weighed: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Each column's empty cells among the `weighed` rows, for each batch between two `bounds`."""
    counts = np.zeros((len(bounds) - 1, rows.shape[1]))
    gappy = weighed & ~complete_rows(rows)
    for i in np.flatnonzero(np.logical_or.reduceat(gappy, bounds[:-1])):
        batch = slice(bounds[i], bounds[i + 1])
        counts[i] = (~np.isfinite(rows[batch])).sum(0, where=gappy[batch, None])
    return counts
