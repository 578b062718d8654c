"""Print the benchmarks as Markdown tables, and put them and their plots in the docs."""

import argparse
import re
from pathlib import Path

import covariance
import network
import plots
import scaling
import speed


def main() -> None:
    tables = {t.__name__: t for part in (covariance, speed, scaling, network) for t in part.TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--page", type=Path, help="a page whose tables and plots are to be replaced")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    for name in arguments.tables or tables:
        items = tables[name](arguments.scale)
        header = next(items)
        lines = [f"{tables[name].__doc__}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|"]
        print(f"\n{lines[0]}")
        for item in items:
            if not isinstance(item, plots.Plot):
                lines.append(f"| {' | '.join(item)} |")
                print(lines[-1], flush=True)
            elif arguments.page:
                item.draw(arguments.page.parent / "figures" / f"{name}.png")
                lines.append(f"\n![{item.y} by {item.x}](figures/{name}.png)")
        if arguments.page:
            replace(arguments.page, name, "\n".join(lines))


def replace(page: Path, name: str, table: str) -> None:
    """A table's place is between the comments `<!-- name -->` and `<!-- end -->`."""
    before, start, _, end, after = re.split(
        f"(?s)(<!-- {name} -->)(.*?)(<!-- end -->)", page.read_text("utf-8")
    )
    page.write_text(f"{before}{start}\n{table}\n{end}{after}", "utf-8")


if __name__ == "__main__":
    main()
