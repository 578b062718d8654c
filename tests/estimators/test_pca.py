import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, holed, low_rank
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamrobust import RobustPCA, load

ATTRIBUTES = (
    "mean_ components_ explained_variance_ explained_variance_ratio_ singular_values_ noise_variance_"
)


@pytest.mark.parametrize("options", [{"n_components": 3}, {"n_components": 0.8, "whiten": True}, {}])
def test_it_is_pca_of_the_honest_rows(options):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 6)) @ rng.standard_normal((6, 6))
    ours, theirs = RobustPCA(**options).fit(np.vstack([X, X[:100] + 50])), PCA(**options).fit(X)
    assert (ours.n_outliers_, ours.n_components_) == (100, theirs.n_components_)
    for name in ATTRIBUTES.split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(coordinates := ours.transform(X), theirs.transform(X), atol=1e-8)
    assert_allclose(ours.inverse_transform(coordinates), theirs.inverse_transform(coordinates), atol=1e-8)
    if not ours.whiten:  # under which scikit-learn's own density is not the data's
        assert_allclose(ours.score_samples(X), theirs.score_samples(X))
        assert ours.score(X) == pytest.approx(theirs.score(X))
        assert_allclose(ours.get_precision(), theirs.get_precision(), rtol=1e-6)


@pytest.mark.parametrize("kind", ["cluster", "off the subspace"])
def test_more_columns_than_rows(kind):
    X, bad, axes = low_rank(200, 300, kind)
    model = RobustPCA(5).fit(X)
    ours, oracle = (
        np.linalg.norm(axes - axes @ one.components_.T @ one.components_)
        for one in (model, PCA(5).fit(X[~bad]))
    )
    assert ours < 1.1 * oracle
    assert ((model.predict(X) == -1) != bad).mean() < 0.02
    coordinates = (X - model.mean_) @ model.components_.T
    assert_allclose(model.score_distances(X) ** 2, (coordinates**2 / model.explained_variance_).sum(1))
    assert_allclose(
        model.orthogonal_distances(X), np.linalg.norm(X - model.inverse_transform(coordinates), axis=1)
    )


def test_a_saved_model_answers_lazily_and_with_gaps(tmp_path):
    X = low_rank(3000, 12, "off the subspace")[0]
    array = counted(gappy := holed(X, 0.02), (700, 12))[0]
    (model := RobustPCA(5, nan_policy="use", false_alarm_rate=0.01).fit(array)).save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.get_params() == model.get_params()
    for method in "transform", "predict", "score_distances", "orthogonal_distances", "score_samples":
        assert_allclose(getattr(loaded, method)(array).compute(), getattr(model, method)(gappy))
    assert np.median(abs(model.transform(gappy) - model.transform(X))[np.isnan(gappy).any(1)]) < 0.3
    assert loaded.inverse_transform(loaded.transform(array)).compute().shape == X.shape
    assert (loaded.set_params(false_alarm_rate=None).predict(gappy) == -1).sum() == model.n_outliers_


def test_a_frame_keeps_its_index_and_an_incomplete_row_is_nan():
    frame = pd.DataFrame(low_rank(300, 6)[0], index=np.arange(300) + 7).add_prefix("c")
    model = RobustPCA(2).set_output(transform="pandas").fit(frame)
    frame.iloc[0, 0] = np.inf
    result = model.transform(frame)
    assert (result.columns.tolist(), result.index[0]) == (["robustpca0", "robustpca1"], 7)
    assert_array_equal(result.isna().all(axis=1), np.arange(300) == 0)


@pytest.mark.parametrize("count", [0, -1, 1.5, "mle", True, 7])
def test_a_wrong_number_of_components_is_refused_at_once(count):
    array, reads = counted(np.ones((50, 6)), (10, 6))
    with pytest.raises(ValueError, match="n_components"):
        RobustPCA(count).fit(array)
    assert reads() == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([RobustPCA()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
