"""A frame of episodes as a file, or as plain values."""

from numbers import Real
from typing import Any

from streamrobust._io.output import FILE, staged
from streamrobust._io.result_formats import is_text, table_module
from streamrobust._io.tables import write_file

TIMES = "start_time", "stop_time"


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
