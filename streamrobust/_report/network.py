"""The page about a network."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._fit.sample import draw_sample
from streamrobust._fit.status import Status
from streamrobust._io.sources import Source
from streamrobust._network.network import Network, predictions
from streamrobust._report import page, plots
from streamrobust._report.page import Html
from streamrobust._report.survey import PLOTTED_ROWS

NAMED_COLUMNS = 6  # for each neuron


def network_page(
    network: Network, status: Status, data: Passes, targets: Source | None, names: Sequence[str]
) -> page.Page:
    return page.Page("Network report", _parts(network, status, data, targets, names))


def _parts(
    network: Network, status: Status, data: Passes, targets: Source | None, names: Sequence[str]
) -> Iterator[Html]:
    rows = draw_sample(data, PLOTTED_ROWS / data.source.n_rows, 0, targets).rows.astype(float)
    x = np.ascontiguousarray(rows[:, : len(names)])
    yield page.facts(
        {
            "neurons": f"{len(network.signs)} {network.activation}",
            "weights": f"{np.count_nonzero(network.weights):,} of {network.weights.size:,}",
            "rows fitted": f"{status.n_samples:,}",
            "dropped": f"{status.n_outliers:,}",
            "incomplete": f"{status.n_missing:,}",
            "passes": str(status.n_passes),
        }
    )
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    stages: dict[str, list[float]] = {}
    for entry in status.history:
        stages.setdefault(entry["stage"], []).append(entry["loss"])
    first = status.history[0]
    effects = network.weights * _spreads(x)
    figures = [
        (
            plots.spectrum(np.array(first["spectrum"]), first["edge"]),
            "Spectrum of M2",
            "Each eigenvalue beyond the noise edge shows a neuron.",
        ),
        (
            plots.losses(stages),
            "Loss by pass",
            "The network was first fitted to a sample, so little may be left to gain.",
        ),
        (plots.matrix(effects, names), "Weights", "Each times its column's spread."),
        (plots.matrix(network.weights != 0, names), "Mask", "Black weights are in use."),
    ]
    if targets is not None and len(rows):
        predicted = predictions(network, x)
        y = rows[:, -1]
        low, high = np.quantile(y, [0.05, 0.95])
        middle = (low + high) / 2
        reach = 3 * (high - low)
        shown = (abs(predicted - middle) <= reach) & (abs(y - middle) <= reach)
        plot = plots.scatter(predicted[shown], y[shown], None, ("prediction", "y"))
        caption = (
            f"For {len(y):,} rows drawn at random, of which {(~shown).sum():,} lie far outside the plot."
        )
        figures.append((plot, "y against the prediction", caption))
    yield page.figures(*figures)

    yield page.heading("Neurons")
    yield page.paragraph(f"y = {network.intercept:.6g} + the mean of sign · φ(weights · x + bias).")
    lines = []
    for j, weights in enumerate(network.weights):
        top = [i for i in np.argsort(-abs(effects[j]))[:NAMED_COLUMNS] if weights[i]]
        listed = ", ".join(f"{names[i]} ({weights[i]:+.4g})" for i in top)
        lines.append(
            (
                str(j),
                f"{network.signs[j]:+.0f}",
                f"{network.biases[j]:.4g}",
                str(np.count_nonzero(weights)),
                listed,
            )
        )
    yield page.table(("neuron", "sign", "bias", "weights", "those that matter most"), lines)


def _spreads(x: np.ndarray) -> np.ndarray:
    """Deviations that a few huge values do not inflate."""
    if not len(x):
        return np.ones(x.shape[1])
    return np.clip(x, *np.quantile(x, [0.02, 0.98], axis=0)).std(0)
