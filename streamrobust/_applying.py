"""What the `apply` and `convert` commands do."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamrobust._covariance.estimator import RobustCovariance
from streamrobust._engine.progress import Reporter
from streamrobust._engine.storing import store_rows
from streamrobust._io.output import FILE, MARK, staged
from streamrobust._io.sources import Source
from streamrobust._io.writers import TABLE_SUFFIXES, table_module
from streamrobust._network.estimator import ShallowNetRegressor
from streamrobust._network.network import results

RESULT_KIND, TABLE_KIND = "result", "converted table"
FORMAT_VERSION = 1


def result_kind(out: str) -> str:
    if Path(out).suffix.lower() not in TABLE_SUFFIXES:
        return RESULT_KIND
    table_module()
    return FILE


def write_results(
    model: RobustCovariance | ShallowNetRegressor,
    source: Source,
    out: str,
    overwrite: bool,
    limit: int,
    report: Reporter,
) -> Counter[str]:
    """Write a result for each row, and return the counts of the outliers and the incomplete rows."""
    attributes: dict[str, Any] = {MARK: RESULT_KIND, "format_version": FORMAT_VERSION}
    if isinstance(model, RobustCovariance):
        attributes["offset"], function = model.offset_, model._model.results
    else:
        function = partial(results, model.network_)
    with staged(out, result_kind(out), overwrite) as place:
        if result_kind(out) == RESULT_KIND:
            return store_rows(source, function, place, attributes, limit, report)[1]
        # Chunks finish in any order, and a file must be written in order.
        with tempfile.TemporaryDirectory(dir=place.parent) as folder:
            writer, counts = store_rows(source, function, folder, attributes, limit, report)
            writer.export(place, Path(out).suffix.lower())
            return counts


def write_copy(source: Source, out: str, overwrite: bool, limit: int, report: Reporter) -> None:
    attributes: dict[str, Any] = {MARK: TABLE_KIND, "format_version": FORMAT_VERSION}
    if source.names:
        attributes["columns"] = list(source.names)
    with staged(out, TABLE_KIND, overwrite) as place:
        store_rows(source, np.asarray, place, attributes, limit, report)
