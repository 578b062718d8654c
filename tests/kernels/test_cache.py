"""The cache of compiled kernels never stops a computation, and never gives stale code."""

import errno
import importlib
import os
import shutil
import sys
from pathlib import Path

import numba
import pytest

from streamrobust import _kernels

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
CALLEE = """
from copied_kernels.jit import kernel

@kernel
def add(x):
    return x + {}
"""
CALLER = """
from copied_kernels.callee import add
from copied_kernels.jit import kernel

@kernel
def double(x):
    return 2 * add(x)
"""


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """A package with the product's policy, and two small kernels in two files."""
    folder = tmp_path / "copied_kernels"
    folder.mkdir()
    for name in "__init__.py", "jit.py", "cache.py":
        text = (Path(_kernels.__file__).parent / name).read_text()
        (folder / name).write_text(text.replace("streamrobust._kernels", folder.name))
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    forget_modules()


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("copied_kernels")]:
        del sys.modules[name]


def run():
    """The answer, as a new process would get it, and whether its code came from the cache."""
    forget_modules()
    double = importlib.import_module("copied_kernels.caller").double
    return double(10), bool(double.stats.cache_hits)


def test_an_edit_to_a_callee_in_another_file_is_seen(folder):
    assert [run(), run()] == [(22, False), (22, True)]
    (folder / "callee.py").write_text(CALLEE.format(2))
    assert [run(), run()] == [(24, False), (24, True)]


def test_each_processor_has_files_of_its_own(folder, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "CPU_FEATURES", "+sse2")
        assert run() == (22, False)
    assert run() == (22, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_cut_off_file_is_replaced(suffix, length, folder):
    run()
    for path in folder.rglob(f"*.{suffix}"):
        os.truncate(path, length)
    assert run() == (22, False)
    run()
    assert run() == (22, True)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_full_disk_stops_nothing(is_damaged, folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if is_damaged:
        run()
        for path in folder.rglob("*.nbi"):
            path.write_bytes(b"")
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    assert [run(), run()] == [(22, False), (22, False)]


def test_the_code_of_another_signature_is_not_run(folder):
    """Two processes that compile two signatures at once may give their files the same number."""
    run()
    sys.modules["copied_kernels.caller"].double(0.5)
    for_integers, for_floats = sorted(folder.rglob("caller.*.nbc"))
    shutil.copy(for_floats, for_integers)
    answer, _ = run()
    assert repr(answer) == "22"
