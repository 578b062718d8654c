"""Data with planted corruption, made without the product, and stores that count their reads."""

from dataclasses import dataclass

import numpy as np
import zarr
from scipy.linalg import eigvalsh
from zarr.storage import MemoryStore, WrapperStore


def portable(X):
    """Without the last bits, which differ by processor and would reshuffle a fit's sample."""
    return X.round(7)


@dataclass
class Planted:
    X: np.ndarray
    bad: np.ndarray
    root: np.ndarray
    mean: np.ndarray

    def error(self, covariance):
        inverse = np.linalg.inv(self.root)
        return np.linalg.norm(inverse.T @ covariance @ inverse - np.eye(len(inverse)))

    def excess(self, covariance):
        """The error over that of the honest rows' own covariance."""
        return self.error(covariance) / self.error(np.cov(self.X[~self.bad].T))


def spoil(rows, kind, rng):
    n, d = rows.shape
    signs = rng.choice([-1.0, 1.0], n)
    match kind.split():
        case ["scatter", size]:
            rows *= float(size)
        case ["shift", size]:
            rows[:, 0] += float(size)
        case ["cluster", size]:
            rows *= 0.1
            rows[:, 0] += float(size)
        case ["spike", size]:
            rows[:, 0] = signs * float(size) + 0.1 * rows[:, 0]
        case ["shell"]:
            rows *= np.sqrt(0.5)
            rows[:, 0] = signs * np.sqrt(d / 2)
        case ["ladder"]:
            steps = rng.integers(8, size=n)
            rows[np.arange(n), steps] += signs * 10.0 ** (1 + steps)
        case ["mean"]:
            rows[:] = 0
        case ["mixed"]:
            for part, inner in zip(
                np.array_split(rows, 3), ["scatter 6", "cluster 4", "spike 5"], strict=True
            ):
                spoil(part, inner, rng)
                part[:] = np.roll(part, len(inner), axis=1)
        case _:
            raise ValueError(kind)


def planted(kind, fraction=0.1, n=10_000, d=20, seed=0, law=None):
    """Correlated, off-centre rows of which the last are bad."""
    rng = np.random.default_rng(seed)
    white = rng.standard_normal((n, d)) if law is None else law(rng, (n, d))
    n_honest = n - int(fraction * n)
    white[n_honest:] = rng.standard_normal((n - n_honest, d))
    spoil(white[n_honest:], kind, rng)
    left, right = np.linalg.qr(rng.standard_normal((2, d, d)))[0]
    root, mean = left * np.logspace(0, 2, d) @ right, 10 * rng.standard_normal(d)
    X = white @ root
    X += mean
    return Planted(portable(X), np.arange(n) >= n_honest, root, mean)


def counted(X, chunks):
    """A Zarr array, and a function that tells how many times over its chunks have been read."""
    array, reads = logged(X, chunks)
    return array, lambda: len(reads) / array.nchunks


def logged(X, chunks):
    """A Zarr array, and the growing list of the keys of the chunks that are read."""
    reads = []

    class Counting(WrapperStore):
        async def get(self, key, prototype, byte_range=None):
            if key.startswith("c/"):
                reads.append(key)
            return await super().get(key, prototype, byte_range)

    array = zarr.create_array(Counting(MemoryStore()), data=X, chunks=chunks)
    reads.clear()
    return array, reads


def holed(X, share, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def chained(n, d, seed=0, law=None):
    """Honest rows in which neighbouring columns are correlated, so that each tells much of the next."""
    rng, scales = np.random.default_rng(seed), np.logspace(0, 1, d)
    root = np.linalg.cholesky((-0.9) ** abs(np.subtract.outer(range(d), range(d)))).T * scales
    white, mean = (
        rng.standard_normal((n, d)) if law is None else law(rng, (n, d)),
        10 * rng.standard_normal(d),
    )
    return Planted(portable(white @ root + mean), np.zeros(n, bool), root, mean)


def with_bad_cells(case, share, deviations, seed=2):
    """The rows with some cells set to so many of their columns' deviations, and those cells' mask."""
    wrong = np.random.default_rng(seed).random(case.X.shape) < share
    return np.where(wrong, case.mean + deviations * np.linalg.norm(case.root, axis=0), case.X), wrong


def low_rank(n, d, kind=None, fraction=0.1, seed=0):
    """Rows with five strong axes, of which the last are bad; their mask; and those axes."""
    rng = np.random.default_rng(seed)
    white, bad = rng.standard_normal((n, d)), (np.arange(n) >= n - int(fraction * n)) & (kind is not None)
    if kind == "cluster":  # at the usual distance
        white[bad] = np.sqrt(0.7) * white[bad] + np.sqrt(0.3 * d) * np.eye(d)[5]
    elif kind == "off the subspace":
        white[bad, 5:8] *= 25
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    return white * np.r_[np.linspace(8, 4, 5), np.ones(d - 5)] @ rotation + 3, bad, rotation[:5]


def topics(n, d, n_topics=30, seed=0):
    """Unit vectors about as many centres, as embeddings of texts are; and each one's centre."""
    rng = np.random.default_rng(seed)
    topic = rng.integers(n_topics, size=n)
    X = rng.standard_normal((n_topics, d))[topic] + rng.standard_normal((n, d))
    return X / np.linalg.norm(X, axis=1, keepdims=True), topic


def sites(n=6000, names=("north", "south", "west"), seed=0):
    """A frame in which each site has its own centre, and the mask of the rows that are at another's."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    site, bad = rng.integers(len(names), size=n), rng.random(n) < 0.03
    X = rng.standard_normal((n, 4)) + 20 * rng.standard_normal((len(names), 4))[(site + bad) % len(names)]
    return pd.DataFrame(X, columns=list("abcd")).assign(site=np.array(names)[site]), bad


def far_and_grouped(n=6000, d=6, seed=0):
    """Rows with a planted group, and each row's cause.

    Four far rows of varied size lie on the group's other side. They are too few to be a group themselves.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    cause = np.repeat(["far", "group", "none"], [4, n // 20, n - 4 - n // 20])
    X[:4, 0] = -3 - abs(X[:4, 0])
    X[:4] *= np.logspace(1.5, 4, 4)[:, None]
    X[cause == "group", 0] += 14
    X[cause == "none"] = X[cause == "none"].clip(-3, 3)  # so that no honest row is dropped by chance
    order = rng.permutation(n)
    return portable(X[order]), cause[order]


def of_all_sizes(n, d, share=0.1, seed=0):
    """White rows, of which some are multiplied by 1 to 10,000 and so leave no valley; and their mask."""
    rng = np.random.default_rng(seed)
    X, bad = rng.standard_normal((n, d)), rng.random(n) < share
    X[bad] *= 10 ** rng.uniform(0, 4, (bad.sum(), 1))
    return X, bad


def factor(covariance, honest):
    """How many times too large or too small the worst variance is, beside that of the honest rows."""
    ratios = eigvalsh(covariance, np.atleast_2d(np.cov(honest.T)))
    return max(ratios[-1], 1 / ratios[0])
