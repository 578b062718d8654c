"""Find a group that a gap parts from the other rows, whatever their shape.

A tight cluster has a small determinant, so a concentrated core prefers it to honest rows. Once it is whitened
in, it leaves no large eigenvalue either. But in any frame that holds it, its own mean points at it.
"""

import numpy as np

SEARCHED_ROWS = 1024  # see a group of 3% well; smaller ones leave large eigenvalues
NEIGHBOURS = 0.03  # the share of the rows around a dense spot that make a first group
SPOTS = 48  # rows that are tried as dense spots,
DENSEST = 3  # of which this many are followed, beside the two directions of skew
TURNS = 4  # of a direction, to the mean of the group that it cuts off
WINDOW = 1.25  # a gap reaches from a distance to this multiple of it,
VALLEY = 0.08  # and holds less than this share of the rows that lie beyond it
APART = 4.0  # deviations of the other rows, at which the group must lie
TIGHTEST = 0.01  # of their variance: a group gets no credit for being tighter
CHANCE = 8.0, 2.0  # the log-likelihood that parting honest rows can gain: a constant, and for each column
FEWEST = 4  # rows in a group


def in_valley(distances: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """For falling `distances`, with the weight `beyond` up to each: whether a gap follows it.

    Any smooth tail has a good part of its rows within each window, however heavy it is.
    """
    ends = np.searchsorted(-distances, -distances / WINDOW, "right") - 1
    return beyond[ends] - beyond <= VALLEY * beyond


def parted_group(white: np.ndarray, floor: np.ndarray, most: float) -> np.ndarray | None:
    """The mask of the group, of no more than the share `most`, that most clearly lies apart; or None.

    `white` is whitened by most of the rows. `floor` is a covariance below which a gap is only a tie's.
    """
    rows = white[:SEARCHED_ROWS]
    if int(most * len(rows)) < FEWEST:
        return None
    directions = _first_directions(rows)
    for _ in range(TURNS):
        along = rows @ directions
        groups = along > _cuts(along, most)
        rest = (~groups).T @ rows / (~groups).sum(0)[:, None]
        directions = _unit((groups.T @ rows / np.maximum(groups.sum(0), 1)[:, None] - rest).T)
    along = rows @ directions
    cuts = _cuts(along, most)
    evidence = [
        _evidence(values, cut, direction @ floor @ direction, len(direction))
        for direction, values, cut in zip(directions.T, along.T, cuts, strict=True)
    ]
    best = int(np.argmax(evidence))
    return white @ directions[:, best] > cuts[best] if evidence[best] > 0 else None


def _evidence(values: np.ndarray, cut: float, floor: float, d: int) -> float:
    """The log-likelihood that parting the values gains beyond chance; 0 unless a gap parts them widely."""
    group, rest, n = values[values > cut], values[values <= cut], len(values)
    if len(group) < FEWEST:
        return 0.0
    # The best of many directions makes the other rows look narrower than they are.
    variance = max(rest.var() + floor, 1e-20) / max(1 - d / len(rest), 1e-3) ** 2
    distances = np.sort(values[values > rest.mean()] - rest.mean())[::-1]
    gap = in_valley(distances, np.arange(1, len(distances) + 1))[int(0.9 * len(group)) : len(group)]
    if np.median(group) - rest.mean() < APART * np.sqrt(variance) or not gap.any():
        return 0.0
    sizes, variances = np.array([len(rest), len(group)]), [variance, max(group.var(), TIGHTEST * variance)]
    return float(sizes @ np.log(sizes / n * np.sqrt(values.var() / variances))) - CHANCE[0] - CHANCE[1] * d


def _first_directions(rows: np.ndarray) -> np.ndarray:
    lengths2 = np.einsum("ij,ij->i", rows, rows)
    spots = rows[:: max(len(rows) // SPOTS, 1)]
    gaps2 = lengths2 - 2 * spots @ rows.T + (spots**2).sum(1)[:, None]
    count = max(int(NEIGHBOURS * len(rows)), FEWEST - 1)
    densest = spots[np.argsort(np.partition(gaps2, count, axis=1)[:, count])[:DENSEST]]
    ranks = lengths2.argsort().argsort()
    skew = (ranks - ranks.mean()) @ rows
    return _unit(np.vstack([densest, skew, -skew]).T)


def _cuts(along: np.ndarray, most: float) -> np.ndarray:
    """For each column, the cut below the top values that leaves the least variance within the two parts."""
    n = len(along)
    falling = -np.sort(-(along - along.mean(0)), axis=0)
    sizes = np.arange(1, int(most * n) + 1)
    between = np.cumsum(falling[: len(sizes)], axis=0) ** 2 / (sizes * (n - sizes))[:, None]
    last, columns = between.argmax(0), np.arange(along.shape[1])
    return (falling[last, columns] + falling[last + 1, columns]) / 2 + along.mean(0)


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
