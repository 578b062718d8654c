"""A table with three bad batches, whose order of influence is neither that of size nor that of distance."""

import numpy as np
import pandas as pd

NAMES = list("abcdef")
SIZES, COLUMNS, SHIFTS = [500, 1000, 50], [3, 5, 0], [30, -12, 45]
BETWEEN = 20  # a min_separation that only the second batch falls short of


def batches(law="gaussian", n=10_000, seed=0, names=NAMES):
    """A frame whose columns have units of their own, and each row's batch, or −1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 6)) if law == "gaussian" else rng.standard_t(8, (n, 6))
    numbers = rng.permutation(np.repeat([0, 1, 2, -1], [*SIZES, n - sum(SIZES)]))
    for number, (column, shift) in enumerate(zip(COLUMNS, SHIFTS, strict=True)):
        X[numbers == number, column] += shift
    return pd.DataFrame(X * np.logspace(-2, 3, 6) + 7, columns=names), numbers
