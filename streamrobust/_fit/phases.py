"""The search for groups in a tall table: the second phase of Li and Ye's paper (Algorithm 3).

Each round sketches the fourth moments, gathers suspect rows, and tests the groups that they suggest.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._core.sample import WeightedSample
from streamrobust._engine.passes import Passes
from streamrobust._fit.operator import FourthMomentOperator
from streamrobust._fit.sample import draw_suspects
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
class Rounds:
    """What all rounds of one search share."""

    limits: Limits
    n_gathered: int
    history: list[dict[str, Any]]


def pilot_rounds(pilot: Passes, found: Partition, rounds: Rounds) -> Partition:
    """Find the groups that few rows show. `found` is of the pilot's rows."""
    return _repeat("pilot", pilot, found, PRODUCTS // 2, rounds)[0]


def second_phase(data: Passes, found: Partition, rounds: Rounds) -> tuple[Partition, bool]:
    """Find those that it takes all rows to see. Also tells whether the passes were enough."""
    # A random start has 1/D of its energy in an eigenvector, so the degree grows as log D.
    n_products = max(PRODUCTS, round(np.log(lifted_dimension(found.rows.whitener.rank) + 1)))
    return _repeat("second", data, found, n_products, rounds)


def rests_on_few(found: Partition) -> bool:
    """Whether an eigenvalue stands clear of the bulk, but the sample has too few of its rows for a valley."""
    if found.sketch is None or found.suspects is None or len(found.sketch.values) < 3:
        return False
    values = found.sketch.values
    bulk = max(found.sketch.edge, values[2])
    return bool(values[0] - 1 > CLEAR_OF_BULK * (bulk - 1) and 0 < found.suspects.sum() < FEW_SUSPECTS)


def among_all_rows(data: Passes, found: Partition, rounds: Rounds) -> Partition:
    """Search once more under the same sketch, among suspects that one pass gathers from the whole source."""
    assert found.sketch is not None
    sample = draw_suspects(data, found, found.sketch, rounds.limits.n_rows, rounds.n_gathered)
    wider = search(found, found.sketch, sample, rounds.limits, False)
    rounds.history.append(entry("second", rounds.limits.n_rows, wider, found.sketch))
    return replace(wider, settled=found.settled)


def entry(phase: str, n_rows: int, found: Partition, sketch: Sketch | None = None) -> dict[str, Any]:
    """A round's entry in `history_`."""
    counts = {"groups": len(found.groups), "dropped": sum(group.dropped for group in found.groups)}
    if sketch is None:
        return {"phase": phase, "rows": n_rows, **counts}
    spectrum = {"edge": sketch.edge, "spectrum": sketch.values.tolist()}
    return {"phase": phase, "rows": n_rows, **spectrum, **counts, "margin": found.margin}


def _repeat(
    phase: str, data: Passes, found: Partition, n_products: int, rounds: Rounds
) -> tuple[Partition, bool]:
    n_rows = data.source.n_rows if data.is_sample else rounds.limits.n_rows
    whole = None  # all rows, if they are so few that no round needs to gather some
    if data.is_sample and n_rows <= rounds.n_gathered:
        whole = found.rows.sample if n_rows == found.rows.sample.n_drawn else WeightedSample.of(data.rows())
    on_pilot = whole is found.rows.sample
    rng = np.random.default_rng(0)  # a fixed sketch, so that the answer follows from the rows alone
    for _ in range(MAX_ROUNDS):
        if data.remaining < n_products + 3:  # one more each to whiten, to gather, and for the final moments
            return found, False
        # Where passes are free and nothing large is expected, one vector tells as much for less work.
        if phase == "second" and data.is_sample and found.sketch is None and not on_pilot:
            sketch, abnormality = _sketch(data, found, 1, n_products + LONE_PRODUCTS, rng)
        else:
            sketch, abnormality = _sketch(data, found, SKETCH_WIDTH, n_products, rng)
        sample = whole or draw_suspects(data, found, sketch, n_rows, rounds.n_gathered, abnormality)
        blind = on_pilot and (phase == "second" or len(sketch.large) > 1)
        found = search(found, sketch, sample, rounds.limits, blind)
        rounds.history.append(entry(phase, n_rows, found, sketch))
        if found.settled:
            break
    return found, True


def _sketch(
    data: Passes, found: Partition, width: int, n_products: int, rng: np.random.Generator
) -> tuple[Sketch, np.ndarray | None]:
    """‖y‖² is left out, and tested by itself. Of a sample, this also gives each row's abnormality."""
    lift = Lift(found.rule)
    if not lift.d:
        return Sketch(np.empty(0), 1.0, np.empty((0, 1, 1)), np.empty((0, 1, 1))), None
    operator = FourthMomentOperator(data, lift, found.rows.dither)
    spectrum = nonradial_spectrum(operator, lift.d, width, n_products, rng)
    edge = float((1 + np.sqrt(lifted_dimension(lift.d) / max(operator.n_kept, 1))) ** 2)
    large = spectrum.vectors[spectrum.values > edge][:FILTER_RANK]
    extreme = spectrum.vectors[[0, -1]]
    return Sketch(spectrum.values, edge, operator.forms(large), operator.forms(extreme)), operator.abnormality
