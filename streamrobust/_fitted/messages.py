"""What a fit has to tell the user."""

import numpy as np

from streamrobust._core.ties import HANDFUL
from streamrobust._errors import listed
from streamrobust._fit.columns import gappy_columns
from streamrobust._fit.driver import Fit
from streamrobust._fit.options import Options
from streamrobust._fit.plan import Plan
from streamrobust._fit.state import State
from streamrobust._fitted.covariance import unreachable_rate
from streamrobust._model.model import Model

INVOLVED = 1e-6  # a column with a smaller standardized weight in a dependence is no part of it
MANY = 0.05  # of the rows; leaving out fewer incomplete ones seldom matters


def reason(state: State, options: Options) -> str:
    """Which model held, and what follows from that."""
    if state.scorer.rule.wide:
        return (
            "The rows are too few for their columns to be tested for a law. So they were whitened under a "
            "ridge, and dropped only if they lie far out, or in a group that stands far apart."
        )
    if state.gaussian:
        why = "The kept rows have a Gaussian's third and fourth moments, to within sampling noise"
        what = "So the cuts were placed by that law, and the estimates corrected for them."
    else:
        why = "The kept rows are not Gaussian"
        what = "So their tails were kept as far as their bulk accounts for them."
    return f"{why if options.model == 'auto' else f'model={options.model!r} was asked for'}. {what}"


def remarks(fit: Fit, model: Model, plan: Plan) -> list[str]:
    """What is odd about the data."""
    messages = []
    d = len(plan.labels)
    n_rows = plan.n_rows
    n_missing = n_rows - fit.estimate.tally.n_counted
    if n_missing and model.uses_gaps:
        messages.append(f"{n_missing:,} of {n_rows:,} rows have no values and were left out.")
    elif n_missing:
        advice = " That may bias the estimates: nan_policy='use' lets such rows count."
        advice = advice if n_missing > MANY * n_rows else ""
        messages.append(
            f"{n_missing:,} of {n_rows:,} rows hold NaN or infinity and were left out. "
            f"{gappy_columns(fit.gaps, plan.labels)}.{advice}"
        )
    if model.own_whitener.rank < d:
        why = _dependences(model, list(plan.labels))
        messages.append(
            f"The covariance has rank {model.own_whitener.rank} of {d}: {why}. It "
            "was fitted within that subspace, and precision_ is a pseudo-inverse."
        )
    return messages + fit.findings.remarks + unreachable_rate(model, plan.options.false_alarm_rate)


def _dependences(model: Model, names: list) -> str:
    deviations = np.sqrt(np.maximum(np.diag(model.covariance), 0))
    weights = abs(model.own_whitener.whitening[:, model.own_whitener.rank :]) * deviations[:, None]
    involved = (weights > INVOLVED * weights.max(0)).any(1)
    kinds = {"constant": deviations == 0, "duplicated or linearly dependent": involved}
    return "; ".join(
        f"the columns {listed(names[j] for j in np.flatnonzero(mask))} are {kind}"
        for kind, mask in kinds.items()
        if mask.any()
    )


def problems(fit: Fit, plan: Plan) -> list[str]:
    """Why the fit cannot be called converged."""
    options = plan.options
    findings = fit.findings
    messages = (
        _too_many_new(fit, options)
        if fit.state.n_counted > fit.estimate.tally.n_counted
        else _too_many(fit, plan)
    )
    messages += _unfinished(fit, options)
    if not findings.finished:
        messages.append(
            f"The filter had not finished within max_passes={options.max_passes}, so bad rows may remain. "
            "Raise max_passes, or raise memory_limit so that more of the work is done on the sample."
        )
    elif not findings.settled:
        messages.append(
            f"The search was still finding groups after {len(findings.history)} rounds, so bad rows may "
            "remain. See clusters_, and set min_separation to the distance from which a group is to be "
            "dropped."
        )
    elif not findings.plausible:
        messages.append(
            "The kept rows are not Gaussian, so model='gaussian' may have dropped honest rows. "
            "Use model='auto' or model='heavy-tailed'."
        )
    return messages


def _too_many(fit: Fit, plan: Plan) -> list[str]:
    most = plan.options.max_contamination
    apart = max(fit.findings.apart, fit.estimate.apart)
    if apart <= most and fit.state.scorer.rule.level <= 1:
        return []
    message = (
        f"The fit reached max_contamination={most}: {apart:.2%} of the rows stand apart from the rest, and "
        f"{fit.estimate.tally.dropped_share:.2%} were dropped. If the others are bad too, the estimate is "
        "off: see clusters_, and raise max_contamination (it must stay below 0.5)."
    )
    columns = [plan.labels[j] for j in fit.findings.wild_columns]
    if columns:
        message += (
            f" The columns {listed(columns)} hold far values, such as bad cells or a code for no data, in "
            "too many rows to drop. Set flag_cells=True, set such values to NaN, or list a code in "
            "missing_values."
        )
    return [message]


def _too_many_new(fit: Fit, options: Options) -> list[str]:
    tally = fit.estimate.tally
    if tally.n_dropped <= options.max_contamination * tally.n_counted + HANDFUL:
        return []
    return [
        f"{tally.n_dropped:,} of the {tally.n_counted:,} new rows stand apart from the earlier ones and "
        f"were left out, which is more than max_contamination={options.max_contamination}. If the "
        "process has changed for good, fit the model again on rows since then."
    ]


def _unfinished(fit: Fit, options: Options) -> list[str]:
    messages = []
    if not fit.estimate.settled:
        messages.append(
            "The estimates were still moving as the gaps were filled in. Raise max_passes if that stopped "
            "the fit; or else leave out the columns with the most gaps."
        )
    batches = fit.estimate.batches
    n_odd = 0 if batches is None else batches.odd.sum() - batches.n_only_empty
    if batches is not None and n_odd > len(batches.left_out):
        messages.append(
            f"Only {len(batches.left_out):,} of the {n_odd:,} odd batches were left out, within "
            f"max_contamination={options.max_contamination} and max_passes={options.max_passes}. See "
            "batches_, and raise those."
        )
    return messages
