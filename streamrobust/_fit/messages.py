"""What a fit has to tell the user."""

import numpy as np

from streamrobust._errors import listed
from streamrobust._fit.covariance import Fit
from streamrobust._fit.model import Model
from streamrobust._fit.options import Options
from streamrobust._io.sources import Source
from streamrobust._stats.ties import duplicate_share

INVOLVED = 1e-6  # a column with a smaller standardized weight in a dependence is no part of it


def reason(fit: Fit, options: Options) -> str:
    """Which model held, and why."""
    only_far = "So only far rows, and groups that a gap parts from the rest, were dropped."
    if options.model != "auto":
        return f"model={options.model!r} was asked for." + f" {only_far}" * (options.model != "gaussian")
    if fit.estimate.gaussian:
        return (
            "The kept rows' fourth moments are those of a Gaussian, to within sampling noise. So "
            "corruption at an ordinary distance was searched for too."
        )
    if fit.discrete:
        return f"The rows cannot be Gaussian, since most of them agree in some column. {only_far}"
    return f"No Gaussian fits the rows without dropping honest tails or too many rows. {only_far}"


def remarks(fit: Fit, model: Model, source: Source) -> list[str]:
    """What is odd about the data."""
    messages, d = [], source.n_columns
    if n_missing := source.n_rows - fit.estimate.n_complete:
        messages.append(f"{n_missing:,} of {source.n_rows:,} rows hold NaN or infinity and were left out.")
    if 0.5 < (share := duplicate_share(fit.pilot)) < 1:
        messages.append(
            f"About {share:.0%} of the rows are duplicates of one row, which shrinks the covariance and "
            "blunts the flags. If that row stands for missing data, remove it or set it to NaN."
        )
    if model.frame.rank < d:
        names = source.names or source.columns or range(d)
        messages.append(
            f"The covariance has rank {model.frame.rank} of {d}: {_dependences(model, list(names))}. It "
            "was fitted within that subspace, and precision_ is a pseudo-inverse."
        )
    return messages


def _dependences(model: Model, names: list) -> str:
    deviations = np.sqrt(np.maximum(np.diag(model.covariance), 0))
    weights = abs(model.frame.whitening[:, model.frame.rank :]) * deviations[:, None]
    involved = (weights > INVOLVED * weights.max(0)).any(1)
    kinds = {"constant": deviations == 0, "duplicated or linearly dependent": involved}
    return "; ".join(
        f"the columns {listed(names[j] for j in np.flatnonzero(mask))} are {kind}"
        for kind, mask in kinds.items()
        if mask.any()
    )


def problems(fit: Fit, options: Options) -> list[str]:
    """Why the fit cannot be called converged."""
    messages = []
    if fit.suspect_share > options.max_contamination or fit.estimate.rule.level > 1:
        messages.append(
            f"The fit reached max_contamination={options.max_contamination}: {fit.suspect_share:.2%} of the "
            f"rows stand apart from the rest, and {fit.estimate.dropped_share:.2%} were dropped. If the "
            "others are bad too, the estimate is off: raise max_contamination (it must stay below 0.5)."
        )
    if not fit.finished:
        messages.append(
            f"The filter had not finished within max_passes={options.max_passes}, so bad rows may remain. "
            "Raise max_passes, or raise memory_limit so that more of the work is done on the sample."
        )
    elif not fit.plausible:
        messages.append(
            "The kept rows are not Gaussian, so model='gaussian' may have dropped honest rows. "
            "Use model='auto' or model='heavy-tailed'."
        )
    return messages
