import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamrobust import open_data
from streamrobust._core.sample import WeightedSample
from streamrobust._engine.passes import Passes
from streamrobust._fit.sample import draw_suspects
from streamrobust._search.lift import as_forms
from streamrobust._search.partition import NEAR, Limits, Partition, Sketch
from streamrobust._search.tall import pruned


def test_gathered_rows_favour_the_tails_yet_stand_for_all_rows():
    X = np.random.default_rng(0).standard_normal((200_000, 6))
    found, along_first = (
        Partition(pruned(WeightedSample.of(X[:8000]), Limits(len(X), 0.25, None), NEAR)),
        as_forms(np.eye(27)[[6]], 6),
    )
    sketch = Sketch(np.ones(1), 1.0, along_first, along_first)
    sample = draw_suspects(Passes(open_data(X), 10**8), found, sketch, len(X), 20_000)
    far = abs(sample.rows[:, 0]) > 3
    assert 10_000 < len(sample.rows) < 20_000
    assert far.sum() > 0.9 * (abs(X[:, 0]) > 3).sum()
    assert sample.weights[far].sum() == pytest.approx(0.0027, rel=0.15)
    assert_allclose(sample.weights @ sample.rows**2, 1, atol=0.06)
