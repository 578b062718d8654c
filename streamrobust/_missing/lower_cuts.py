"""Lower the Gaussian cuts for rows with gaps.

The cuts were placed among rows with noise in their gaps, but rows are scored with conditional means there.
Then honest rows and bad rows both lie nearer to the centre. Simulated rows with the same gaps tell how far
the honest rows reach.
"""

from dataclasses import replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.scorer import Scorer
from streamrobust._core.ties import HANDFUL
from streamrobust._missing.cell_cuts import ODDS

LEVELS = np.linspace(1, 0.25, 61)  # the shares of a cut that are tried


def lower_cuts(scorer: Scorer, law: Conditional, rows: np.ndarray) -> Scorer:
    """The scorer with lower cuts. `rows` are a fair sample, and `law` is the imputer's."""
    rule = scorer.rule
    real = scorer(rows)
    if real.rows.n_gaps is None or not rule.discriminants:
        return scorer
    whitener = rule.whitener
    noise = np.random.default_rng(0).standard_normal((len(rows), whitener.rank))
    simulated = whitener.centre + noise @ whitener.root[: whitener.rank]
    simulated[np.isnan(real.rows.trusted)] = np.nan
    filled, n_gaps = law.filled(simulated[real.kept])
    honest = rule.place(filled, n_gaps)

    lowered = []
    for i, cut in enumerate(rule.discriminants):
        found = _counts_beyond_levels(real.scores[i, real.kept])
        expected = _counts_beyond_levels(honest.scores[i])
        gains = found - ODDS * (expected - expected[0])
        lowered.append(cut.rescaled(0, LEVELS[gains.argmax()]) if gains.max() >= HANDFUL else cut)
    return replace(scorer, rule=replace(rule, discriminants=tuple(lowered)))


def _counts_beyond_levels(scores: np.ndarray) -> np.ndarray:
    return (scores[:, None] > LEVELS).sum(0)
