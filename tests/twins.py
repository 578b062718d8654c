"""Slow, obvious versions of the fast code. They import nothing from the product."""

import numpy as np
from scipy.linalg import expm
from scipy.special import xlogy


def lift(y):
    """The N×D lifted rows (y, (yyᵀ − I)/√2), with each pair of columns stored once."""
    d = y.shape[1]
    pairs = [y[:, i] * y[:, j] for i in range(d) for j in range(i + 1, d)]
    return np.column_stack([y, (y**2 - 1) / np.sqrt(2), *pairs])


def shortened(y, longest2):
    return y * np.sqrt(np.minimum(1, longest2 / (y**2).sum(1)))[:, None]


def whitened(y):
    lower = np.linalg.cholesky(np.atleast_2d(np.cov(y.T, bias=True)))
    return np.linalg.solve(lower, (y - y.mean(0)).T).T


def operator(z, weights=None):
    """The D×D matrix M(w)."""
    return np.cov(z.T, aweights=weights, bias=True)


def entropy_scores(z, history, weights, alpha):
    """Equation 6: τ for the current `weights`, from the earlier weights in `history`."""
    u = expm(alpha * sum(operator(z, w) for w in history))
    centred = z - np.average(z, axis=0, weights=weights)
    return np.einsum("ij,jk,ik->i", centred, u / np.trace(u), centred)


def extended(y):
    return np.column_stack([y, np.ones(len(y))])


def forms(y, matrices):
    return np.einsum("ni,kij,nj->nk", extended(y), matrices, extended(y))


def product(y, matrices):
    """Contract each matrix with the full fourth-moment tensor."""
    tensor = np.einsum("ni,nj,nk,nl->ijkl", *[extended(y)] * 4)
    return np.einsum("ijkl,mkl->mij", tensor, matrices)


def minimum_error_cut(scores):
    """The mask of the upper part, of at most half, for which two Gaussians have the highest likelihood."""

    def misfit(upper):
        return sum(part.mean() * np.log(scores[part].var() / part.mean() ** 2) for part in (upper, ~upper))

    return min((scores > cut for cut in np.sort(scores)[len(scores) // 2 : -10]), key=misfit)


def window_evidence(counts, null, sparse, dense):
    """The log-likelihood ratio that two windows of a histogram have rates of their own."""
    found, expected = (np.array([x[sparse].sum(), x[dense].sum()]) for x in (counts, null))
    return xlogy(found, found / expected * expected.sum() / found.sum()).sum()


def tail_rows(squares, log_envelope, nearest, slack):
    """The fewest top rows whose loss passes the envelope about as far as any does, tried one at a time."""
    squares = np.sort(squares)
    median, quartile = np.sqrt(squares[[len(squares) // 2, 3 * len(squares) // 4]])
    n_far = np.count_nonzero(np.sqrt(squares) > median + nearest * (quartile - median) / 0.67449)
    excess = {
        k: np.log(squares.mean() / squares[:-k].mean()) - log_envelope(k / len(squares))
        for k in range(1, n_far + 1)
    }
    return min(k for k in excess if excess[k] >= max(excess.values()) - np.log(slack))


def conditional(x, out, mean, covariance):
    """The mean and covariance of a row's cells `out`, given its others."""
    slopes = covariance[np.ix_(out, ~out)] @ np.linalg.pinv(covariance[np.ix_(~out, ~out)], 1e-12, True)
    spread = covariance[np.ix_(out, out)] - slopes @ covariance[np.ix_(~out, out)]
    return mean[out] + slopes @ (x - mean)[~out], spread


def distance2(x, out, mean, covariance):
    return (x - mean)[~out] @ np.linalg.solve(covariance[np.ix_(~out, ~out)], (x - mean)[~out])


def flagged_cells(x, mean, covariance, cuts):
    """From the cells beyond their cuts, flag or release one at a time for as long as that lowers the cost."""
    gaps, flags = np.isnan(x), abs(x - mean) > cuts * np.sqrt(np.diag(covariance))
    while True:
        merits = {}
        for j in np.flatnonzero(~gaps):
            others = (flags | gaps) & (np.arange(len(x)) != j)
            with_it, without = (
                distance2(x, others | (np.arange(len(x)) == k), mean, covariance) for k in (-1, j)
            )
            if (residual2 := with_it - without) > cuts[j] ** 2 and not flags[j]:
                merits[j] = residual2
            elif residual2 < cuts[j] ** 2 and flags[j]:
                merits[j] = cuts[j] ** 2 - residual2
        if not merits:
            return flags
        flags[max(merits, key=merits.get)] ^= True


def em(X, steps=300):
    """Plain EM, a pattern of gaps at a time. The covariance has the divisor n − 1."""
    mean, covariance = np.nanmean(X, 0), np.diag(np.nanvar(X, 0))
    patterns, which = np.unique(np.isnan(X), axis=0, return_inverse=True)
    for _ in range(steps):
        filled, spread = X.copy(), np.zeros_like(covariance)
        for number, out in enumerate(patterns):
            rows = np.flatnonzero(which == number)
            slopes = np.linalg.solve(covariance[np.ix_(~out, ~out)], covariance[np.ix_(~out, out)])
            filled[np.ix_(rows, out)] = mean[out] + (X[rows] - mean)[:, ~out] @ slopes
            spread[np.ix_(out, out)] += len(rows) * (covariance[out] - slopes.T @ covariance[~out])[:, out]
        mean, covariance = filled.mean(0), np.cov(filled.T, bias=True) + spread / len(X)
    return mean, covariance * len(X) / (len(X) - 1)


def sensor_states(rows, breaks, limits):
    states = np.zeros(rows.shape, int)
    for (i, j), cell in np.ndenumerate(rows):
        for kind in 1, 2:
            start = i + 1 - limits[kind - 1, j]
            if start < 0 or breaks[int(start) + 1 : i + 1].any():
                continue
            run = rows[int(start) : i + 1, j]
            is_stuck = np.isfinite(cell) and (run == cell).all()
            if is_stuck if kind == 1 else not np.isfinite(run).any():
                states[i, j] = kind
    return states


def trailing_means(values, breaks, count, usual):
    means = []
    for i in range(len(values)):
        start = max(i - count + 1, 0, *np.flatnonzero(breaks[: i + 1]))
        last = values[start : i + 1]
        last = last[~np.isnan(last)]
        means.append(usual + (last - usual).sum() / np.sqrt(count * max(len(last), 1)))
    return means
