"""The attributes that every kind of model has.

streamrobust    the kind of model
format_version  its format
params          the estimator's options
feature_names   the columns' names, if they have any
reading         the options of `open_data` that were given. If columns were chosen from a file without
                names, also their `positions` and the file's `width`.
fitted          attributes of the estimator, such as `n_samples_` and `converged_`
notes           for the report: the fit's `warnings`, and a covariance model's `reason` for its `model_`
arrays          the names of the arrays
"""

from streamrobust._fit.status import Status
from streamrobust._fitted.base import Fitted, Header
from streamrobust._io.reading import Reading
from streamrobust._store.document import VERSIONS, Attributes


def encode_header(fitted: Fitted) -> Attributes:
    """The keys of `params` and `reading` are public: the options of the estimator and of `open_data`."""
    header = fitted.header
    status = header.status
    return {
        "format_version": VERSIONS[fitted.KIND],
        "params": header.params,
        "feature_names": list(header.feature_names),
        "reading": header.reading.given(),
        "fitted": {
            "converged_": status.converged,
            "n_samples_": status.n_samples,
            "n_outliers_": status.n_outliers,
            "n_missing_": status.n_missing,
            "n_passes_": status.n_passes,
            "history_": status.history,
        },
        "notes": {"warnings": status.warnings},
    }


def decode_header(attributes: Attributes) -> Header:
    fitted = attributes["fitted"]
    status = Status(
        converged=fitted["converged_"],
        n_samples=fitted["n_samples_"],
        n_outliers=fitted["n_outliers_"],
        n_missing=fitted["n_missing_"],
        n_passes=fitted["n_passes_"],
        history=fitted["history_"],
        warnings=attributes["notes"]["warnings"],
    )
    return Header(
        params=attributes["params"],
        status=status,
        feature_names=tuple(attributes["feature_names"]),
        reading=Reading.of(**attributes["reading"]),
    )
