import numpy as np
import pandas as pd
import pytest

from streamrobust import RobustCovariance


@pytest.mark.parametrize(("step", "shown"), [("1s", "00:00:07<"), ("1500ms", "00:00:10.5")])
def test_times_and_deviations_are_written_as_people_write_them(step, shown, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((500, 2)), columns=["a", "b"])
    model = RobustCovariance().fit(frame)
    frame.loc[7, "a"] = 2500 * frame["a"].std()
    frame["at"] = pd.date_range("2026-01-01", periods=500, freq=step)
    model.report(frame, tmp_path / "report.html", keep="at")
    text = (tmp_path / "report.html").read_text()
    assert f"2026-01-01 {shown}" in text
    assert "(+2," in text
