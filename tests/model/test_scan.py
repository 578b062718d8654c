import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import counted, topics
from scipy.linalg import expm
from sklearn.metrics import roc_auc_score

from streamrobust import scan
from streamrobust._monitor.permutation import entropy_root


def test_the_scores_are_those_of_the_matrix_exponential():
    rows = np.random.default_rng(0).standard_normal((50, 6)) * np.arange(1, 7)
    second = rows.T @ rows / 50
    values = np.linalg.eigvalsh(second)
    density = expm(4 * second / (values[-1] - values.mean()))
    root = entropy_root(second.copy())
    assert_allclose(root @ root.T, density / density.trace())


def test_a_planted_group_among_topics_is_found_beside_a_huge_row():
    X = topics(3000, 100)[0]
    X[:40] += 0.5 * np.random.default_rng(1).standard_normal(100) / 10
    X[40] *= 1e200
    result = scan(X[:800], reference=X[800:])
    assert roc_auc_score(np.arange(800) <= 40, np.minimum(result.scores, 1e300)) > 0.98
    assert result.p_value < 0.01


def test_the_p_value_of_clean_batches_is_uniform():
    rng = np.random.default_rng(0)
    tables = (rng.lognormal(size=(200, 8)).round(1) for _ in range(60))
    p = np.array([scan(X[:40], reference=X[40:]).p_value for X in tables])
    assert (p <= 0.05).sum() <= 7
    assert 0.35 < np.median(p) < 0.65


@pytest.mark.parametrize("change", [lambda X: X + 0.15, lambda X: X * 0.85])
def test_a_shift_and_a_loss_of_spread_show_too(change):
    X = np.random.default_rng(0).standard_normal((2300, 20))
    assert scan(change(X[:300]), reference=X[300:]).p_value < 0.01


def test_stores_give_lazy_scores_from_one_read_of_each():
    X = topics(3000, 30)[0]
    X[5, 0] = np.nan
    new, new_reads = counted(X[:1000], (300, 30))
    old, old_reads = counted(X[1000:], (700, 10))
    with pytest.warns(UserWarning, match="1 rows of X hold NaN"):
        stored = scan(new, reference=old)
        held = scan(X[:1000], reference=X[1000:])
    assert new_reads() == 1
    assert old_reads() == 1
    assert stored.p_value == held.p_value
    assert_allclose(stored.scores.compute(), held.scores)
    assert np.flatnonzero(np.isnan(held.scores)).tolist() == [5]


def test_what_cannot_be_scanned_is_refused():
    frame = pd.DataFrame(topics(200, 3)[0], columns=list("abc"))
    for X, reference, words in [
        (frame[["b", "a", "c"]], frame, "same order"),
        (frame[["a"]], frame, "the reference is expecting 3"),
        (frame, frame[:20], "only 20 rows"),
        (frame[:0], frame, "no rows"),
        (frame * np.nan, frame, "Too few rows of X"),
    ]:
        with pytest.raises(ValueError, match=words):
            scan(X, reference=reference)
