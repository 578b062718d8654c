"""Under `power_transform`: the rule is learnt on the transformed rows, by the usual searches."""

from dataclasses import dataclass, replace

from streamrobust._core.power import PowerTransform
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block
from streamrobust._fit.driver import Past
from streamrobust._fit.first_part import NoPast
from streamrobust._fit.later_part import EarlierRows
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.sample import Sample
from streamrobust._fit.screening import Screening
from streamrobust._fit.state import State
from streamrobust._search.normalizing import fit_transform, skewed_columns


@dataclass(frozen=True)
class Transforming:
    transform: PowerTransform

    def __call__(self, block: Block) -> Block:
        return replace(block, x=self.transform(block.x))


@dataclass(frozen=True)
class Transformed:
    """A past that sees the sample, and any passes of its own, through a transform."""

    past: Past
    transform: PowerTransform | None  # None for a first part, whose sample chooses it

    def screening(self, sample: Sample, data: Passes, plan: Plan) -> Screening:
        transform = fit_transform(sample.rows) if self.transform is None else self.transform
        with data.prepared(Transforming(transform)):
            screening = self.past.screening(replace(sample, rows=transform(sample.rows)), data, plan)
        return replace(screening, state=replace(screening.state, transform=transform))


@dataclass(frozen=True)
class NotingSkew:
    """A past that also tells which columns call for a transform. Only the command spends time on that."""

    past: Past

    def screening(self, sample: Sample, data: Passes, plan: Plan) -> Screening:
        screening = self.past.screening(sample, data, plan)
        skewed = () if plan.options.power_transform else tuple(skewed_columns(sample.rows))
        return replace(screening, findings=replace(screening.findings, skewed=skewed))


def past_of(state: State | None, options: Options) -> Past:
    """What a part is held to: the `state` of the earlier rows, or nothing."""
    past = NoPast() if state is None else EarlierRows(state)
    if not options.power_transform:
        return past
    return Transformed(past, None if state is None else state.transform)
