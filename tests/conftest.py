import gc

import pytest
from hypothesis import settings
from planted import planted

import streamrobust

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(20_000)  # with Python's 700, searching the libraries' objects takes a twentieth of the time


def pytest_collection_finish():
    gc.freeze()  # what has been imported is no garbage


@pytest.fixture(scope="session")
def spike():
    return planted("spike 4")


@pytest.fixture(scope="session")
def fitted(spike):
    return streamrobust.RobustCovariance(random_state=0).fit(spike.X)
