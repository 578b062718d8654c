"""What `apply` writes about each row under a `Monitor`."""

import numpy as np

from streamrobust._engine.history import Window
from streamrobust._io.writers import as_records
from streamrobust._monitor.watch import Watch


def alarm_records(watch: Watch, offset: float, window: Window) -> np.ndarray:
    """A record for each of the window's own rows. A row without any value still has a score."""
    scores = watch.scores(window)
    cells = window.x[window.n_earlier :, : watch.n_columns]
    return as_records({"score": scores, "outlier": scores < offset, "missing": ~np.isfinite(cells).any(1)})
