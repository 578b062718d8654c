import sys

import pytest


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_second_run_writes_only_what_is_lacking(run, tmp_path):
    status, out, _ = run("demo --out new/samples")
    folder = tmp_path / "new" / "samples"
    assert status == 0
    assert {line.split()[0] for line in out.splitlines()} == {path.name for path in folder.iterdir()}
    sales = (folder / "sales.csv").read_bytes()
    (folder / "sales.csv").unlink()
    (folder / "notes.txt").write_text("mine")
    before = listing(folder)
    assert run("demo --out new/samples") == (0, out, "")
    assert (folder / "sales.csv").read_bytes() == sales
    assert before.items() < listing(folder).items()


@pytest.mark.parametrize("own", ["samples/flats.csv", "samples/flats.csv/inner.csv", "samples"])
def test_a_users_own_file_stops_all_writing(run, tmp_path, own):
    (tmp_path / own).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / own).write_text("mine")
    before = listing(tmp_path)
    status, _, err = run("demo --out samples")
    assert status == 2
    assert "hoose another" in err
    assert listing(tmp_path) == before


def test_the_samples_name_the_extra_that_they_need(run, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    status, _, err = run("demo --out samples")
    assert status == 2
    assert "`tables` extra" in err
    assert not listing(tmp_path)
