"""The fewest cells that explain a row: without them, its other cells agree with each other."""

from dataclasses import dataclass, fields

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.extent import Extent
from streamrobust._kernels.fills import WILD
from streamrobust._kernels.floats import as_floats

FAULT = 3.0  # deviations from its expected value; one honest Gaussian cell in 370 lies farther
GROSS = 10.0  # deviations, which no skew or heavy tail of an honest column accounts for
MANY = 1 / 4  # of a row's cells; against fewer, the other side seldom wins, and costs d³ steps to try


@dataclass(frozen=True)
class Blame:
    """Each array has an entry for each cell, but `doubts` has a line for each row."""

    at_fault: np.ndarray
    expected: np.ndarray  # given the row's other cells that are not at fault
    origins: np.ndarray  # of the deviations: as `expected`, but for a cell at fault not cut to the extent
    spreads: np.ndarray  # the standard deviation about those
    doubts: np.ndarray  # of two ways to explain a row, the better has less in the first entry that differs


def blamed(law: Conditional, extent: Extent, rows: np.ndarray) -> Blame:
    """The search is local, so it starts from several sets of suspects, and the best end counts.

    Suspecting every far cell finds many wrong cells at once. Suspecting only the wild ones finds the one
    ordinary value that is wrong in a far row. The cells beyond their columns' extent settle close calls. And
    where many cells are still blamed, the other side of their disagreement may be the smaller one.
    """
    sizes = abs(law.standardized(rows))
    best = _from_suspects(law, extent, rows, sizes > FAULT)

    def retry(wanted: np.ndarray, suspects: np.ndarray) -> None:
        numbers = np.flatnonzero(wanted)
        other = _from_suspects(law, extent, rows[numbers], suspects[numbers])
        better = _precedes(other.doubts, best.doubts[numbers])
        for field in fields(Blame):
            getattr(best, field.name)[numbers[better]] = getattr(other, field.name)[better]

    wild = sizes > WILD
    retry(best.at_fault.sum(1) > 0, wild)
    retry(best.at_fault.sum(1) > 0, wild | extent.excludes(rows))
    retry(best.at_fault.mean(1) >= MANY, wild | ~best.at_fault)
    return best


@np.errstate(over="ignore", invalid="ignore")
def _from_suspects(law: Conditional, extent: Extent, rows: np.ndarray, suspects: np.ndarray) -> Blame:
    examined = law.examined(rows, np.full(rows.shape[1], FAULT), suspects, usual=FAULT)
    possible = extent.clipped(examined.expected)
    # A cell that goes about as far as its column ever does is not at fault for stopping there.
    at_fault = examined.flagged & (abs(rows - possible) > np.minimum(FAULT * examined.spreads, law.scales))
    gross = examined.flagged & (abs(examined.residuals(rows)) > GROSS)
    trusted = np.isfinite(rows) & ~at_fault
    # A trusted cell shows that its column can hold so much.
    nearest = np.clip(rows, np.minimum(possible, examined.expected), np.maximum(possible, examined.expected))
    overshot = nearest == rows  # the cell is beyond the extent too, so its end would point the wrong way
    repaired = np.where(trusted, rows, examined.expected)
    doubts = [
        examined.flagged.sum(1),
        (~examined.flagged & extent.excludes(rows)).sum(1),
        np.maximum(gross.sum(1), 1),  # one gross error is as likely as a mild one
        law.whitener.distances(as_floats(repaired)),
    ]
    return Blame(
        at_fault=at_fault,
        expected=np.select([trusted, overshot], [nearest, examined.expected], possible),
        origins=np.where(trusted, nearest, examined.expected),
        spreads=examined.spreads,
        doubts=np.column_stack(doubts),
    )


def _precedes(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each line, whether the left one comes first in lexical order."""
    first = (left != right).argmax(1)
    return (left < right)[np.arange(len(left)), first]
