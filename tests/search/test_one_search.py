"""On rows of any law, groups go, tails stay, and the answer is steady."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import planted
from realistic import classes, jittered, ledger, readings, scene, survey, with_batch
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import roc_auc_score

from streamrobust import RobustCovariance

HONEST = {
    "log-normal, 300 × 5": lambda rng: rng.lognormal(0, 0.5, (300, 5)),
    "log-normal, 1,000 × 3": lambda rng: rng.lognormal(0, 0.5, (1000, 3)),
    "one exponential column": lambda rng: np.c_[rng.standard_normal((5000, 12)), rng.exponential(size=5000)],
    "ledger": lambda rng: ledger(rng, 5000),
    "survey": lambda rng: survey(rng, 1000),
    "jittered": lambda rng: jittered(rng, 1200),
    "readings": lambda rng: readings(rng, 20_000),
}
BYSTANDERS = {
    "twenty ones": lambda rng, n: np.arange(n) < 20,
    "0/1": lambda rng, n: rng.random(n) < 0.3,
    "uniform": lambda rng, n: rng.random(n),
    "exponential": lambda rng, n: rng.exponential(size=n),
}


def fit(X, **options):
    return RobustCovariance(**options).fit(X)


@pytest.mark.parametrize("table", HONEST)
@pytest.mark.parametrize("seed", range(3))
def test_honest_tables_keep_their_rows_and_their_variances(table, seed):
    X = HONEST[table](np.random.default_rng(seed))
    model = fit(X)
    assert model.n_outliers_ <= 0.015 * len(X)
    assert (np.diag(model.covariance_) > 0.85 * X.var(0)).all()
    assert model.model_ == "heavy-tailed"


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_tail_is_not_listed_as_a_cluster(seed):
    assert not fit(np.random.default_rng(seed).lognormal(size=(5000, 3))).clusters_


def test_classes_are_listed_and_kept():
    model = fit(classes(np.random.default_rng(0), 8000))
    assert len(model.clusters_) >= 2
    assert model.n_outliers_ < 20


def test_classes_that_lie_twenty_deviations_apart_are_kept():
    rng = np.random.default_rng(0)
    centres = 14 * np.linalg.qr(rng.standard_normal((8, 8)))[0]
    X = rng.standard_normal((2000, 8)) + centres[rng.integers(8, size=2000)]
    assert fit(X).n_outliers_ < 20


@pytest.mark.parametrize("sample_size", ["auto", 0])
@pytest.mark.parametrize("table", [ledger, classes, readings, survey])
def test_a_batch_twelve_deviations_off_is_dropped_and_little_else(table, sample_size):
    rng = np.random.default_rng(1)
    X, bad = with_batch(table(rng, 10_000), rng)
    kept = fit(X, sample_size=sample_size).support_
    assert kept[bad].mean() < 0.01
    assert kept[~bad].mean() > 0.99


def test_a_batch_that_lies_between_the_levels_of_an_indicator_does_not_make_them_a_group():
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal((6000, 4)), rng.random(6000) < 0.04]
    X[:400] += [15, 0, 0, 0, 0.05]
    assert fit(X).support_[400:].all()


@pytest.mark.parametrize("column", BYSTANDERS)
@pytest.mark.parametrize("kind", ["spike 4", "shell", "cluster 4"])
def test_a_column_that_is_not_gaussian_hides_nothing_and_is_not_trimmed(kind, column):
    case = planted(kind, n=20_000, d=24)
    extra = BYSTANDERS[column](np.random.default_rng(0), 20_000)
    covariance = fit(np.c_[case.X, extra]).covariance_
    assert case.excess(covariance[:-1, :-1]) < 1.1
    assert covariance[-1, -1] > 0.9 * extra[~case.bad].var()


@pytest.mark.parametrize("table", [ledger, classes, readings])
def test_flags_hardly_change_with_the_seed_the_order_or_fewer_rows(table):
    rng = np.random.default_rng(2)
    X = with_batch(table(rng, 12_000), rng)[0]
    options = [{}, {"sample_size": 4000}] * 2
    models = (fit(rng.permutation(X)[:11_400], random_state=seed, **one) for seed, one in enumerate(options))
    flags = np.array([model.predict(X) for model in models])
    assert (flags != flags[:, None]).mean(2).max() < 0.02


def test_a_table_that_fits_in_the_sample_gives_the_same_bits_for_any_seed_and_order():
    rng = np.random.default_rng(3)
    X = with_batch(ledger(rng, 40_000), rng)[0]
    assert_array_equal(
        fit(X, random_state=1).covariance_, fit(rng.permutation(X), random_state=2).covariance_
    )


def test_two_runs_without_a_seed_give_the_same_bits():
    X = ledger(np.random.default_rng(4), 20_000)
    assert_array_equal(fit(X, sample_size=2000).score_samples(X), fit(X, sample_size=2000).score_samples(X))


@pytest.mark.filterwarnings("ignore:The fit reached")
@pytest.mark.parametrize("seed", range(3))
def test_a_scenes_classes_are_kept_and_do_not_outrank_its_targets(seed):
    X = scene(np.random.default_rng(seed), 10_000, 40)
    targets = np.arange(10_000) < 40
    model = fit(X)
    plain = roc_auc_score(targets, EmpiricalCovariance().fit(X).mahalanobis(X))
    assert model.support_[~targets].all()
    assert roc_auc_score(targets, -model.score_samples(X)) > plain - 0.02


def test_a_mostly_zero_column_does_not_rule_the_ranking():
    X = ledger(np.random.default_rng(0), 10_000)
    X[:20, 0] += 6 * X[:, 0].std()
    assert roc_auc_score(np.arange(len(X)) < 20, -fit(X).score_samples(X)) > 0.97


@pytest.mark.parametrize(("n", "d"), [(100, 5), (500, 1), (1000, 2)])
def test_a_fifth_of_a_small_table_at_five_deviations_is_dropped(n, d):
    for seed in range(10):
        rng = np.random.default_rng([seed, 1])
        X = rng.standard_normal((n, d))
        X[: n // 5] += rng.choice([-5, 5], (n // 5, d))
        assert np.trace(fit(X).covariance_) < 1.3 * X[n // 5 :].var(0).sum()


@pytest.mark.parametrize(
    ("kind", "fraction", "n", "d"),
    [
        ("scatter 5", 0.1, 2000, 3),
        ("cluster 3.5", 0.2, 2000, 3),
        ("shell", 0.2, 4000, 32),
        ("ladder", 0.1, 300, 10),
    ],
)
def test_groups_are_found_in_few_rows_or_columns(kind, fraction, n, d):
    case = planted(kind, fraction, n, d)
    assert case.excess(fit(case.X).covariance_) < 1.5


def test_many_small_groups_are_all_dropped():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 24))
    centres = rng.standard_normal((30, 24))
    X[:3000] += 10 * (centres / np.linalg.norm(centres, axis=1, keepdims=True))[rng.integers(30, size=3000)]
    assert_allclose(fit(X).covariance_, np.cov(X[3000:].T), atol=0.01)


def test_the_pilot_alone_shows_a_spike_among_heavy_tails():
    case = planted("spike 8", n=20_000, d=32, law=lambda rng, shape: rng.laplace(size=shape) / np.sqrt(2))
    model = fit(case.X)
    assert (model.history_[0]["phase"], model.history_[0]["dropped"]) == ("pilot", 2)
    assert case.excess(model.covariance_) < 1.1


@pytest.mark.filterwarnings("ignore:The kept rows are not Gaussian")
def test_a_smooth_excess_is_cut_only_by_licence_and_within_min_separation():
    X = np.random.default_rng(0).standard_normal((20_000, 16))
    X[:2000, :4] *= 3
    assert fit(X).n_outliers_ < 20
    assert fit(X, model="gaussian").support_[:2000].mean() < 0.4
    assert not fit(X, model="gaussian", min_separation=15).clusters_
