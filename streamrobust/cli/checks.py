"""Refuse a mistyped path or option at once. Of the numerical libraries, that needs only NumPy."""

import os
from collections.abc import Callable
from pathlib import Path

KindCheck = Callable[[str], None]  # refuses a kind of model that the command cannot use


def check_inputs(*locations: str | None) -> None:
    """A path may go on within a file, as to a sheet. Whether a URL exists is left to its reader."""
    from streamrobust._formats.locations import is_url, no_such_path
    from streamrobust._io.output import normal_location

    for location in locations:
        if location is None or is_url(normal_location(location)):
            continue
        path = Path(normal_location(location))
        if not os.path.exists(path) and not any(map(os.path.isfile, path.parents)):
            raise no_such_path(location)


def check_model(location: str, check_kind: KindCheck) -> None:
    """A model at a URL, or one whose metadata is damaged, is left to `load_model`."""
    from streamrobust._formats.locations import is_url, reaching
    from streamrobust._io.output import locate
    from streamrobust._io.store_keys import MARK, ROOT, read_attributes, read_metadata
    from streamrobust._store.document import VERSIONS, not_a_model

    check_inputs(location)
    if is_url(location):
        return
    filesystem, path = locate(location)
    with reaching(location):
        is_damaged = filesystem.exists(f"{path}/{ROOT}") and not read_metadata(filesystem, path)
        kind = str(read_attributes(filesystem, path).get(MARK))
    if kind in VERSIONS:
        check_kind(kind)
    elif not is_damaged:
        raise not_a_model(location)


def check_outputs(out: str, kind: str, report: str | None, overwrite: bool, *inputs: str | None) -> None:
    """Those of a fit."""
    from streamrobust._io.output import check_target

    check_target(out, kind, overwrite, filter(None, inputs))
    if report is not None:
        from streamrobust._report.page import check_report_path

        check_report_path(report, overwrite, out, *inputs)


def check_result(out: str, store_kind: str, overwrite: bool, *inputs: str) -> None:
    """An output with an entry for each row, whose suffix chooses the format."""
    from streamrobust._io.output import check_target
    from streamrobust._io.result_formats import result_kind

    check_target(out, result_kind(out, store_kind), overwrite, inputs)


def check_limit(memory_limit: str | None) -> None:
    """None stands for the model's own."""
    from streamrobust._engine.memory import parse_memory

    if memory_limit:
        parse_memory(memory_limit)


def check_plots(report: str | None) -> None:
    """Refuse a report before the work if matplotlib is missing. That import is slow, so this comes last."""
    if report is not None:
        from streamrobust._report.plots import figure_module

        figure_module()
