"""The reports, opened in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from planted import counted, planted
from playwright.sync_api import sync_playwright
from teachers import teacher

from streamrobust import RobustCovariance, ShallowNetRegressor, load

HOSTILE = "<script>document.title='x'</script> & $\\frac$"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def opened(path):
    """The page's text, its number of images that were drawn, and its tables' cells."""
    if BROWSER is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script").count() == 0
        drawn = page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length")
        return page.inner_text("body"), drawn, page.locator("td").all_inner_texts()


def test_a_saved_covariance_models_report(tmp_path):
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
    text, n_images, cells = opened(tmp_path / "report.html")
    assert n_images == 5
    assert all(
        words in text
        for words in ("those of a Gaussian", f"{model.n_outliers_:,} (", "1 of 20,000 rows hold")
    )
    assert cells[2].startswith(HOSTILE)
    assert cells[3] == "18"
    assert cells[6].startswith("c5 = 1e+200")


def test_a_networks_report(tmp_path):
    case = teacher(nonzeros=3)
    frame = pd.DataFrame(case.X).add_prefix(HOSTILE)
    ShallowNetRegressor(prune="auto", random_state=0).fit(frame, case.y).report(
        frame, tmp_path / "r.html", case.y
    )
    text, n_images, cells = opened(tmp_path / "r.html")
    assert (n_images, "9 of 36" in text) == (5, True)
    assert [cell.count(HOSTILE) for cell in cells[4::5]] == [3, 3, 3]


@pytest.mark.filterwarnings("ignore:.*(has rank|duplicates)")
@pytest.mark.parametrize(
    "X", [np.ones((9, 2)), planted("mean", 0, 30, 1).X, np.eye(40)[:, :3].reshape(5, 8, 3)]
)
def test_odd_tables_get_a_report_too(X, tmp_path):
    RobustCovariance().fit(X).report(X, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<img") == 5
