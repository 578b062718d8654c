"""Fit a linear regression."""

from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._errors import BadValueError
from streamrobust._fitted.base import Header, working
from streamrobust._fitted.regression import FittedRegression
from streamrobust._fitted.regression_columns import open_for_fit
from streamrobust._options import draw_seed
from streamrobust._regression.fit import fit_line, sized_for
from streamrobust._regression.options import Options


def fit_regression(X: Any, y: Any, options: Options, sample_weight: Any = None) -> FittedRegression:
    """`y` and `sample_weight` may name columns of `X`."""
    limit = parse_memory(options.memory_limit)
    with working(options.progress) as report:
        opened = open_for_fit(X, y, sample_weight, options.categories, limit, report)
        table = opened.table
        if not table.n_rows:
            raise BadValueError("The data has 0 sample(s), and a regression needs more. Add rows.")
        slots = opened.terms.slots(opened.is_weighted)
        data = Passes(sized_for(table, slots, limit), limit, report=report)
        data.n_passes += opened.n_passes
        rng = np.random.default_rng(draw_seed(options.random_state))
        fit = fit_line(data, opened.terms, slots, options, rng)
    names = (*table.names, *fit.terms.levels) if table.names else ()
    return FittedRegression(Header(options.plain(), fit.status, names, table.reading), fit.line, fit.terms)
