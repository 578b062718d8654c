"""A frame of episodes as a file, or as plain values."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from streamrobust._errors import BadValueError
from streamrobust._formats.locations import shown
from streamrobust._io.output import FILE, check_target, staged
from streamrobust._io.tables import is_text, output_kind, table_module, write_file

TIMES = "start_time", "stop_time"


def check_episodes_target(out: str, overwrite: bool, inputs: Sequence[str]) -> None:
    if output_kind(out, "") != FILE:
        raise BadValueError(
            f"Episodes cannot be written to {shown(out)}. End the name with .csv, .tsv or .parquet; or for "
            "JSON, use --json."
        )
    check_target(out, FILE, overwrite, inputs)


def plain_time(time: Any) -> Any:
    """A number stays a number. Any other time becomes text, with its offset from UTC if it has a zone."""
    return time if isinstance(time, Real) else str(time)


def write_episodes(episodes: Any, out: str, overwrite: bool) -> None:
    """In a text file, the columns at fault share one cell."""
    pa = table_module()
    at_fault = [[str(label) for label in labels] for labels in episodes["columns"]]
    arrays = {name: pa.array(episodes[name]) for name in episodes.columns if name != "columns"}
    arrays["kind"] = pa.array(episodes["kind"].tolist(), "string")
    if is_text(out):
        arrays["columns"] = pa.array([", ".join(labels) for labels in at_fault], "string")
        for name in set(TIMES) & set(arrays):
            arrays[name] = pa.array([plain_time(time) for time in episodes[name]])
    else:
        arrays["columns"] = pa.array(at_fault, pa.list_(pa.string()))
    with staged(out, FILE, overwrite) as place:
        write_file(place, out, list(arrays), lambda: iter([list(arrays.values())]))
