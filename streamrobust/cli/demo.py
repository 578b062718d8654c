"""The `demo` command."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamrobust.cli.facts import cluster_facts
from streamrobust.cli.terminal import print_clusters

ROWS = 2_000_000
COLUMNS = 32


def demo(
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Only write the manual's sample files, to this folder.")
    ] = None,
) -> None:
    """Fit a generated store and compare the result with the truth; or, with --out, write sample files."""
    if out is None:
        _compare_with_truth()
    else:
        _write_samples(out)


def _write_samples(folder: str) -> None:
    from streamrobust.cli.samples import write_samples

    for sample in write_samples(folder):
        print(f"{sample.name:<17}{sample.description}")


def _compare_with_truth() -> None:
    from streamrobust._fit.options import Options
    from streamrobust._fitted.fit_covariance import fit_covariance
    from streamrobust._io.opening import open_table
    from streamrobust.datasets import make_corrupted

    with tempfile.TemporaryDirectory(prefix="streamrobust-demo-") as folder:
        print(f"Writing {ROWS:,} rows of {COLUMNS} columns to a temporary Zarr store.")
        print("The last 10% are corrupted, yet lie at an ordinary distance from the centre.", flush=True)
        store = Path(folder) / "data.zarr"
        data = make_corrupted(ROWS, COLUMNS, corruption="shell", dtype="float32", store=store, random_state=0)
        started = time.perf_counter()
        fitted = fit_covariance(open_table(store), Options(progress=True))
        seconds = time.perf_counter() - started
        labels = fitted.columns.map(store, partial(fitted.model.labels, fitted.offset()))
        caught = int((labels[-data.n_corrupted :] == -1).sum())
        errors = {
            "plain covariance": data.error(data.plain_covariance()),
            "streamrobust": data.error(fitted.model.covariance),
            "oracle": data.error(data.oracle_covariance()),
        }
    print_clusters(cluster_facts(fitted, range(COLUMNS)))
    print("\nError of the covariance (the oracle is told which rows are bad)")
    for name, error in errors.items():
        print(f"  {name:<18}{error:.4f}  {error / errors['oracle']:6.2f} x oracle")
    n_flagged = fitted.status.n_outliers
    print(f"\nrows flagged  {n_flagged:,}, with {caught:,} of the {data.n_corrupted:,} corrupted ones")
    print(f"reads         {fitted.status.n_reads:.2f}")
    print(f"time          {seconds:.1f} s (a first run also compiles the kernels)")
    peak = peak_memory()
    memory = f"{peak / 2**20:.0f} MiB for the whole process" if peak else "not known here"
    print(f"peak memory   {memory}")


def peak_memory() -> int | None:
    """The most resident bytes that this process has had, where the system tells."""
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, `getrusage` would include the parent's peak
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None
