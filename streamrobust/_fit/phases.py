"""The second phase (Algorithm 3), which finds groups. A round of it is a sketch, a sample and a search."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamrobust._core.sample import WeightedSample
from streamrobust._engine.passes import Passes
from streamrobust._fit.operator import FourthMomentOperator
from streamrobust._fit.sample import draw_suspects
from streamrobust._search import wide
from streamrobust._search.lift import Lift, lifted_dimension, nonradial_spectrum
from streamrobust._search.partition import Limits, Partition, Sketch
from streamrobust._search.scores import SKETCH_WIDTH
from streamrobust._search.tall import search

MAX_ROUNDS = 30  # of a phase; most tables need three at most, and one of many classes a dozen
PRODUCTS = 6  # show an eigenvalue just beyond the noise edge, and half as many show one far beyond
LONE_PRODUCTS = 2  # more make up for a single start vector, which may hold little of an eigenvector
FILTER_RANK = 8  # large Ritz vectors that one round filters along
CLEAR_OF_BULK = 1.3  # times as far above 1 as the bulk reaches, which chance and heavy tails do not give
FEW_SUSPECTS = 200  # leave a group's direction so uncertain that its valley may be dithered away


@dataclass(frozen=True)
class Setting:
    """What all rounds of one fit share."""

    limits: Limits
    n_gathered: int
    wide: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)


def pilot_rounds(pilot: Passes, found: Partition, setting: Setting) -> Partition:
    """Find the groups that few rows show. `found` is of the pilot's rows."""
    return _rounds("pilot", pilot, found, PRODUCTS // 2, setting)[0]


def second_phase(data: Passes, found: Partition, setting: Setting) -> tuple[Partition, bool]:
    """Find those that it takes all rows to see. Also tells whether the passes were enough."""
    # A random start has 1/D of its energy in an eigenvector, so the degree grows as log D.
    n_products = max(PRODUCTS, round(np.log(lifted_dimension(found.rows.whitener.rank) + 1)))
    return _rounds("second", data, found, n_products, setting)


def rests_on_few(found: Partition) -> bool:
    """Whether an eigenvalue stands clear of the bulk, but the sample has too few of its rows for a valley."""
    if found.sketch is None or found.suspects is None or len(values := found.sketch.values) < 3:
        return False
    bulk = max(found.sketch.edge, values[2])
    return bool(values[0] - 1 > CLEAR_OF_BULK * (bulk - 1) and 0 < found.suspects.sum() < FEW_SUSPECTS)


def among_all_rows(data: Passes, found: Partition, setting: Setting) -> Partition:
    """Search once more under the same sketch, among suspects that one pass gathers from the whole source."""
    assert found.sketch is not None
    sample = draw_suspects(data, found, found.sketch, setting.limits.n_rows, setting.n_gathered)
    wider = search(found, found.sketch, sample, setting.limits, False)
    setting.history.append(_entry("second", setting.limits.n_rows, found.sketch, wider))
    return replace(wider, settled=found.settled)


def wide_phase(found: Partition, setting: Setting) -> Partition:
    """Stands in for it where there is no spectrum to be had. Its rounds are on the sample alone."""
    for _ in range(MAX_ROUNDS):
        found = wide.search(found, setting.limits)
        setting.history.append({"phase": "wide", "rows": found.rows.sample.n_drawn, **_counts(found)})
        if found.settled:
            break
    return found


def _counts(found: Partition) -> dict[str, int]:
    return {"groups": len(found.groups), "dropped": sum(group.dropped for group in found.groups)}


def _entry(phase: str, n_rows: int, sketch: Sketch, found: Partition) -> dict[str, Any]:
    spectrum = {"edge": sketch.edge, "spectrum": sketch.values.tolist()}
    return {"phase": phase, "rows": n_rows, **spectrum, **_counts(found), "margin": found.margin}


def _rounds(
    phase: str, data: Passes, found: Partition, n_products: int, setting: Setting
) -> tuple[Partition, bool]:
    n_rows, whole = data.source.n_rows if data.is_sample else setting.limits.n_rows, None
    if data.is_sample and n_rows <= setting.n_gathered:
        whole = found.rows.sample if n_rows == found.rows.sample.n_drawn else WeightedSample.of(data.rows())
    on_pilot = whole is found.rows.sample
    rng = np.random.default_rng(0)  # a fixed sketch, so that the answer follows from the rows alone
    for _ in range(MAX_ROUNDS):
        if data.remaining < n_products + 3:  # one more each to whiten, to gather, and for the final moments
            return found, False
        # Where passes are free and nothing large is expected, one vector tells as much for less work.
        if phase == "second" and data.is_sample and found.sketch is None and not on_pilot:
            sketch = _sketch(data, found, 1, n_products + LONE_PRODUCTS, rng)
        else:
            sketch = _sketch(data, found, SKETCH_WIDTH, n_products, rng)
        sample = whole or draw_suspects(data, found, sketch, n_rows, setting.n_gathered)
        blind = on_pilot and (phase == "second" or len(sketch.large) > 1)
        found = search(found, sketch, sample, setting.limits, blind)
        setting.history.append(_entry(phase, n_rows, sketch, found))
        if found.settled:
            break
    return found, True


def _sketch(data: Passes, found: Partition, width: int, n_products: int, rng: np.random.Generator) -> Sketch:
    """‖y‖² is left out, and tested by itself."""
    lift = Lift(found.rule)
    if not lift.d:
        return Sketch(np.empty(0), 1.0, np.empty((0, 1, 1)), np.empty((0, 1, 1)))
    operator = FourthMomentOperator(data, lift, found.rows.dither)
    spectrum = nonradial_spectrum(operator, lift.d, width, n_products, rng)
    edge = float((1 + np.sqrt(lifted_dimension(lift.d) / max(operator.n_kept, 1))) ** 2)
    large = spectrum.vectors[spectrum.values > edge][:FILTER_RANK]
    return Sketch(spectrum.values, edge, operator.forms(large), operator.forms(spectrum.vectors[[0, -1]]))
