"""HTML parts. Every text is escaped here, so no caller can forget to."""

import base64
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NewType

from streamrobust._io.output import FILE, check_target, staged
from streamrobust._report.plots import figure_module

Html = NewType("Html", str)
Figure = tuple[bytes, str, str]  # a PNG image, its title, and how to read it

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 1040px; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; border-bottom: 1px solid #d8dde3 }
dl { display: flex; flex-wrap: wrap; gap: .6rem }
dl div { background: #f1f4f7; padding: .5rem 1rem; border-radius: 6px }
dt { color: #566170; font-size: 13px } dd { margin: 0; font-size: 20px }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); gap: 1rem }
figure { margin: 0 } img { width: 100% } figcaption { color: #566170; font-size: 13px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #e8ebef }
td { vertical-align: top; overflow-wrap: anywhere } td:not(:last-child) { white-space: nowrap }
.warning { background: #fff4e0; padding: .5rem 1rem; border-radius: 6px }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Page:
    title: str
    parts: Iterable[Html]


def heading(text: str) -> Html:
    return Html(f"<h2>{escape(text)}</h2>")


def paragraph(text: str, warning: bool = False) -> Html:
    return Html(f"<p{' class=warning' * warning}>{escape(text)}</p>")


def facts(values: dict[str, str]) -> Html:
    items = (f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return Html(f"<dl>{''.join(items)}</dl>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return Html(f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>")


def figures(*plots: Figure) -> Html:
    items = (
        f'<figure><img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption><b>{escape(title)}.</b> {escape(caption)}</figcaption></figure>"
        for png, title, caption in plots
    )
    return Html(f"<div class=plots>{''.join(items)}</div>")


def check_report(path: str | os.PathLike, overwrite: bool, *inputs: Any) -> None:
    """Refuse, before any pass, a report that could not be written."""
    check_target(path, FILE, overwrite, [place for place in inputs if isinstance(place, str | os.PathLike)])
    figure_module()


def write_page(path: str | os.PathLike, overwrite: bool, page: Page) -> None:
    text = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(page.title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{STYLE}</style>\n'
        f"<h1>{escape(page.title)}</h1>\n" + "\n".join(page.parts) + "\n</html>\n"
    )
    with staged(path, FILE, overwrite) as place:
        place.write_text(text, encoding="utf-8", errors="replace")
