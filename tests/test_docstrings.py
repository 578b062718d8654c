"""The public names' docstrings are complete and true, and their examples run."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString

import streamrobust
from streamrobust import datasets

DOCS = Path(__file__).parent.parent / "docs"
PUBLIC = {
    name: value
    for module in (streamrobust, datasets)
    for name in module.__all__
    if callable(value := getattr(module, name))
}
METHODS = {
    f"{owner}.{name}": method
    for owner, value in PUBLIC.items()
    for name, method in inspect.getmembers(value, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("streamrobust")
}
DOCUMENTED = PUBLIC | METHODS
RESULTS = {"Cluster", "Scan", "CorruptedData", "TeacherData"}  # users do not construct these


@pytest.mark.parametrize("name", [name for name, value in DOCUMENTED.items() if ">>>" in str(value.__doc__)])
def test_an_example_prints_what_it_shows(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(DOCUMENTED[name]), {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", sorted(DOCUMENTED.keys() - RESULTS))
def test_a_docstring_agrees_with_its_signature(name):
    value = DOCUMENTED[name]
    sections = NumpyDocString(inspect.getdoc(value))
    signature = inspect.signature(value)
    parameters = {key: parameter for key, parameter in signature.parameters.items() if key != "self"}
    assert [entry.name.lstrip("*") for entry in sections["Parameters"]] == list(parameters)
    for entry, parameter in zip(sections["Parameters"], parameters.values(), strict=True):
        assert entry.type and entry.desc
        _, _, shown = entry.type.partition("default=")
        default = eval(shown, {"np": np}) if shown else None if entry.type == "None" else parameter.empty
        assert default == parameter.default
    assert bool(sections["Returns"]) == (
        inspect.isfunction(value) and signature.return_annotation is not None
    )
    assert sections["Examples"] or name in METHODS


def test_the_references_list_every_public_name():
    assert set(re.findall(r"^   (\w+)$", (DOCS / "api" / "index.rst").read_text(), re.MULTILINE)) == set(
        PUBLIC
    )
    page = (DOCS / "reference.md").read_text("utf-8")
    assert [name for name in PUBLIC if not re.search(rf"`(datasets\.)?{name}\b", page)] == []
