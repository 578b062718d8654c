"""The reports, opened in a real browser."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from batches import BETWEEN, batches
from numpy.testing import assert_allclose
from planted import chained, counted, far_and_grouped, holed, low_rank, planted, sites, topics, with_bad_cells
from playwright.sync_api import sync_playwright
from teachers import teacher

from streamrobust import Monitor, PerCategory, RobustCovariance, RobustPCA, ShallowNetRegressor, load
from streamrobust._core.conditional import Conditional
from streamrobust._core.extent import Extent
from streamrobust._core.imputer import GaussianImputer
from streamrobust._core.rule import Rule
from streamrobust._core.scorer import Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._model.model import Model

HOSTILE = "<script>document.title='x'</script> & $\\frac$"
CELLS = """[...document.querySelectorAll("table")].map(
    table => [...table.rows].map(row => [...row.cells].map(cell => cell.title || cell.textContent)))"""
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def opened():
    """Gives a page's text, its number of images that were drawn, and its tables as dicts of columns."""
    if BROWSER is None:
        pytest.skip("needs Chromium on the PATH")

    def opened(path, profiles=False):
        """The tables are either those of the clusters' typical values, or all others."""
        requests.clear()
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script").count() == 0
        drawn = page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length")
        tables = [{name: cells for name, *cells in zip(*rows, strict=True)} for rows in page.evaluate(CELLS)]
        tables = [table for table in tables if ("typical here" in table) == profiles]
        return page.inner_text("body"), drawn, tables

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        yield opened


def numbers(cells):
    return [float(cell.split()[0].replace(",", "")) for cell in cells]


def test_a_saved_covariance_models_report(opened, tmp_path):
    X = np.random.default_rng(0).standard_normal((20_000, 12))
    X[-2000:, 3] = 4 * np.sign(X[-2000:, 3])
    X[17, 0] = np.nan
    X[18, 5] = 1e200
    frame = pd.DataFrame(X, columns=[HOSTILE if j == 3 else f"c{j}" for j in range(12)])
    with pytest.warns(UserWarning, match="hold NaN"):
        model = RobustCovariance(random_state=0).fit(frame)
    model.save(tmp_path / "model")
    array, passes = counted(X, (5000, 12))
    load(tmp_path / "model").report(array, tmp_path / "report.html")
    with pytest.raises(FileExistsError):
        model.report(array, tmp_path / "report.html")
    assert passes() == 1
    text, n_images, (clusters, worst, *_) = opened(tmp_path / "report.html")
    assert n_images == 7
    assert f"dropped\n{model.n_outliers_:,} (" in text
    assert "model\ngaussian" in text
    assert "1 of 20,000 rows hold" in text
    assert "flagged" not in text
    assert "χ² quantiles" in text
    assert set(clusters["columns that set it apart"]) == {HOSTILE}
    assert worst["row"][0] == "18"
    assert worst["reasons"][0].startswith("c5 is 1e+200, expected")


def test_clusters_and_alarms_are_shown_for_the_fitted_rows_and_for_others(opened, tmp_path):
    frame, batch = batches("t")
    model = RobustCovariance(min_separation=BETWEEN, false_alarm_rate=0.01).fit(frame)
    model.report(frame, tmp_path / "fitted.html")
    text, _, (clusters, worst, *_) = opened(tmp_path / "fitted.html")
    assert f"flagged\n{(model.predict(frame) == -1).sum():,} (" in text
    assert clusters["cluster"] == ["0", "1", "2"]
    assert clusters["outcome"] == ["dropped", "kept", "dropped"]
    assert clusters["columns that set it apart"] == ["d", "f", "a"]
    assert numbers(clusters["rows"]) == [cluster.n_rows for cluster in model.clusters_]
    assert_allclose(numbers(clusters["separation"]), [c.separation for c in model.clusters_], rtol=1e-3)
    assert "in the fitted data" not in clusters
    assert not re.search(r"one by one: \d\d", text)
    assert numbers(worst["cluster"]) == [batch[int(row)] for row in numbers(worst["row"])]

    others = frame[batch == 1]
    model.report(others, tmp_path / "others.html")
    text, _, (clusters, *_) = opened(tmp_path / "others.html")
    assert "fitted to other data, of 10,000 rows" in text
    assert numbers(clusters["in the fitted data"]) == [cluster.n_rows for cluster in model.clusters_]
    assert numbers(clusters["rows"]) == [0, model.clusters_[1].contains(others).sum(), 0]


