"""The two searches of a sample, for tall and for wide rows. They have the same steps."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamrobust._core.imputer import Imputer
from streamrobust._core.ranking import histogram
from streamrobust._core.rule import Rule
from streamrobust._core.sample import WeightedSample
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block
from streamrobust._fit import phases
from streamrobust._fit.left_out import overfits
from streamrobust._fit.sizes import FEWEST_ROWS, ROWS_PER_COLUMN, gathered_rows, pilot_rows, shows_spectrum
from streamrobust._fit.weights import Thinning
from streamrobust._kernels.floats import as_floats
from streamrobust._search import tall, wide
from streamrobust._search.decision import Decision, decide
from streamrobust._search.partition import NEAR, Limits, Partition


@dataclass(frozen=True)
class Filling:
    """Puts noise in the gaps, so that the rows look complete to a search."""

    imputer: Imputer

    def __call__(self, block: Block) -> Block:
        return replace(block, x=self.imputer.drawn(block.x, block.first_row))


@dataclass(frozen=True)
class Search:
    data: Passes  # that the rows were drawn from
    rows: np.ndarray  # in random order
    limits: Limits
    margin: float = NEAR  # the least from which groups are dropped
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each round

    @classmethod
    def fewest_rows(cls, d: int) -> int:
        """That a later part needs, to be searched by itself."""
        return 2 * FEWEST_ROWS

    @property
    def n_gathered(self) -> int:
        """The rows that a round may hold in memory."""
        return gathered_rows(self.rows.shape[1], self.data.sizing_limit)

    @property
    def has_pilot(self) -> bool:
        """Whether `begin` searches some rows before `on_sample` searches all."""
        return False

    @property
    def ends_on_sample(self) -> bool:
        """Or else `on_sample` is left out, and passes over the source take its place."""
        return True

    def begin(self, imputer: Imputer) -> Partition:
        """Bound the tails."""
        raise NotImplementedError

    def on_sample(self, found: Partition, imputer: Imputer) -> Partition:
        """Find the groups."""
        raise NotImplementedError

    def on_source(self, found: Partition, imputer: Imputer, unit: float) -> tuple[Partition, bool]:
        """Go on over the source, if the sample is not enough. Also tells whether the passes were.

        A row of the source with the weight `unit` counts as one row.
        """
        return found, True

    def decide(self, found: Partition, model: str) -> Decision:
        raise NotImplementedError

    def scores(self, rule: Rule, found: Partition) -> np.ndarray:
        """The `histogram` of the searched rows, which is what new rows would give."""
        sample = found.rows.sample
        return histogram(rule.abnormality(sample.rows), sample.weights)

    @property
    def overfits(self) -> bool:
        """Whether most of the source's rows lie nearer in the frame than new ones would."""
        return 2 * len(self.rows) > self.limits.n_rows and overfits(len(self.rows), self.rows.shape[1])

    def _first_rows(self, count: int, imputer: Imputer) -> WeightedSample:
        self.history.clear()
        return WeightedSample.of(imputer.drawn(as_floats(self.rows[:count]), 0))


@dataclass(frozen=True)
class TallSearch(Search):
    """By the spectrum of the rows' fourth moments."""

    skips_sample: bool = False  # under sample_size=0

    @classmethod
    def fewest_rows(cls, d: int) -> int:
        return max(super().fewest_rows(d), ROWS_PER_COLUMN * d)

    @property
    def has_pilot(self) -> bool:
        return len(self.rows) > self._n_pilot or self.skips_sample

    @property
    def ends_on_sample(self) -> bool:
        return not self.skips_sample

    @property
    def _n_pilot(self) -> int:
        return min(pilot_rows(self.rows.shape[1]), self.n_gathered)

    @property
    def _rounds(self) -> phases.Rounds:
        return phases.Rounds(self.limits, self.n_gathered, self.history)

    def begin(self, imputer: Imputer) -> Partition:
        margin = self.limits.min_separation or self.margin
        rows = tall.pruned(self._first_rows(self._n_pilot, imputer), self.limits, margin)
        found = Partition(rows, margin=margin)
        if not self.has_pilot:
            return found
        with self.data.over_sample(self.rows[: self._n_pilot]).prepared(Filling(imputer)) as pilot:
            return phases.pilot_rounds(pilot, found, self._rounds)

    def on_sample(self, found: Partition, imputer: Imputer) -> Partition:
        with self.data.over_sample(self.rows).prepared(Filling(imputer)) as sample:
            return phases.second_phase(sample, found, self._rounds)[0]

    def on_source(self, found: Partition, imputer: Imputer, unit: float) -> tuple[Partition, bool]:
        n_sampled = len(self.rows)
        is_enough = n_sampled >= self.limits.n_rows or shows_spectrum(n_sampled, found.rows.whitener.rank)
        is_faint = self.n_gathered < n_sampled < self.limits.n_rows / 2 and phases.rests_on_few(found)
        with self.data.prepared(Thinning(unit) if self.data.weights else None, Filling(imputer)):
            if self.skips_sample or not is_enough:
                return phases.second_phase(self.data, found, self._rounds)
            if is_faint and self.data.remaining > 1:
                return phases.among_all_rows(self.data, found, self._rounds), True
        return found, True

    def decide(self, found: Partition, model: str) -> Decision:
        return decide(found, self.limits, model)


@dataclass(frozen=True)
class WideSearch(Search):
    """Under a ridge and by hyperplanes, where the fourth moments have more dimensions than there are rows."""

    def begin(self, imputer: Imputer) -> Partition:
        margin = self.limits.min_separation or self.margin
        rows = wide.pruned(self._first_rows(len(self.rows), imputer), self.limits, margin)
        return Partition(rows, margin=margin)

    def on_sample(self, found: Partition, imputer: Imputer) -> Partition:
        for _ in range(phases.MAX_ROUNDS):
            found = wide.search(found, self.limits)
            self.history.append(phases.entry("wide", found.rows.sample.n_drawn, found))
            if found.settled:
                break
        return found

    def decide(self, found: Partition, model: str) -> Decision:
        return wide.decide(found, self.limits)

    def scores(self, rule: Rule, found: Partition) -> np.ndarray:
        """Each row has the distance that it would have if it had been left out of the frame."""
        rows = found.rows
        abnormality = rows.distances / rule.radius2
        if rule.discriminants or rule.fences:
            abnormality = np.maximum(rule.abnormality(rows.sample.rows), abnormality)
        return histogram(abnormality, rows.sample.weights)
