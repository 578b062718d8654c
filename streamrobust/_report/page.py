"""HTML parts. Every text is escaped here, so no caller can forget to."""

import base64
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, NewType

from streamrobust._errors import BadValueError
from streamrobust._formats.suffixes import foreign_suffix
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
td { vertical-align: top; white-space: nowrap } td:last-child { white-space: pre-line; min-width: 9em }
.wide { overflow-x: auto; margin: 1rem 0 } summary { cursor: pointer; color: #2f6db0 }
.subtitle { margin-top: 0; color: #566170; overflow-wrap: anywhere }
.box { border-left: 4px solid #d8dde3; padding-left: 1rem; overflow-wrap: anywhere }
.box ul { margin: 0; padding-left: 1.2rem }
.lead { font-size: 17px; overflow-wrap: anywhere }
.map td, .map td:last-child { width: 24px; min-width: 24px; padding: 0; border: 2px solid white }
.map td { text-align: center; font-size: 12px; vertical-align: middle; print-color-adjust: exact }
.map th { border: 0; font-weight: normal; font-size: 13px; white-space: nowrap; padding: 0 .5rem 0 0 }
.map th[scope=col] { vertical-align: bottom; padding: 0 0 .3rem }
.map th[scope=col] span { writing-mode: vertical-rl; rotate: 180deg; margin-left: 3px }
.usual { background: #e8ebef } .gap { background: white }
.high { background: #f5b79d } .low { background: #a9c8ea }
.high.far { background: #c2410f; color: white } .low.far { background: #245c99; color: white }
.note { color: #566170; font-size: 13px }
.labelled { position: relative } .labelled img { display: block }
figcaption.title { font-size: 15px; color: inherit }
.labelled span { position: absolute; left: 14%; right: 0; font-size: 13px; line-height: 1.8 }
.labelled span { white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
.warning { background: #fff4e0; padding: .5rem 1rem; border-radius: 6px; overflow-wrap: anywhere }
details { margin: .4rem 0 } details .wide { margin: .4rem 0 }
@media print, (max-width: 640px) {
  body { font-size: 13px; margin: 1rem auto } .lead { font-size: 15px } dd { font-size: 16px }
  th, td { padding-right: .5rem } td { white-space: normal } td:last-child { min-width: 0 }
}
@media (max-width: 640px) { table { font-size: 11px } }
@page { margin: 14mm 10mm }
@media print {
  body { print-color-adjust: exact } .wide { overflow: visible } td { overflow-wrap: break-word }
  .plots { grid-template-columns: 1fr 1fr } .map td, .map td:last-child { width: 17px; min-width: 17px }
  figure, tr, dl, details, .map { break-inside: avoid } h2, h2 + p, summary { break-after: avoid }
  details::details-content { content-visibility: visible } summary { list-style: none }
}
"""
LONGEST = 80  # characters of a user's name or cell are shown
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Page:
    title: str
    parts: Iterable[Html]
    subtitle: str = ""


def heading(text: str) -> Html:
    return Html(f"<h2>{escape(text)}</h2>")


def paragraph(text: str, kind: Literal["plain", "lead", "note", "warning"] = "plain") -> Html:
    return Html(f"<p class={kind}>{escape(text)}</p>")


def box(text: str, lines: Sequence[str]) -> Html:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return Html(f"<div class=box>{escape(text)}<ul>{items}</ul></div>")


def details(title: str, part: Html, is_open: bool = False) -> Html:
    tag = "<details open>" if is_open else "<details>"
    return Html(f"{tag}<summary>{escape(title)}</summary>{part}</details>")


def shorten(text: str, longest: int = LONGEST) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def name_list(columns: Sequence[int], names: Sequence[str], most: int = 20) -> str:
    """The columns' names, as in "a, b and 3 more"."""
    words = [names[j] for j in columns[:most]]
    if len(columns) > most:
        words.append(f"{len(columns) - most:,} more")
    first = ", ".join(words[:-1])
    last = words[-1] if words else ""
    return f"{first} and {last}" if first and last else first or last


def number(value: float, unit: float = math.inf) -> str:
    """With four digits; or with more, up to the decimal point or to a tenth of the `unit`."""
    if not math.isfinite(value):
        return "–"
    digits = 4
    for finest in unit / 10, 1.0:
        if finest > 0 and 1 < abs(float(value)) / float(finest) < 1e14:
            digits = max(digits, math.floor(math.log10(abs(value) / finest)) + 1)
    return f"{value:,.{digits}g}"


def share(part: float, whole: float) -> str:
    return "under 0.1%" if 0 < part < whole / 1000 else f"{part / whole:.1%}"


def facts(values: dict[str, str]) -> Html:
    items = (f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return Html(f"<dl>{''.join(items)}</dl>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    def line(tag: str, cells: Sequence[str]) -> str:
        content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr>{content}</tr>"

    body = "".join(line("td", row) for row in rows)
    return Html(f"<div class=wide><table><thead>{line('th', header)}</thead>{body}</table></div>")


def table_of(columns: Mapping[str, Sequence[str]]) -> Html:
    return table(list(columns), zip(*columns.values(), strict=True))


def cell_map(
    columns: Sequence[str], rows: Sequence[str], cells: Iterable[Iterable[tuple[str, str, str]]]
) -> Html:
    """Each cell has its classes, its sign, and a hint for the pointer."""
    lines = ["<th></th>" + "".join(f"<th scope=col><span>{escape(name)}</span></th>" for name in columns)]
    for label, row in zip(rows, cells, strict=True):
        parts = (
            f'<td class="{escape(classes)}" title="{escape(hint)}">{escape(sign)}</td>'
            for classes, sign, hint in row
        )
        lines.append(f"<th scope=row>{escape(label)}</th>{''.join(parts)}")
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return Html(f"<div class=wide><table class=map>{body}</table></div>")


def figures(*plots: Figure) -> Html:
    return Html(f"<div class=plots>{''.join(map(wide_figure, plots))}</div>")


def wide_figure(plot: Figure) -> Html:
    png, title, caption = plot
    text = f"<figcaption><b>{escape(title)}.</b> {escape(caption)}</figcaption>"
    return Html(f"<figure>{_image(png, title)}{text}</figure>")


def labelled_figures(plots: Iterable[tuple[bytes, str, Sequence[tuple[str, float]]]]) -> Html:
    """Each has an image, a title, and texts to write over the image, at these shares of its height."""
    items = []
    for png, title, labels in plots:
        texts = "".join(f'<span style="top: {top:.1%}">{escape(text)}</span>' for text, top in labels)
        items.append(
            f"<figure><figcaption class=title><b>{escape(title)}</b></figcaption>"
            f"<div class=labelled>{_image(png, title)}{texts}</div></figure>"
        )
    return Html(f"<div class=plots>{''.join(items)}</div>")


def _image(png: bytes, title: str) -> Html:
    return Html(f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">')


def check_report(path: str | os.PathLike, overwrite: bool, *inputs: Any) -> None:
    """Refuse, before any pass, a report that could not be written."""
    check_report_path(path, overwrite, *inputs)
    figure_module()


def check_report_path(path: str | os.PathLike, overwrite: bool, *inputs: Any) -> None:
    suffix = foreign_suffix(os.fspath(path))
    if suffix is not None and suffix.lower() not in (".html", ".htm"):
        raise BadValueError(f"A report is an HTML page, and cannot be a {suffix} file. Name it .html.")
    check_target(path, FILE, overwrite, [place for place in inputs if isinstance(place, str | os.PathLike)])


def write_page(path: str | os.PathLike, overwrite: bool, page: Page) -> None:
    text = (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(page.title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{STYLE}</style>\n'
        f"<h1>{escape(page.title)}</h1><p class=subtitle>{escape(page.subtitle)}</p>\n"
        + "\n".join(page.parts)
        + "\n</html>\n"
    )
    with staged(path, FILE, overwrite) as place:
        place.write_text(text, encoding="utf-8", errors="replace")
