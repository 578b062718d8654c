"""Print the benchmarks as Markdown tables."""

import argparse
from pathlib import Path

import covariance
import network
import plots
import speed


def main() -> None:
    tables = {table.__name__: table for table in (*covariance.TABLES, *speed.TABLES, *network.TABLES)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="where to draw the tables' plots")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    for name in arguments.tables or tables:
        items = tables[name](arguments.scale)
        header = next(items)
        print(f"\n{tables[name].__doc__}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for item in items:
            if not isinstance(item, plots.Plot):
                print(f"| {' | '.join(item)} |", flush=True)
            elif arguments.figures:
                item.draw(arguments.figures / f"{name}.png")


if __name__ == "__main__":
    main()
