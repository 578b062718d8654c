import sys

import pytest

from streamrobust import cli


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line, may_crash=False):
        monkeypatch.setattr(sys, "argv", ["streamrobust", *line.split(" ")])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert may_crash or "Traceback" not in err, err
        return stop.value.code, out, err

    return run