def test_kept_rows_are_ranked_as_score_samples_ranks_them(opened, tmp_path):
    X = np.random.default_rng(0).standard_t(5, (3000, 4))
    X[5, 1] = 1e4
    X[2900, 2] = -1e5
    model = RobustCovariance().fit(X)
    model.report(counted(X, (700, 4))[0], tmp_path / "r.html")
    text, _, (worst, *_) = opened(tmp_path / "r.html")
    scores = model.score_samples(X)
    order = np.argsort(scores)[:15]
    assert model.support_[order[-1]]
    assert numbers(worst["row"]) == order.tolist()
    assert_allclose(numbers(worst["score"]), scores[order], rtol=1e-3)
    assert "no group of rows stands apart" in text
    assert f"dropped one by one: {model.n_outliers_}." in text


@pytest.mark.parametrize("kind", ["covariance", "pca", "category"])
def test_far_rows_are_told_from_those_of_a_group(kind, opened, tmp_path):
    X, cause = far_and_grouped()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = RobustPCA(2) if kind == "pca" else RobustCovariance()
    if kind == "category":
        frame = frame.assign(site="north")
        model = PerCategory(model, by="site")
    model.fit(frame).report(frame, tmp_path / "r.html")
    text, _, (first, *tables) = opened(tmp_path / "r.html")
    assert "4 rows are dropped one by one, for lying too far out." in text
    assert "300 rows are dropped as part of a group." in text
    assert re.search(r"too far\n4\b.*\nin groups\n300\b", text)
    worst = next(table for table in tables if "reasons" in table)
    words = {"far": "too far out", "group": "in a dropped group"}
    assert worst["cause"] == [words[cause[int(row)]] for row in numbers(worst["row"])]
    assert set(worst["cause"]) == set(words.values())
    if kind == "category":
        assert first["too far"] == ["4"]
        assert first["in groups"] == ["300"]


def test_a_report_for_a_client(opened, tmp_path):
    X, wrong = with_bad_cells(chained(3000, 5), np.eye(5)[1] / 20, 30)
    X[11] += 2 * X.std(0) * [9, 0, 9, 9, 9]
    frame = pd.DataFrame(holed(X, np.eye(5)[3] / 10), columns=["a", HOSTILE, "c", "d", "e"])
    model = RobustCovariance(nan_policy="use", flag_cells=True).fit(frame)
    model.report(frame.assign(id=[f"<b>{i}" for i in frame.index]), tmp_path / "r.html", keep=["id"])
    text, _, (worst, cell_map, spoilt, counts, figures, pairs) = opened(tmp_path / "r.html")
    opening = text[: text.index("Clusters")]
    assert "The table has 3,000 rows and 6 columns." in opening
    assert f"missing in {frame.d.isna().sum()} rows" in opening
    assert f"{wrong.sum()} single cells (1.0%), most often in {HOSTILE}" in opening
    assert f"differ most in {HOSTILE}" in opening
    assert worst["row"][0] == "11"
    assert worst["id"][0] == "<b>11"
    assert cell_map[""] == worst["id"]
    line = model.explain(frame[11:12], top=1).iloc[0]
    assert worst["reasons"][0].startswith(cell_map[line.column][0])
    assert cell_map[line.column][0] == f"{line.column} is {line.value:.4g}, expected {line.expected:.4g}"
    assert wrong[list(map(int, numbers(spoilt["row"]))), 1].all()
    assert counts["column"] == ["d", HOSTILE]
    assert numbers(counts["bad cells"])[1] == wrong.sum()
    assert numbers(counts["missing cells"]) == [frame.d.isna().sum(), 0]
    ours = model.location_, np.diag(model.covariance_) ** 0.5
    shown = [numbers(cells) for cells in list(figures.values())[2:]]
    assert_allclose(shown, [ours[0], frame.mean(), ours[1], frame.std()], rtol=1e-3)
    plain = [frame[a].corr(frame[b]) for a, b in zip(pairs["column"], pairs["and column"], strict=True)]
    assert_allclose(numbers(pairs["plain correlation"]), plain, atol=0.006)
    assert HOSTILE in (pairs["column"][0], pairs["and column"][0])
    with pytest.raises(ValueError, match="no column 'nope'"):
        model.report(frame, tmp_path / "other.html", keep="nope")


