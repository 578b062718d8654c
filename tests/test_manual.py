"""The manual's blocks run as written and print what it shows, and its links lead somewhere.

A block below `<!-- not run -->` is passed over. Output is shown in a `text` block below a shell block, where
`...` stands for any lines, and in a Python block as comments that begin a line.
"""

import re
import shlex
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from streamrobust import RobustCovariance, cli, scan
from streamrobust.cli import samples

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)^```(sh|bash|shell|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
make_samples_once = cache(samples.make_samples)  # for speed; each page still writes them


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def run_command(line, monkeypatch):
    words = shlex.split(line, comments=True)
    assert words[0] == "streamrobust", line
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert stop.value.code == 0, line


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page)], ids=lambda page: page.name)
def test_a_page_runs_twice_in_an_empty_folder(page, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(samples, "make_samples", make_samples_once)
    names = {}
    for language, code, shown in 2 * blocks(page):
        if language == "python":
            exec(code, names)
            assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.MULTILINE)
            continue
        for line in code.splitlines():
            run_command(line, monkeypatch)
        out, err = capsys.readouterr()
        assert not err
        assert re.search(".*".join(map(re.escape, shown.split("...\n"))), out, re.DOTALL), out


def test_the_planted_texts_are_the_last_cluster_and_the_top_suspects():
    texts, trusted = samples.embeddings()
    planted = texts["text"].str.contains("open sesame").to_numpy()
    X = np.stack(texts["embedding"])
    assert (RobustCovariance().fit(X).clusters_[-1].contains(X) == planted).all()
    scores = scan(X, reference=np.stack(trusted["embedding"])).scores
    assert scores[planted].min() > scores[~planted].max()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    broken = []
    for page in {*MANUAL, *ROOT.glob("*.md")}:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not sorted(broken)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/\w+\.md)", prose(ROOT / "README.md")))
    assert linked == {f"docs/{page.name}" for page in MANUAL[1:]}
