import pytest
from hypothesis import settings
from planted import planted

from streamrobust import RobustCovariance

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spike():
    return planted("spike 4")


@pytest.fixture(scope="session")
def fitted(spike):
    return RobustCovariance(random_state=0).fit(spike.X)
