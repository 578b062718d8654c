"""Lower the Gaussian cuts for rows with gaps.

The cuts were placed among rows with noise in their gaps, but rows are judged without it. Then honest ones
and bad ones both lie nearer. Simulated rows with the same gaps tell how far the honest ones reach.
"""

from dataclasses import replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.scorer import Scorer
from streamrobust._core.ties import HANDFUL
from streamrobust._missing.cell_cuts import ODDS

LEVELS = np.linspace(1, 0.25, 61)  # of a cut, that are tried


def lower_cuts(scorer: Scorer, law: Conditional, rows: np.ndarray) -> Scorer:
    """`rows` are a fair sample, and `law` is the imputer's."""
    rule, whitener, real = scorer.rule, scorer.rule.whitener, scorer(rows)
    if real.rows.n_gaps is None or not rule.discriminants:
        return scorer
    drawn = (
        np.random.default_rng(0).standard_normal((len(rows), whitener.rank)) @ whitener.root[: whitener.rank]
    )
    drawn = np.where(np.isnan(real.rows.trusted), np.nan, whitener.centre + drawn)
    honest = rule.place(*law.filled(drawn[real.kept]))
    lowered = []
    for one, *both in zip(rule.discriminants, real.scores[:, real.kept], honest.scores, strict=False):
        found, expected = ((scores[:, None] > LEVELS).sum(0) for scores in both)
        gains = found - ODDS * (expected - expected[0])
        lowered.append(one.rescaled(0, LEVELS[gains.argmax()]) if gains.max() >= HANDFUL else one)
    return replace(scorer, rule=replace(rule, discriminants=tuple(lowered)))
