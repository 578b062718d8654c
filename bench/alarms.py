"""The false alarm rate on new rows."""

import numpy as np
from measure import Table, fit

RATES = 0.01, 0.05
N_NEW = 4000


def _rows(law: str, n_rows: int, d: int, rng: np.random.Generator) -> np.ndarray:
    X = rng.standard_normal((n_rows, d))
    if law == "t₅":
        X /= np.sqrt(rng.chisquare(5, (n_rows, 1)))
    if law == "log-normal":
        X = np.exp(X / 2)
    return X @ (rng.standard_normal((d, d)) / np.arange(1, d + 1)[:, None] ** 0.8)


def false_alarms(scale: float) -> Table:
    """The share of new clean rows that is flagged, as a mean of ten fits. The columns are correlated."""
    yield "law", "first fit", "gaps", "updates", *(f"at {rate:.0%}" for rate in RATES), "complete rows, at 1%"
    for law, n_rows, d, gaps, n_updates in (
        ("Gaussian", 150, 10, 0, 0),
        ("t₅", 400, 20, 0, 0),
        ("log-normal", 600, 30, 0, 0),
        ("Gaussian", 200, 120, 0, 0),
        ("Gaussian", 400, 30, 0.2, 0),
        ("Gaussian", 1000, 50, 0.3, 0),
        ("Gaussian", 200, 100, 0.2, 0),
        ("Gaussian", 150, 30, 0, 20),
    ):
        shares = []
        for seed in range(max(round(10 * scale), 1)):
            rng = np.random.default_rng(seed)
            X = _rows(law, n_rows + 50 * n_updates + N_NEW, d, rng)
            complete = X[-N_NEW:].copy()
            X[rng.random(X.shape) < gaps] = np.nan
            model = fit(X[:n_rows], nan_policy="use")
            for start in range(n_rows, len(X) - N_NEW, 50):
                model.partial_fit(X[start : start + 50])
            p_values = model.p_values(X[-N_NEW:])
            of_complete = np.mean(model.p_values(complete) <= RATES[0])
            shares.append([*(np.mean(p_values <= rate) for rate in RATES), of_complete])
        figures = (f"{share:.1%}" for share in np.mean(shares, 0))
        yield (
            law,
            f"{n_rows} × {d}",
            f"{gaps:.0%}",
            f"{n_updates} of 50 rows" if n_updates else "none",
            *figures,
        )


TABLES = (false_alarms,)
