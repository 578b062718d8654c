"""Corruption that shows only in whole batches."""

from measure import Table, fit

from streamrobust.datasets import make_corrupted


def batches(scale: float) -> Table:
    """100,000 × 32, of which the last tenth is a spike. Errors are over the oracle's."""
    yield "spike at", "plain covariance", "a fit", "with `batch_size=1000`", "odd batches"
    for size in 2, 2.5, 3, 4:
        data = make_corrupted(max(int(100_000 * scale), 20_000), 32, size=size, random_state=0)
        model = fit(data.X, batch_size=1000)
        estimates = data.plain_covariance(), fit(data.X).covariance_, model.covariance_
        errors = (f"{data.error(one) / data.error(data.oracle_covariance()):.2f}" for one in estimates)
        yield f"±{size}", *errors, f"{model.batches_['odd'].sum()} of {len(model.batches_)}"


TABLES = (batches,)
