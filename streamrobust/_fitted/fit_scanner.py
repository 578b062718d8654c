"""Learn how a new batch differs from trusted rows."""

import warnings

import numpy as np

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._fit.sizes import check_size
from streamrobust._io.opening import check_columns
from streamrobust._io.sources import Source
from streamrobust._model.scanner import Scanner, scanned
from streamrobust._options import draw_seed


def fit_scanner(source: Source, trusted: Source, options: Options, report: Reporter) -> Scanner:
    check_columns(source, trusted.n_columns, trusted.names or (), "the reference")
    data, reference = (
        Passes(one, parse_memory(options.memory_limit), report=report) for one in (source, trusted)
    )
    check_size(reference.source.n_rows, source.n_columns, options, data.memory_limit, wide=True)
    if not data.source.n_rows:
        raise BadValueError("X has no rows to scan. Pass the new batch.")
    with single_threaded_blas():
        scanner = scanned(data, reference, np.random.default_rng(draw_seed(options.random_state)))
    for name, count in zip(("X", "the reference"), scanner.n_missing, strict=True):
        if count:
            warnings.warn(f"{count:,} rows of {name} hold NaN or infinity and were left out.", stacklevel=3)
    return scanner
