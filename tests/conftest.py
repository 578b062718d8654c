import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import settings
from planted import planted

import streamrobust

RAM_DISK = "/dev/shm"
ROOM = 6e9  # bytes: some three times what the tests write

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(20_000)  # with Python's 700, searching the libraries' objects takes a twentieth of the time


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Flushing and deleting thousands of small files is mostly waiting, unless they are in memory."""
    has_room = os.access(RAM_DISK, os.W_OK) and shutil.disk_usage(RAM_DISK).free > ROOM
    if has_room and config.option.basetemp is None:
        folder = config.option.basetemp = tempfile.mkdtemp(prefix="streamrobust-tests-", dir=RAM_DISK)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_collection_finish():
    gc.freeze()  # what has been imported is no garbage


@pytest.fixture(scope="session")
def spike():
    return planted("spike 4")


@pytest.fixture(scope="session")
def fitted(spike):
    return streamrobust.RobustCovariance(random_state=0).fit(spike.X)
