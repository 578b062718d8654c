"""Lower the Gaussian cuts for rows with gaps.

The cuts were placed among rows with noise in their gaps, but rows are judged without it. Then honest ones
and bad ones both lie nearer. Simulated rows with the same gaps tell how far the honest ones reach.
"""

from dataclasses import replace

import numpy as np

from streamrobust._stats.cell_cuts import ODDS
from streamrobust._stats.judge import Judge
from streamrobust._stats.ties import HANDFUL

LEVELS = np.linspace(1, 0.25, 61)  # of a cut, that are tried


def recut(judge: Judge, rows: np.ndarray) -> Judge:
    """`rows` are a fair sample."""
    rule, whitener, real = judge.rule, judge.rule.whitener, judge(rows)
    if judge.cells is None or real.rows.n_gaps is None or not rule.discriminants:
        return judge
    drawn = (
        np.random.default_rng(0).standard_normal((len(rows), whitener.rank)) @ whitener.root[: whitener.rank]
    )
    drawn = np.where(np.isnan(real.rows.trusted), np.nan, whitener.centre + drawn)
    honest = rule.judge(*judge.cells.law.filled(drawn[real.kept]))
    lowered = []
    for one, *both in zip(rule.discriminants, real.scores[:, real.kept], honest.scores, strict=False):
        found, expected = ((scores[:, None] > LEVELS).sum(0) for scores in both)
        gains = found - ODDS * (expected - expected[0])
        lowered.append(one.rescaled(0, LEVELS[gains.argmax()]) if gains.max() >= HANDFUL else one)
    return replace(judge, rule=replace(rule, discriminants=tuple(lowered)))
