"""Time this tree against a commit, in turn and on one core. A ratio below 1 means that it is faster."""

import argparse
import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import pinned, store
from stores import children_time, parquet_file, with_bytecode

from streamrobust.datasets import make_corrupted

ROOT = Path(__file__).resolve().parent.parent
# It prints the CPU time of one call, after a first that loads the kernels.
TIMED = """
import sys, time, numpy as np
from streamrobust import RobustCovariance
X = np.load(sys.argv[1]) if sys.argv[1].endswith(".npy") else sys.argv[1]
fit = RobustCovariance(progress=False, random_state=0).fit
model = fit(X)
started = time.process_time()
for _ in range({calls}):
    {work}
print((time.process_time() - started) / {calls})
"""


def unpack(commit: str, folder: Path) -> None:
    line = ["git", "archive", "--end-of-options", commit, "streamrobust"]
    archive = subprocess.run(line, cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"The commit {commit!r} could not be read: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")


def cpu_time(tree: Path, arguments: list) -> float:
    """The time that the script `TIMED` prints, or else that of the whole process."""
    started = children_time()
    environment = {**with_bytecode(), "PYTHONPATH": str(tree)}
    with tempfile.TemporaryDirectory() as folder:  # for the model
        line = [sys.executable, *arguments]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"A run in {tree} failed:\n{done.stderr}")
    return float(done.stdout) if arguments[0] == "-c" else children_time() - started


def works(folder: Path, scale: float) -> Iterator[tuple[str, list]]:
    """Each work's name, and Python's arguments for it. Its data lasts until the next is asked for."""

    def call(work: str, calls: int, path: Path) -> list:
        return ["-c", TIMED.format(work=work, calls=calls), path]

    def command(path: Path) -> list:
        return ["-m", "streamrobust", "covariance", path, "--out", "model"]

    small = make_corrupted(1000, 5, random_state=0).X
    pd.DataFrame(small).add_prefix("c").to_csv(path := folder / "small.csv", index=False)
    yield "the command, CSV of 1,000 × 5", command(path)
    np.save(path := folder / "rows.npy", small)
    yield "a fit, 1,000 × 5 in memory", call("fit(X)", 20, path)
    np.save(path, make_corrupted(n := int(scale * 100_000), 32, random_state=0).X)
    yield f"a fit, {n:,} × 32 in memory", call("fit(X)", 3, path)
    yield f"`score_samples`, {n:,} × 32 in memory", call("model.score_samples(X)", 20, path)
    with store(n := int(scale * 2**21), 64) as path:
        yield f"a fit, Zarr of {n:,} × 64", call("fit(X)", 1, path)
    with parquet_file(n := int(scale * 5_000_000), 16) as path:
        yield f"the command, Parquet of {n:,} × 16", command(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="such as HEAD, a tag or a hash")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--repeats", type=int, default=3, help="of each work; the median counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, pinned(1):
        folder = Path(temporary)
        unpack(options.commit, base := folder / "base")
        print(f"| work | this tree, CPU s | {options.commit}, CPU s | ratio |\n|---|---|---|---|", flush=True)
        for name, arguments in works(folder, options.scale):
            warm_ups = int(arguments[0] == "-m")  # a command's first run compiles the kernels
            times = []
            for _ in range(warm_ups + options.repeats):
                times.append([cpu_time(tree, arguments) for tree in (ROOT, base)])
            ours, theirs = np.median(times[warm_ups:], axis=0)
            print(f"| {name} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
