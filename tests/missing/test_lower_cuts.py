"""Cuts among rows with gaps."""

import numpy as np
import pytest

from streamrobust._core.conditional import Conditional
from streamrobust._core.imputer import GaussianImputer
from streamrobust._core.rule import QuadraticDiscriminant, Rule
from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._missing.lower_cuts import lower_cuts


def test_a_cut_is_lowered_to_where_bad_rows_become_commoner_than_honest_ones():
    rng = np.random.default_rng(1)  # `lower_cuts` simulates with the seed 0
    X = rng.standard_normal((40_000, 4))
    X[:4000, 0] += 4
    X[:, 1:][rng.random((40_000, 3)) < 0.3] = np.nan
    white = Whitener.of(np.zeros(4), np.eye(4))
    line = QuadraticDiscriminant(white.root.T[:1], np.zeros(1), np.array([1 / 4.5]))
    scorer = Scorer(Rule(white, 100.0, (line,)), imputer=GaussianImputer(Conditional.of(white), None, True))
    (moved,) = lower_cuts(scorer, scorer.imputer.law, X).rule.discriminants
    assert 1 / moved.slope[0] == pytest.approx(2 + np.log(9) / 4, abs=0.2)
