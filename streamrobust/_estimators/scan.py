"""Scan a new batch against trusted rows."""

from dataclasses import dataclass
from typing import Any

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.progress import progress_bar
from streamrobust._engine.rowwise import RowResult, map_rows
from streamrobust._fit.options import Options
from streamrobust._fitted.fit_scanner import fit_scanner
from streamrobust._io.opening import open_table


@dataclass(frozen=True)
class Scan:
    """What `scan` found.

    Attributes
    ----------
    scores : ndarray or Dask array of shape (n_samples,)
        Each row's quantum-entropy score. Higher is more suspect, and an incomplete row has NaN.
    p_value : float
        The chance that a batch which is drawn like the reference differs from it so much. It is never below
        0.001.
    """

    scores: RowResult
    p_value: float


def scan(
    X: Any,
    *,
    reference: Any,
    random_state: Any = None,
    memory_limit: int | str = "512MB",
    progress: bool | str = "auto",
) -> Scan:
    """Score a new batch's rows against trusted rows, and test the batch as a whole.

    A row scores high if it lies along a direction in which the batch varies more than the trusted rows do.
    So a small group of similar rows stands out, even if each lies at an ordinary distance.

    Parameters
    ----------
    X : table
        The new batch, in any form that `open_data` accepts.
    reference : table
        The trusted rows, with the same columns. At least 40 must be complete.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.

    Returns
    -------
    Scan
        Each row's score, and the batch's p-value.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrobust import scan
    >>> trusted, new = np.random.default_rng(0).normal(size=(2, 2000, 100))
    >>> new[:100, 0] += 6
    >>> result = scan(new, reference=trusted)
    >>> result.p_value < 0.01, int(np.argmax(result.scores)) < 100
    (True, True)
    """
    options = Options(memory_limit=memory_limit, progress=progress, random_state=random_state)
    trusted = open_table(reference)
    source = open_table(X, trusted.names or (), trusted.reading)
    with progress_bar(progress) as report:
        scanner = fit_scanner(source, trusted, options, report)
    return Scan(map_rows(source, scanner.scores, parse_memory(memory_limit)), scanner.p_value)