def test_a_report_of_a_thousand_columns_is_small(opened, tmp_path):
    """The model is put together from its parts, since a fit would take minutes."""
    X = holed(np.random.default_rng(0).standard_normal((300, 1000)), 0.002)
    model = RobustCovariance(memory_limit="2GB").fit(chained(50, 2).X)
    white = Whitener.of(np.zeros(1000), np.eye(1000))
    scorer = Scorer(
        Rule(white, 1200.0), imputer=GaussianImputer(Conditional.of(white), np.full(1000, 3.0), True)
    )
    parts = Model(white.centre, np.eye(1000), scorer, model._fitted.model.quantiles, (), Extent.empty(1000))
    model._take(replace(model._fitted, model=parts))
    model.report(pd.DataFrame(X).add_prefix("é" * 300), tmp_path / "r.html")
    _, n_images, tables = opened(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2e6
    assert (n_images, len(tables[1]), len(tables[-2]["column"])) == (7, 31, 1000)


def test_a_format_1_model_gets_all_but_its_clusters(opened, tmp_path):
    model = load(Path(__file__).parent.parent / "fixtures" / "covariance-v1-ranked.zarr")
    model.report([[0, 0, 0], [30, 0, 0], [0, 4, 0]], tmp_path / "r.html")
    text, n_images, (worst, *_) = opened(tmp_path / "r.html")
    assert n_images == 7
    assert "needs a refit" in text
    assert worst["row"][:2] == ["1", "2"]
    assert worst["score"][:2] == ["-4.737", "-0.2464"]


def test_a_networks_report(opened, tmp_path):
    case = teacher(nonzeros=3)
    frame = pd.DataFrame(case.X).add_prefix(HOSTILE)
    ShallowNetRegressor(prune="auto", random_state=0).fit(frame, case.y).report(
        frame, tmp_path / "r.html", case.y
    )
    text, n_images, (neurons,) = opened(tmp_path / "r.html")
    assert n_images == 5
    assert "9 of 36" in text
    assert [cell.count(HOSTILE) for cell in neurons["those that matter most"]] == [3, 3, 3]


@pytest.mark.filterwarnings("ignore:.*(has rank|duplicates)")
@pytest.mark.parametrize(
    "X", [np.ones((9, 2)), planted("mean", 0, 30, 1).X, np.eye(40)[:, :3].reshape(5, 8, 3)]
)
def test_odd_tables_get_a_report_too(X, tmp_path):
    RobustCovariance(false_alarm_rate=0.1).fit(X).report(X, tmp_path / "r.html")
    n_images = 5 + 2 * (X.shape[-1] > 1) + (X.ndim == 3)
    assert (tmp_path / "r.html").read_text().count("<img") == n_images


def test_a_clusters_typical_values_stand_beside_the_rests(opened, tmp_path):
    X = np.random.default_rng(0).standard_normal((3000, 3)) * [1, 10, 100] + [5, 50, 500]
    X[:200, 1] += 150
    frame = pd.DataFrame(holed(X, [0, 0, 0.1]), columns=["a", HOSTILE, "重さ"])
    model = RobustCovariance(nan_policy="use", random_state=0).fit(frame)
    model.report(frame.assign(zone="north"), tmp_path / "labelled.html", keep="zone")
    *_, worst, cell_map = opened(tmp_path / "labelled.html")[2][:4]
    assert cell_map[""] == worst["row"]  # the zone does not tell the rows apart
    model.report(counted(frame.to_numpy(), (150, 3))[0], tmp_path / "r.html")
    text, _, (profile,) = opened(tmp_path / "r.html", profiles=True)
    inside = model.clusters_[0].contains(frame)
    assert profile["column"] == [HOSTILE, "a", "重さ"]
    for rows, where in (frame[inside], "here"), (frame[~inside], "in the rest"):
        low, median, high = np.nanquantile(rows[profile["column"]], [0.1, 0.5, 0.9], 0, method="inverted_cdf")
        ranges = [numbers(cell.split(" to ")) for cell in profile[f"usual range {where}"]]
        assert_allclose(numbers(profile[f"typical {where}"]), median, rtol=1e-3)
        assert_allclose(ranges, np.column_stack([low, high]), rtol=1e-3)
    assert f"In it, {HOSTILE} is typically {profile['typical here'][0]}, against " in text
    assert "random sample" not in text


def test_an_images_report_has_maps_and_speaks_of_pixels_and_bands(opened, tmp_path):
    cube = np.random.default_rng(0).standard_normal((30, 450, 3))
    cube[5:10, 400:440, 1] += 12
    cube[20, 7, 2] = 1e3
    cube[25:, :50] = np.nan
    with pytest.warns(UserWarning, match="hold NaN"):
        model = RobustPCA(2, random_state=0).fit(cube)
    array, passes = counted(cube, (7, 450, 3))
    model.report(array, tmp_path / "r.html")
    assert passes() == 1
    text, _, (_, worst, *_) = opened(tmp_path / "r.html")
    assert "The image has 13,500 pixels (30 high and 450 wide) and 3 bands." in text
    assert "Map of scores" in text
    assert "a tile, 1 high and 2 wide" in text
    assert "Grey areas have no score" in text
    assert worst["pixel"][0] == "(20, 7)"
    assert worst["reasons"][0].startswith("band 2 is 1,000")
    assert not re.findall(r"(?i).*\b(?:row|column|cell)s?\b.*", re.sub("From the fit.*", "", text))


def test_a_wide_report_shows_each_clusters_texts(opened, tmp_path):
    X, topic = topics(1500, 210)
    frame = pd.DataFrame({"v": list(X), "text": [f"<i>on topic {k}</i> " + "word " * 40 for k in topic]})
    model = RobustCovariance().fit(frame[["v"]])
    model.report(frame, tmp_path / "r.html", keep=["text"])
    text, _, tables = opened(tmp_path / "r.html")
    examples = [table for table in tables if list(table) == ["row", "text"]]
    assert len(examples) == len(model.clusters_)
    assert f"All {len(examples)} clusters" in text  # too many for the table in plain view
    assert "χ² quantiles" not in text  # a wide model's distances follow no known law
    for cluster, table in zip(model.clusters_[:3], examples, strict=False):
        rows = list(map(int, numbers(table["row"])))
        assert cluster.contains(X[rows]).all()
        assert table["text"] == frame["text"][rows].tolist()
    assert examples[0]["text"][0].strip() in text


def test_odd_batches_are_told_and_plotted(opened, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((8000, 2)), columns=["a", HOSTILE])
    frame.iloc[1000:1200, 1] += 1
    RobustCovariance(batch_size=200).fit(frame).report(frame, tmp_path / "r.html")
    text, n_images, (odd, *_) = opened(tmp_path / "r.html")
    assert f"1 of the 40 batches of 200 rows is odd as a whole, mainly in {HOSTILE}." in text
    assert n_images == 8
    assert odd["rows"] == ["1,000 to 1,199"]
    assert odd["columns at fault"] == [HOSTILE]


def test_a_pca_report_has_the_outlier_map(opened, tmp_path):
    X, bad, _ = low_rank(60, 90, "off the subspace")
    RobustPCA(5).fit(X).report(X, tmp_path / "r.html")
    text, n_images, tables = opened(tmp_path / "r.html")
    assert n_images == 7
    assert "Outlier map" in text
    assert bad[int(next(table for table in tables if "reasons" in table)["row"][0])]


def test_a_report_by_category(opened, tmp_path):
    frame, bad = sites(names=("north", HOSTILE))
    model = PerCategory(RobustCovariance(), by="site").fit(frame)
    model.report(frame.assign(id=frame.index + 5), tmp_path / "r.html", keep=["id"])
    text, n_images, (categories, worst, means) = opened(tmp_path / "r.html")
    assert n_images == 1
    assert f"flagged\n{model.n_outliers_}" in text
    assert set(categories["site"]) == {"north", HOSTILE}
    assert numbers(categories["rows"]) == [(frame["site"] == name).sum() for name in categories["site"]]
    assert len(worst["id"]) == 15
    rows = np.array(numbers(worst["id"]), int) - 5
    assert bad[rows].all()
    assert worst["site"] == frame["site"][rows].tolist()
    assert numbers(means["a"]) == pytest.approx([one.location_[0] for one in model.models_.values()], abs=0.1)


def test_a_report_is_refused_under_another_formats_suffix(fitted, spike, tmp_path):
    with pytest.raises(ValueError, match=r"cannot be a \.pdf file"):
        fitted.report(spike.X, tmp_path / "report.pdf")
    assert not list(tmp_path.iterdir())


def test_a_monitors_report(opened, tmp_path):
    log = pd.DataFrame(np.random.default_rng(0).standard_normal((5000, 3)), columns=["a", HOSTILE, "c"])
    log["at"] = pd.date_range("2026-01-01", periods=5000, freq="min")
    monitor = Monitor(0.001, "at").fit(log[:3000])
    new = log[3000:].reset_index(drop=True).assign(shift=lambda rows: rows.index // 480)
    new.loc[500:599, "a"] += 12
    new.loc[1000:1120, HOSTILE] = 0.5
    new.loc[1900:, "c"] = np.nan
    monitor.report(new, tmp_path / "report.html", keep="shift")
    text, n_images, (episodes, columns) = opened(tmp_path / "report.html")
    assert n_images == 4
    assert episodes["kind"] == ["shift", "stuck", "silent"]
    assert episodes["columns at fault"] == ["a", HOSTILE, "c"]
    assert episodes["from"][1:] == [str(new["at"][1000]), str(new["at"][1900])]
    assert episodes["duration"][1:] == ["2 h", "1 h 39 min"]
    found = monitor.episodes(new)
    assert numbers(episodes["first row"]) == found["start"].tolist()
    assert numbers(episodes["last row"]) == (found["stop"] - 1).tolist()
    assert f"the first row after the episode: {found['stop'][0]} for episode 1." in text
    assert episodes["shift"] == ["1", "2", "3"]
    assert "Episode 3 is still going on" in text
    assert f"{np.mean(monitor.predict(new) == -1):.1%}" in text
    assert_allclose(numbers(columns["deviation"]), 1, atol=0.05)


def test_a_monitors_report_is_bounded_and_takes_two_reads(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("streamrobust._report.monitor.PLOTTED_EPISODES", 2)
    X = np.random.default_rng(0).standard_normal((33_000, 2))
    monitor = Monitor(0.001).fit(X[30_000:])
    X[100:30_000:200, 0] = 1e200
    X[5020:5040, 1] = np.nan
    array, passes = counted(X[:30_000], (7000, 2))
    monitor.report(array, tmp_path / "report.html")
    assert passes() == 2
    text, n_images, (episodes, _) = opened(tmp_path / "report.html")
    assert f"the 100 largest of {len(monitor.episodes(X[:30_000]))}" in text
    assert len(episodes["kind"]) == 100
    assert "Episode 26: silent, from row 5,020" in text  # the shortest kind is plotted too
    assert n_images == 3

    array, passes = counted(X[30_000:30_001], (1, 2))
    monitor.report(array, tmp_path / "clean.html")
    assert passes() == 1
    assert "They hold no episode" in opened(tmp_path / "clean.html")[0]
