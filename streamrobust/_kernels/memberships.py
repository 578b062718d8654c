"""One step of refining many groups at once."""

import numpy as np

from streamrobust._kernels.jit import kernel


@kernel
def cut_memberships(fits: np.ndarray, leverages: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each group, leave each row out of its own fit, and cut where two Gaussians of one spread cross.

    `fits` are those of a regression of the masks `members`, less their means. Both are overwritten. Returns
    the distance of each old group's mean from that of the rest, in the rest's deviations.
    """
    count, n = fits.shape
    separations = np.zeros(count)
    gains = (1 / (1 - leverages)).astype(np.float32)
    for g in range(count):
        own = members[g]
        fit = fits[g]
        size = 0
        for i in range(n):
            size += own[i]
        share = np.float32(size / n)
        inside = 0.0
        outside = 0.0
        squares = 0.0
        for i in range(n):
            member = np.float32(own[i])
            value = (fit[i] - leverages[i] * (member - share)) * gains[i]
            fit[i] = value
            inside += member * value
            outside += (1 - member) * value
            squares += (1 - member) * value * value
        cut = np.inf
        if 0 < size < n:
            usual = outside / (n - size)
            spread = np.sqrt(max(squares / (n - size) - usual * usual, 1e-14))
            gap = (inside / size - usual) / spread
            separations[g] = gap
            if gap > 0:
                cut = usual + spread * (gap / 2 + np.log(n / size - 1) / gap)
        for i in range(n):
            own[i] = fit[i] > cut
    return separations
