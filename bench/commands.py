"""What a command costs beyond its work: starting up, refusing a mistake, and writing a table."""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pandas as pd
from measure import Table, fit, pinned
from ratios import in_turn
from stores import children_time, parquet_file

from streamrobust import cli
from streamrobust.datasets import make_corrupted

LIBRARIES = "import dask, numba, pandas, pyarrow.csv, zarr"
# Numba does this before it loads its first kernel.
FLOOR = f"""
import gc
gc.disable()
{LIBRARIES}, scipy.linalg, scipy.special
from numba.core.registry import cpu_target
cpu_target.target_context.refresh()
gc.freeze()
"""


def command(scale: float) -> Table:
    """Whole processes on one core, with the bytecode and the kernels cached. The CSV is 1,000 × 5."""
    yield "process", "CPU s", "ratio to the first"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run(status: int, *line: str) -> None:
        process = subprocess.run([sys.executable, *line], env=environment, capture_output=True)
        assert process.returncode == status, process.stderr

    with tempfile.TemporaryDirectory() as folder, pinned(1):
        data, absent, model = (str(Path(folder, name)) for name in ("data.csv", "absent.csv", "model"))
        pd.DataFrame(make_corrupted(1000, 5, random_state=0).X).add_prefix("c").to_csv(data, index=False)
        line = "-m", "streamrobust", "covariance", "--out", model, "--overwrite"
        works = {
            f"`{LIBRARIES}`": partial(run, 0, "-c", LIBRARIES),
            "The same with SciPy and Numba's registries": partial(run, 0, "-c", FLOOR),
            "`streamrobust covariance`": partial(run, 0, *line, data),
            "The same with a mistyped path": partial(run, 2, *line, absent),
            "`streamrobust --help`": partial(run, 0, "-m", "streamrobust", "--help"),
        }
        works["`streamrobust covariance`"]()  # fills the caches
        times = in_turn(list(works.values()), max(round(7 * scale), 1), children_time)
    for name, seconds in zip(works, times, strict=True):
        yield name, f"{seconds:.2f}", f"{seconds / times[0]:.2f}"


def outputs(scale: float) -> Table:
    """`apply` to a Parquet file of 10,000,000 × 16, on one core and without the start-up."""
    yield "output", "CPU s", "ratio to Zarr"
    suffixes = {"Zarr": ".zarr", "Parquet": ".parquet", "CSV": ".csv"}
    with parquet_file(int(scale * 10**7), 16) as path, pinned(1), redirect_stdout(io.StringIO()):
        fit(path).save(model := path.with_name("model"))
        line = ["apply", str(model), str(path), "--overwrite", "--out"]
        works = [
            partial(cli.app, [*line, str(path.with_name(f"result{suffix}"))], standalone_mode=False)
            for suffix in suffixes.values()
        ]
        times = in_turn(works, 3, time.process_time)
    for name, seconds in zip(suffixes, times, strict=True):
        yield name, f"{seconds:.2f}", f"{seconds / times[0]:.2f}"


TABLES = command, outputs
