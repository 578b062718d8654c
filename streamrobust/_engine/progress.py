"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Reporter = Callable[[str, float], None]  # told what is being done, and the fraction of it that is finished


def silent(label: str, fraction: float) -> None:
    """The reporter for when no bar is shown."""


@contextmanager
def progress_bar(wanted: bool | str) -> Iterator[Reporter]:
    """A bar on standard error; for "auto", only on a terminal or in a notebook."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if wanted == "auto" else wanted):
        yield silent
        return
    columns = TextColumn("{task.description:<30}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1.0)
        # A bar that reaches its total stops its clock, so it does that only at the very end.
        yield lambda label, fraction: bar.update(task, description=label, completed=min(fraction, 0.999))
        bar.update(task, description="done", completed=1.0)
