"""The document of a `Monitor`.

It has `parts`, as a covariance model has. A *pair* is a row's watched columns, followed by those of the row
before. The other attributes are within `monitor`:

    n_columns, columns      the table's width, and the positions of the watched columns
    [steps]                 the steps of those that are tied
    [pair_location], [pair_covariance], weight, squares
                            the healthy pairs' moments, and the sums of their weights and squared weights
    radius2                 the squared distance beyond which a pair is not counted
    [level_counts], n_calibrated
                            a histogram of the healthy rows' levels, and the number of rows behind it
    [period_sizes], [longest_runs]
                            some periods of healthy rows, and each column's longest runs of equal and of empty
                            cells in them
    [run_limits]            the lengths from which a run is a fault
    longest_step            the seconds beyond which two rows are not joined
    date_format             that of the fitted times, such as `%d/%m/%Y`, if they were text that told it
"""

import numpy as np

from streamrobust._fit.pooled import Pooled
from streamrobust._fit.series.healthy import Healthy
from streamrobust._fitted.monitor import FittedMonitor
from streamrobust._monitor.calibration import Calibration
from streamrobust._monitor.runs import Runs
from streamrobust._store.document import Document, infinite_if_null, null_if_infinite
from streamrobust._store.schema.header import decode_header, encode_header


def encode(fitted: FittedMonitor) -> Document:
    healthy = fitted.healthy
    arrays = {
        "pair_location": healthy.pooled.location,
        "pair_covariance": healthy.pooled.covariance,
        "steps": healthy.steps,
        "period_sizes": healthy.runs.sizes,
        "longest_runs": healthy.runs.longest,
        "run_limits": healthy.limits,
        "level_counts": healthy.calibration.counts,
    }
    attributes = encode_header(fitted)
    attributes["parts"] = list(fitted.parts)
    attributes["monitor"] = {
        "n_columns": healthy.n_columns,
        "columns": healthy.columns.tolist(),
        "longest_step": null_if_infinite(healthy.longest_step),
        "weight": healthy.pooled.weight,
        "squares": healthy.pooled.squares,
        "radius2": healthy.radius2,
        "n_calibrated": healthy.calibration.n_rows,
        "date_format": fitted.date_format,
    }
    return Document(arrays, attributes)


def decode(document: Document) -> FittedMonitor:
    arrays, attributes = document
    own = attributes["monitor"]
    healthy = Healthy(
        n_columns=own["n_columns"],
        columns=np.array(own["columns"], int),
        steps=arrays["steps"],
        longest_step=infinite_if_null(own["longest_step"]),
        runs=Runs(arrays["period_sizes"], arrays["longest_runs"]),
        limits=arrays["run_limits"],
        pooled=Pooled(arrays["pair_location"], arrays["pair_covariance"], own["weight"], own["squares"]),
        radius2=own["radius2"],
        calibration=Calibration(arrays["level_counts"], own["n_calibrated"]),
    )
    parts = tuple(attributes["parts"])
    return FittedMonitor(decode_header(attributes), parts, healthy, healthy.watch(), own["date_format"])
