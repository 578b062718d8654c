"""The examples and the benchmark run, and print what they claim."""

import multiprocessing
import os
import re
import runpy
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

import dask
import numpy as np
import pytest
from children import start_method

from streamrobust.datasets import make_corrupted

ROOT = Path(__file__).parent.parent
EXPECTED = {
    "zarr_store.py": r"error: 1\.0\d x the oracle's\n.*flagged: 50,\d{3} rows",
    "hidden_outliers.py": r"by distance: +0\.[45]\d\nby score_samples: +1\.00",
    "network.py": r"4 neurons, error 0\.0\d+\nrefined: error 0\.00\d+ .*mask found: True",
    "regression.py": r"area +1(2\.0|1\.9).*west\] +1(49|50|51).*outliers: 1,00\d\nleast squares gives 0\.",
    "reasons.py": r"^P-04200: kg is 210, expected 21\nP-00017: price is 61.5, expected 29\n$",
    "monitor.py": r"^06:0\d to 07:0\d: shift, in flow\n12:00 to 12:29: stuck, in heat\n18:00 .* in load\n$",
    "batches.py": r"^day 5, hour 9: look at column 2\nday 5, hour 10: .* 2\n72,000 rows, .* 0.0 in",
    "cluster.py": r"error: (0\.9|1\.0)\d x the oracle's, in 2 passes",
    "dask_array.py": r"outliers: 1[78],\d{3}.*variances: \[1\. 1\. 1\.",
}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_an_example(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    starting = dask.config.set({"distributed.worker.multiprocessing-method": start_method()})
    with starting, patch.dict(os.environ):  # a cluster sets variables
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert re.search(EXPECTED[name], capsys.readouterr().out, re.DOTALL)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def bench(monkeypatch, capsys):
    """Run bench/run.py in this process, and return the cells of each line of its tables, by the first."""
    monkeypatch.syspath_prepend(ROOT / "bench")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", *map(str, arguments)])
        runpy.run_path(str(ROOT / "bench" / "run.py"), run_name="__main__")
        lines = re.findall(r"^\| (.*) \|$", capsys.readouterr().out, re.MULTILINE)
        return {name: cells for name, *cells in (line.split(" | ") for line in lines)}

    return run


def test_the_benchmark_measures_a_store_in_processes_of_their_own(bench, monkeypatch, tmp_path):
    from covariance import compare

    monkeypatch.setattr("measure.get_context", lambda _: multiprocessing.get_context(start_method()))
    truth = make_corrupted(150_000, 16, store=tmp_path / "x.zarr", random_state=0)
    ours, plain = compare("", truth, str(tmp_path / "x.zarr"), {"streamrobust": 1, "plain": 1})
    assert float(ours[2]) < 1.1 < 10 < float(plain[2])
    assert (plain[-1], ours[-1]) == ("1", "2")


def test_the_benchmark_of_faint_spikes(bench):
    plain, rows_alone, with_batches, odd = bench("batches", "--scale", 0.2)["±2.5"]
    assert float(with_batches) < 1.1 < 2 < min(float(plain), float(rows_alone))
    assert odd == "2 of 20"


def test_a_page_gains_the_tables_that_are_named_and_renews_only_its_own(bench, monkeypatch, tmp_path):
    import streams

    cells = iter(["stale", "fresh"])

    def quick(scale):
        yield ("header",)
        yield (next(cells),)

    monkeypatch.setattr(streams, "TABLES", (quick,))
    page = tmp_path / "new" / "page.md"
    with pytest.raises(SystemExit):
        bench("--page", page)
    bench("quick", "--page", page)
    assert list(bench("--page", page)) == ["header", "fresh"]
    assert re.findall(r"<!-- \w+|stale|fresh", page.read_text()) == ["<!-- quick", "fresh", "<!-- end"]


def test_the_benchmark_on_a_folder_of_tables(bench, tmp_path):
    X, y = np.random.default_rng(0).standard_normal((200, 3)), np.arange(200) < 20
    np.savez(tmp_path / "unlabelled.npz", X=np.vstack([X, [np.nan] * 3]))
    np.savez(tmp_path / "labelled.npz", X=X + 20 * y[:, None], y=y)
    np.savez(tmp_path / "other.npz", Z=X)
    rows = bench("folder", "--data", tmp_path)
    assert list(rows) == ["table", "labelled", "unlabelled"]
    assert rows["labelled"][4] == "100% / 100%"
    assert rows["labelled"][5].startswith("1.000 / 1.000 / ")
    assert (rows["unlabelled"][0], rows["unlabelled"][4:]) == ("200 × 3", ["", ""])
    with pytest.raises(SystemExit):
        bench("folder")


def test_the_benchmark_of_a_plant_needs_its_file(bench, tmp_path):
    rows = np.random.default_rng(0).standard_normal((4, 960, 3))
    rows[2, 160:] += 20
    np.savez(tmp_path / "tennessee.npz", train=rows[0], test=rows[1:])
    found, false, count = bench("tennessee", "--data", tmp_path)["`Monitor`"]
    assert float(found[:-1]) == pytest.approx(50, abs=2)
    assert float(false[:-1]) < 3
    assert count == "1 of 2"
    with pytest.raises(SystemExit):
        bench("skab", "--data", tmp_path)


def test_the_benchmark_swaps_the_filters_scores(bench, monkeypatch):
    import entropy

    case = "8 tight groups at 6"
    monkeypatch.setattr(entropy, "CASES", {case: entropy.CASES[case]})
    swapped = Mock(wraps=entropy.top_eigenvector_scores)
    swap = partial(patch.object, entropy.filtering, "approximate_scores", swapped)
    monkeypatch.setitem(entropy.FILTERS, "eigenvector", swap)
    errors = bench("entropy", "--scale", 0.2)[case][0].split(" / ")
    assert swapped.called
    assert [float(error) for error in errors[:2]] == pytest.approx([1, 1], abs=0.05)


def test_the_breakdown_benchmark_and_its_plot(bench, monkeypatch, tmp_path):
    import breakdown

    monkeypatch.setattr(breakdown, "SIZES", (1, 100))
    monkeypatch.setattr(breakdown, "PERCENTS", (0, 1))
    monkeypatch.setattr(breakdown, "N_SPOILED", 5)
    monkeypatch.setattr(breakdown, "N_CLEAN", 2)
    page = tmp_path / "page.md"
    page.write_text("<!-- breakdown -->\n<!-- end -->\n<!-- bound -->\n<!-- end -->")
    rows = bench("breakdown", "bound", "--scale", 0.1, "--page", page)
    assert rows["Gaussian"][0] == "streamrobust"
    assert [float(cell) for cell in rows["Gaussian"][1:]] == pytest.approx([1, 1], abs=0.2)
    assert float(rows["MinCovDet"][2]) < 3 < float(rows["plain"][2].replace(",", ""))
    assert rows["plain"][-1] == "0.0%" != rows["MinCovDet"][-1]
    assert "(figures/breakdown.png)" in page.read_text()
    assert (tmp_path / "figures" / "breakdown.png").read_bytes().startswith(b"\x89PNG")


def test_the_breakdown_error_is_the_worst_factor_up_or_down(bench):
    from spoiled import Spoiled

    X = np.random.default_rng(0).standard_normal((100, 2))
    table, honest = Spoiled(np.vstack([[1e4, 0], X]), 1), np.cov(X.T)
    errors = [table.error(honest * factor) for factor in (1, 4, 0.2, 0, np.nan)]
    assert errors == pytest.approx([1, 4, 5, np.inf, np.inf])


def test_the_regression_benchmark(bench, monkeypatch):
    import regression

    monkeypatch.setattr(regression, "N_TABLES", 1)
    monkeypatch.setattr(regression, "FAULTS", ["x"])
    ours, *_, huber, plain = map(float, bench("regression", "--scale", 0.5)["x"])
    assert ours < 0.2 < 0.7 < min(huber, plain)


def test_a_network_benchmark_and_its_plot(bench, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- solvers -->\nstale\n<!-- end -->\nAfter")
    rows = bench("solvers", "--scale", 0.5, "--page", page)
    assert int(rows["newton"][0]) < int(rows["heavy-ball"][0]) < int(rows["gd"][0])
    assert all(f"| {name} | {' | '.join(cells)} |" in page.read_text() for name, cells in rows.items())
    assert re.fullmatch(r"Before\n(?!.*stale).*solvers.png.*After", page.read_text(), re.DOTALL)
    assert (tmp_path / "figures" / "solvers.png").read_bytes().startswith(b"\x89PNG")
