"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

FIRST_PAUSE = 1  # seconds between the lines of a log, at first
LONGEST_PAUSE = 30  # and in the end

Reporter = Callable[[str, float], None]  # told what is being done, and the fraction of it that is finished


def silent(label: str, fraction: float) -> None:
    """The reporter for when no bar is shown."""


class _Log:
    def __init__(self) -> None:
        self._started = monotonic()
        self._due = self._started

    def __call__(self, label: str, fraction: float) -> None:
        if monotonic() >= self._due:
            self.write(label, fraction)

    def write(self, label: str, fraction: float) -> None:
        elapsed = monotonic() - self._started
        self._due = monotonic() + min(elapsed + FIRST_PAUSE, LONGEST_PAUSE)
        print(f"{label}: {fraction:.0%} after {elapsed:.0f} s", file=sys.stderr, flush=True)


@contextmanager
def progress_bar(wanted: bool | str) -> Iterator[Reporter]:
    """A bar on standard error, on a terminal or in a notebook. Elsewhere, but for "auto", lines for a log."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    is_shown = live if wanted == "auto" else wanted
    if not is_shown:
        yield silent
        return
    if not live:
        log = _Log()
        yield log
        log.write("done", 1.0)
        return
    columns = TextColumn("{task.description:<30}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1.0)
        # A bar that reaches its total stops its clock, so it does that only at the very end.
        yield lambda label, fraction: bar.update(task, description=label, completed=min(fraction, 0.999))
        bar.update(task, description="done", completed=1.0)
