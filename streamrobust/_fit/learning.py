"""Learn the rule on the sample. Where cells are missing or bad, learn in turn what to put in their place."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.imputer import GaussianImputer
from streamrobust._core.sample import WeightedSample
from streamrobust._core.scorer import Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block
from streamrobust._fit.phases import Setting, pilot_rounds, second_phase, wide_phase
from streamrobust._kernels.floats import as_floats
from streamrobust._missing.cell_fit import CellFit, refitted
from streamrobust._search import wide
from streamrobust._search.partition import NEAR, Partition
from streamrobust._search.tall import pruned, search, transferred

TURNS = 2  # of refitting the cells' law and searching again, after each phase
STRETCH = 1.15  # a law stands unless the refit changes a deviation by more than this,
CHANGED = 0.005  # or the bad cells of more than this share of the rows
QUIET = 0.4  # of the noise; with less, the rows that have a column would stand apart from those that lack it


@dataclass(frozen=True)
class Filling:
    cells: GaussianImputer

    def __call__(self, block: Block) -> Block:
        return replace(block, x=self.cells.drawn(block.x, block.first_row))


def filling(fit: CellFit | None) -> Filling | None:
    return None if fit is None else Filling(fit.imputer())


@dataclass(frozen=True)
class Learning:
    data: Passes
    rows: np.ndarray  # the sample, which begins with
    pilot: np.ndarray  # the rows of the first rounds,
    stand_in: np.ndarray  # and with those that the cells' law is fitted to
    setting: Setting
    over_source: bool  # whether the second phase is left to passes over the source
    margin: float = NEAR  # the least from which groups are dropped

    @property
    def _has_two_phases(self) -> bool:
        """Or else the second phase sees the pilot's rows."""
        return len(self.rows) > len(self.pilot) or self.over_source

    def learnt(self, fit: CellFit | None) -> tuple[Partition, CellFit | None]:
        found = self._first(fit)
        for _ in range(TURNS * self._has_two_phases):
            if (better := self._better(fit, found)) is None:
                break
            fit, found = better, self._first(better)
        if self.over_source:
            return found, fit
        found = self._second(fit, found)
        for _ in range(TURNS):
            if (better := self._better(fit, found)) is None:
                break
            fit, found = better, self._second(better, self._first(better))
        return self._sharpened(fit, found), fit

    def _first(self, fit: CellFit | None) -> Partition:
        self.setting.history.clear()
        with self.data.over_sample(self.pilot).prepared(filling(fit)) as pilot:
            margin = self.setting.limits.min_separation or self.margin
            found = Partition(
                (wide.pruned if self.setting.wide else pruned)(
                    WeightedSample.of(pilot.rows()), self.setting.limits, margin
                ),
                margin=margin,
            )
            return pilot_rounds(pilot, found, self.setting) if self._has_two_phases else found

    def _second(self, fit: CellFit | None, found: Partition) -> Partition:
        if self.setting.wide:
            return wide_phase(found, self.setting)
        with self.data.over_sample(self.rows).prepared(filling(fit)) as sample:
            return second_phase(sample, found, self.setting)[0]

    def _sharpened(self, fit: CellFit | None, found: Partition) -> Partition:
        """Noise can fill the valley before a near group. So test the suspects once more, with less of it.

        A group that shows only so is listed, and is dropped only if the other rows turn out to be Gaussian.
        """
        if fit is None or found.sketch is None:
            return found
        rows, cells, limits = (
            as_floats(self.rows[: self.setting.n_gathered]),
            fit.imputer(),
            self.setting.limits,
        )
        quiet = search(
            found,
            found.sketch,
            WeightedSample.of(cells.drawn(rows, 0, QUIET)),
            replace(limits, min_separation=np.inf),
            False,
        )
        if len(quiet.groups) <= len(found.groups):
            return found
        return transferred(
            replace(quiet, settled=found.settled), WeightedSample.of(cells.drawn(rows, 0)), limits
        )

    def _better(self, fit: CellFit | None, found: Partition) -> CellFit | None:
        """The fit to the rows that are now kept, unless it is much the same."""
        if fit is None:
            return None
        kept = self.stand_in[Scorer(found.rule, imputer=(old := fit.imputer()))(self.stand_in).kept]
        new = (better := refitted(fit, kept, self.setting.limits)).imputer()
        stretches = np.linalg.svd(old.law.whitener.root @ new.law.whitener.whitening, compute_uv=False)
        changed = (old.bad(self.stand_in) != new.bad(self.stand_in)).any(1).mean()
        return better if max(stretches[0], 1 / stretches[-1]) > STRETCH or changed > CHANGED else None
