import pytest
from series import logbook

from streamrobust import Monitor


@pytest.fixture(scope="session")
def monitor():
    """Tests do not change it."""
    return Monitor(false_alarm_rate=0.001, time="at").fit(logbook(8000))
