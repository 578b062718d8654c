"""What every page begins with: which data it is of, when it was made, and which columns were left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain

from streamrobust._io.sources import Source
from streamrobust._report import page
from streamrobust._report.page import Page
from streamrobust._report.terms import Terms

NAMED = 20  # columns, in one list
KEPT = "shown only as labels"
NO_NUMBERS = "left out for holding no numbers (but text, dates or nothing)"
NOT_CHOSEN = "left out, as not chosen for the model"


def framed(inner: Page, source: Source, roles: Mapping[str, str]) -> Page:
    """`roles` tells, by name, what columns beside the source's own were for, as in "used for the time"."""
    features = source.features or source
    source_name = page.shorten(features.file_name or "Data passed from Python")
    now = datetime.now().astimezone()
    subtitle = f"{source_name} · report made on {now.day} {now:%B %Y at %H:%M %Z}"
    lines = list(_columns(features, roles))
    return replace(inner, subtitle=subtitle, parts=chain([page.box(_size(source), lines)], inner.parts))


def _left_out(source: Source) -> list[str]:
    used = set(source.used)
    return [name for name in source.inventory.names if name not in used] if source.inventory else []


def _size(source: Source) -> str:
    terms = Terms.of(source.image_shape)
    features = source.features or source
    n_left_out = len(_left_out(features))
    rows = terms.rows(source.n_rows)
    if source.image_shape:
        height, width = source.image_shape
        rows += f" ({height:,} high and {width:,} wide)"
    text = f"The {terms.table} has {rows} and {terms.columns(features.n_columns + n_left_out)}."
    return text if n_left_out else f"{text} No {terms.column} was left out."


def _columns(source: Source, roles: Mapping[str, str]) -> Iterator[str]:
    """A line for the columns in use, and one for each reason why others are not."""
    left_out = _left_out(source)
    if not left_out or source.inventory is None:
        return
    by_reason: dict[str, list[str]] = {"examined": list(source.used)}
    for name in left_out:
        reason = NO_NUMBERS if name in source.inventory.not_numbers else NOT_CHOSEN
        by_reason.setdefault(roles.get(name, reason), []).append(name)
    terms = Terms.of(source.image_shape)
    for reason, names in by_reason.items():
        yield f"{terms.columns(len(names))} {reason}: {_listed(names)}."


def _listed(names: Sequence[str]) -> str:
    return page.name_list(range(len(names)), [page.shorten(name) for name in names[:NAMED]], NAMED)
