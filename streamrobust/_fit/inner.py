"""The robust fit as a step of another estimator."""

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import run
from streamrobust._fit.driver import update
from streamrobust._fit.first_part import NoPast
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.state import State
from streamrobust._fit.weights import Weighing


def fit_sample(sample: Passes, options: Options, rng: np.random.Generator) -> State:
    """Of rows that have no weights, and none before them."""
    plan = Plan.of(sample, options, rng, Weighing())
    return run(update(NoPast(), sample, plan)).state
