"""The `streamrobust` command. The library is imported inside each command, which keeps `--help` quick."""

import atexit
import gc
import io
import signal
import sys
import traceback
import warnings
from typing import Annotated

import typer

from streamrobust._errors import UserError
from streamrobust._version import __version__
from streamrobust.cli import (
    apply,
    compare,
    convert,
    covariance,
    demo,
    episodes,
    impute,
    monitor,
    network,
    pca,
    regression,
    scan,
    streams,
)
from streamrobust.cli.terminal import printable, show_warning

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    covariance.covariance,
    pca.pca,
    regression.regression,
    network.network,
    monitor.monitor,
    episodes.episodes,
    apply.apply,
    impute.impute,
    compare.compare,
    streams.update,
    scan.scan,
    convert.convert,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Statistics that survive bad rows, on data larger than memory."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Exit by an exception, so that half-written outputs are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    atexit.register(gc.freeze)  # or Python would search all objects for garbage as it ends
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(prog_name="streamrobust")
        except UserError as error:
            print(f"error: {printable(error)}", file=sys.stderr)
            sys.exit(2)
        except Exception:
            traceback.print_exc()
            sys.exit(3)  # Python's own status would be 1, which --fail-if-odd gives to odd data
