"""Print the benchmarks as Markdown tables, and put them and their plots in the docs."""

import argparse
import re
import subprocess
from pathlib import Path

import alarms
import breakdown
import cells
import commands
import covariance
import entropy
import in_memory
import monitor
import network
import plots
import real
import regression
import scaling
import speed
import stores
import streams
import wide

FILES = {
    "folder": "*.npz",
    "tennessee": "tennessee.npz",
    "skab": "skab.parquet",
    "typos": "diamonds.parquet",
}  # that tables need in --data


def main() -> None:
    parts = (
        in_memory,
        covariance,
        breakdown,
        real,
        cells,
        wide,
        alarms,
        streams,
        monitor,
        entropy,
        speed,
        stores,
        commands,
        scaling,
        regression,
        network,
    )
    tables = {table.__name__: table for part in parts for table in part.TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"of {', '.join(tables)}; by default all, or the page's"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--page", type=Path, help="a page to put the tables and plots on")
    parser.add_argument("--data", type=Path, help=f"a folder of real data, for {', '.join(FILES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    if arguments.data and not any(any(arguments.data.glob(pattern)) for pattern in FILES.values()):
        parser.error(f"--data needs a folder that holds one of {', '.join(FILES.values())}")
    for name, pattern in FILES.items():
        if arguments.data is None or not any(arguments.data.glob(pattern)):
            if name in arguments.tables:
                parser.error(f"the table `{name}` needs --data with a folder that holds {pattern}")
            del tables[name]  # so the page keeps the one that it has
    names = arguments.tables or list(tables)
    if arguments.page and not arguments.tables:
        names = [name for name in names if f"<!-- {name} -->" in text_of(arguments.page)]
        if not names:
            parser.error(f"{arguments.page} has no table to renew; name the tables to put there")
    for name in names:
        items = (
            tables[name](arguments.scale, arguments.data) if name in FILES else tables[name](arguments.scale)
        )
        header = next(items)
        caption = f"{tables[name].__doc__} (`{name}`, at {measured_commit()})"
        lines = [f"{caption}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|"]
        print(f"\n{lines[0]}")
        for item in items:
            if not isinstance(item, plots.Plot | plots.Panels):
                lines.append(f"| {' | '.join(item)} |")
                print(lines[-1], flush=True)
            elif arguments.page:
                item.draw(arguments.page.parent / "figures" / f"{name}.png")
                lines.append(f"\n![{item.description}](figures/{name}.png)")
        if arguments.page:
            put(arguments.page, name, "\n".join(lines))


def measured_commit() -> str:
    """The last commit that changed the package, so that a reader can tell a table's age."""
    line = ["git", "log", "-1", "--format=%h", "--", "streamrobust"]
    result = subprocess.run(line, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    return result.stdout.strip() or "an unknown commit"


def text_of(page: Path) -> str:
    return page.read_text("utf-8") if page.exists() else ""


def put(page: Path, name: str, table: str) -> None:
    """A table's place is between the comments `<!-- name -->` and `<!-- end -->`, or else at the end."""
    marked = f"<!-- {name} -->\n{table}\n<!-- end -->"
    text, found = re.subn(f"(?s)<!-- {name} -->.*?<!-- end -->", lambda _: marked, text_of(page))
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text if found else f"{text}\n{marked}\n", "utf-8")


if __name__ == "__main__":
    main()
