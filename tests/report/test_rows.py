import numpy as np
import pandas as pd

from streamrobust import RobustCovariance


def test_times_and_deviations_are_written_as_people_write_them(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((500, 2)), columns=["a", "b"])
    model = RobustCovariance().fit(frame)
    frame.loc[7, "a"] = 2500 * frame["a"].std()
    frame["at"] = pd.date_range("2026-01-01", periods=500, freq="1s")
    frame["finer"] = pd.date_range("2026-01-01", periods=500, freq="1500ms")
    model.report(frame, tmp_path / "report.html", keep=["at", "finer"])
    text = (tmp_path / "report.html").read_text()
    assert "2026-01-01 00:00:07<" in text
    assert "2026-01-01 00:00:10.5" in text
    assert "(+2," in text
