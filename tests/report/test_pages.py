"""The reports, opened in a real browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from batches import BETWEEN, batches
from numpy.testing import assert_allclose
from planted import counted, planted
from playwright.sync_api import sync_playwright
from teachers import teacher

from streamrobust import RobustCovariance, ShallowNetRegressor, load

HOSTILE = "<script>document.title='x'</script> & $\\frac$"
CELLS = """[...document.querySelectorAll("table")].map(
    table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText)))"""
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def opened():
    """Gives a page's text, its number of images that were drawn, and its tables as dicts of columns."""
    if BROWSER is None:
        pytest.skip("needs Chromium on the PATH")

    def opened(path):
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script").count() == 0
        drawn = page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length")
        tables = [{name: cells for name, *cells in zip(*rows, strict=True)} for rows in page.evaluate(CELLS)]
        return page.inner_text("body"), drawn, tables

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        yield opened


def numbers(cells):
    return [float(cell.split()[0].replace(",", "")) for cell in cells]


def test_a_saved_covariance_models_report(opened, tmp_path):
    X = np.random.default_rng(0).standard_normal((20_000, 12))
    X[-2000:, 3] = 4 * np.sign(X[-2000:, 3])
    X[17, 0], X[18, 5] = np.nan, 1e200
    frame = pd.DataFrame(X, columns=[HOSTILE if j == 3 else f"c{j}" for j in range(12)])
    with pytest.warns(UserWarning, match="hold NaN"):
        model = RobustCovariance(random_state=0).fit(frame)
    model.save(tmp_path / "model")
    array, passes = counted(X, (5000, 12))
    load(tmp_path / "model").report(array, tmp_path / "report.html")
    with pytest.raises(FileExistsError):
        model.report(array, tmp_path / "report.html")
    assert passes() == 1
    text, n_images, (clusters, worst) = opened(tmp_path / "report.html")
    assert n_images == 5
    assert f"dropped\n{model.n_outliers_:,} (" in text
    assert "model\ngaussian" in text
    assert "1 of 20,000 rows hold" in text
    assert "flagged" not in text
    assert set(clusters["columns that set it apart"]) == {HOSTILE}
    assert worst["row"][0] == "18"
    assert worst["most unusual values"][0].startswith("c5 = 1e+200")


def test_clusters_and_alarms_are_shown_for_the_fitted_rows_and_for_others(opened, tmp_path):
    frame, batch = batches("t")
    model = RobustCovariance(min_separation=BETWEEN, false_alarm_rate=0.01).fit(frame)
    model.report(frame, tmp_path / "fitted.html")
    text, _, (clusters, worst) = opened(tmp_path / "fitted.html")
    assert f"flagged\n{(model.predict(frame) == -1).sum():,} (" in text
    assert clusters["cluster"] == ["0", "1", "2"]
    assert clusters["outcome"] == ["dropped", "kept", "dropped"]
    assert clusters["columns that set it apart"] == ["d", "f", "a"]
    assert numbers(clusters["rows"]) == [cluster.n_rows for cluster in model.clusters_]
    assert_allclose(numbers(clusters["separation"]), [c.separation for c in model.clusters_], rtol=1e-3)
    assert "in this data" not in clusters
    assert not re.search(r"one by one: \d\d", text)
    assert numbers(worst["cluster"]) == [batch[int(row)] for row in numbers(worst["row"])]

    others = frame[batch == 1]
    model.report(others, tmp_path / "others.html")
    text, _, (clusters, _) = opened(tmp_path / "others.html")
    assert "fitted to other data, of 10,000 rows" in text
    assert numbers(clusters["in this data"]) == [0, model.clusters_[1].contains(others).sum(), 0]


def test_kept_rows_are_ranked_as_score_samples_ranks_them(opened, tmp_path):
    X = np.random.default_rng(0).standard_t(5, (3000, 4))
    X[5, 1], X[2900, 2] = 1e4, -1e5
    model = RobustCovariance().fit(X)
    model.report(counted(X, (700, 4))[0], tmp_path / "r.html")
    text, _, (worst,) = opened(tmp_path / "r.html")
    scores = model.score_samples(X)
    order = np.argsort(scores)[:15]
    assert model.support_[order[-1]]
    assert numbers(worst["row"]) == order.tolist()
    assert_allclose(numbers(worst["score"]), scores[order], rtol=1e-3)
    assert "no group of rows stands apart" in text
    assert f"dropped one by one: {model.n_outliers_}." in text


def test_a_format_1_model_gets_all_but_its_clusters(opened, tmp_path):
    model = load(Path(__file__).parent.parent / "fixtures" / "covariance-v1-ranked.zarr")
    model.report([[0, 0, 0], [30, 0, 0], [0, 4, 0]], tmp_path / "r.html")
    text, n_images, (worst,) = opened(tmp_path / "r.html")
    assert (n_images, "needs a refit" in text) == (5, True)
    assert (worst["row"][:2], worst["score"][:2]) == (["1", "2"], ["-4.737", "-0.2464"])


def test_a_networks_report(opened, tmp_path):
    case = teacher(nonzeros=3)
    frame = pd.DataFrame(case.X).add_prefix(HOSTILE)
    ShallowNetRegressor(prune="auto", random_state=0).fit(frame, case.y).report(
        frame, tmp_path / "r.html", case.y
    )
    text, n_images, (neurons,) = opened(tmp_path / "r.html")
    assert (n_images, "9 of 36" in text) == (5, True)
    assert [cell.count(HOSTILE) for cell in neurons["those that matter most"]] == [3, 3, 3]


@pytest.mark.filterwarnings("ignore:.*(has rank|duplicates)")
@pytest.mark.parametrize(
    "X", [np.ones((9, 2)), planted("mean", 0, 30, 1).X, np.eye(40)[:, :3].reshape(5, 8, 3)]
)
def test_odd_tables_get_a_report_too(X, tmp_path):
    RobustCovariance(false_alarm_rate=0.1).fit(X).report(X, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<img") == 5
