"""What a fit has to tell the user."""

import numpy as np

from streamrobust._errors import listed
from streamrobust._fit.columns import gappy_columns, row_numbers
from streamrobust._fit.covariance import Fit
from streamrobust._fit.model import Model
from streamrobust._fit.options import Options
from streamrobust._io.sources import Source

INVOLVED = 1e-6  # a column with a smaller standardized weight in a dependence is no part of it
MANY = 0.05  # of the rows; leaving out fewer incomplete ones seldom matters


def reason(fit: Fit, options: Options) -> str:
    """Which model held, and what follows from that."""
    if fit.verdict.gaussian:
        why = "The kept rows have a Gaussian's third and fourth moments, to within sampling noise"
        what = "So the cuts were placed by that law, and the estimates corrected for them."
    else:
        why = "The kept rows are not Gaussian"
        what = "So their tails were kept, and rows were dropped only across a valley."
    return f"{why if options.model == 'auto' else f'model={options.model!r} was asked for'}. {what}"


def remarks(fit: Fit, model: Model, source: Source) -> list[str]:
    """What is odd about the data."""
    messages, d = [], source.n_columns
    if (n_missing := source.n_rows - fit.estimate.tally.n_counted) and model.uses_gaps:
        messages.append(f"{n_missing:,} of {source.n_rows:,} rows have no values and were left out.")
    elif n_missing:
        advice = " That may bias the estimates: nan_policy='use' lets such rows count."
        messages.append(
            f"{n_missing:,} of {source.n_rows:,} rows hold NaN or infinity and were left out. "
            f"{gappy_columns(fit.gaps, source.labels)}." + advice * (n_missing > MANY * source.n_rows)
        )
    sample = fit.found.rows.sample
    messages += row_numbers(sample.rows[sample.even], source.n_rows - n_missing, source.n_rows, source.labels)
    if 0.5 < (share := (sample.rows[sample.even] == sample.marginals.medians).all(1).mean()) < 1:
        messages.append(
            f"About {share:.0%} of the rows are duplicates of one row, which shrinks the covariance and "
            "blunts the flags. If that row stands for missing data, remove it or set it to NaN."
        )
    if model.whitener.rank < d:
        why = _dependences(model, list(source.labels))
        messages.append(
            f"The covariance has rank {model.whitener.rank} of {d}: {why}. It "
            "was fitted within that subspace, and precision_ is a pseudo-inverse."
        )
    return messages


def _dependences(model: Model, names: list) -> str:
    deviations = np.sqrt(np.maximum(np.diag(model.covariance), 0))
    weights = abs(model.whitener.whitening[:, model.whitener.rank :]) * deviations[:, None]
    involved = (weights > INVOLVED * weights.max(0)).any(1)
    kinds = {"constant": deviations == 0, "duplicated or linearly dependent": involved}
    return "; ".join(
        f"the columns {listed(names[j] for j in np.flatnonzero(mask))} are {kind}"
        for kind, mask in kinds.items()
        if mask.any()
    )


def problems(fit: Fit, options: Options, source: Source) -> list[str]:
    """Why the fit cannot be called converged."""
    messages, tally = [], fit.estimate.tally
    dropped = tally.n_dropped / tally.n_counted
    if fit.verdict.apart > options.max_contamination or fit.estimate.judge.rule.level > 1:
        messages.append(
            f"The fit reached max_contamination={options.max_contamination}: {fit.verdict.apart:.2%} of the "
            f"rows stand apart from the rest, and {dropped:.2%} were dropped. If the others are bad too, the "
            "estimate is off: see clusters_, and raise max_contamination (it must stay below 0.5)."
        )
    if columns := [source.labels[j] for j in fit.verdict.wild_columns]:
        messages[-1] += (
            f" The columns {listed(columns)} hold far values, such as bad cells or a code for no data, in "
            "too many rows to drop. Set flag_cells=True, set such values to NaN, or list a code in "
            "missing_values."
        )
    if not fit.estimate.settled:
        messages.append(
            "The estimates were still moving as the gaps were filled in. Raise max_passes if that stopped "
            "the fit; or else leave out the columns with the most gaps."
        )
    if not fit.finished:
        messages.append(
            f"The filter had not finished within max_passes={options.max_passes}, so bad rows may remain. "
            "Raise max_passes, or raise memory_limit so that more of the work is done on the sample."
        )
    elif not fit.found.settled:
        messages.append(
            f"The search was still finding groups after {len(fit.history)} rounds, so bad rows may remain. "
            "See clusters_, and set min_separation to the distance from which a group is to be dropped."
        )
    elif not fit.verdict.plausible:
        messages.append(
            "The kept rows are not Gaussian, so model='gaussian' may have dropped honest rows. "
            "Use model='auto' or model='heavy-tailed'."
        )
    return messages
