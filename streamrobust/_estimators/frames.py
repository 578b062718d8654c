"""Results as pandas frames. pandas is imported only when one is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import as_name
from streamrobust._io.kept import Kept
from streamrobust._io.sources import Source
from streamrobust._io.times import STAMP_COLUMNS, Clock
from streamrobust._io.writers import CAUSES
from streamrobust._monitor.batches import Batches
from streamrobust._monitor.events import Episode


def is_frame(X: Any) -> bool:
    """Whether it is a pandas frame, and not a Dask one."""
    return hasattr(X, "iloc") and hasattr(X, "columns") and not hasattr(X, "map_partitions")


class _Container(TransformerMixin):
    """scikit-learn wraps a subclass's own `transform`, and so puts this one's result in a frame."""

    def transform(self: Any, X: Any, rows: np.ndarray) -> Any:
        return rows


def as_output(estimator: Any, X: Any, result: Any) -> Any:
    """The result of `transform(X)`, in the container that the estimator's `set_output` asks for.

    A frame is a table in memory. So a lazy result is computed for it, and an image's pixels are its rows.
    """
    width = result.shape[-1]
    asks_for_frame = not isinstance(_Container.transform(estimator, None, np.empty((0, width))), np.ndarray)
    if not asks_for_frame:
        return result
    return _Container.transform(estimator, X, np.asarray(result).reshape(-1, width))


def lines_frame(lines: np.ndarray, names: Sequence[str]) -> Any:
    """The result of `explain`, with words for the causes and any names for the columns."""
    import pandas as pd

    frame = pd.DataFrame(lines).assign(cause=pd.Categorical.from_codes(lines["cause"], CAUSES))
    return frame.assign(column=pd.Index(names).take(lines["column"])) if len(names) else frame


def batches_frame(batches: Batches, labels: np.ndarray) -> Any:
    """The result of `compare`, and `batches_`."""
    import pandas as pd

    at_fault = (labels[columns[columns >= 0]].tolist() for columns in batches.columns)
    return pd.DataFrame(
        {
            "start": batches.bounds[:-1],
            "stop": batches.bounds[1:],
            "score": batches.scores,
            "odd": batches.odd,
            "columns": np.fromiter(at_fault, object, len(batches.scores)),
        }
    )


def with_ends(batches: Any, kept: Kept | None) -> Any:
    """Lines of a `batches_frame`, with each kept column's cells in their first and last rows."""
    if kept is None:
        return batches
    import pandas as pd

    ends = {}
    for name, cells in batch_ends(batches, kept).items():
        # pandas' own integers stay exact beside an empty cell.
        are_gappy_integers = cells.null_count and pyarrow(".types").is_integer(cells.type)
        column = cells.to_pandas(types_mapper=pd.ArrowDtype if are_gappy_integers else None)
        ends[name] = column.set_axis(batches.index)
    return batches.assign(**ends)


def batch_ends(batches: Any, kept: Kept) -> dict[str, Any]:
    """Arrow's arrays `first_NAME` and `last_NAME` for each kept column, with a cell for each line."""
    count = len(batches)
    if count:
        numbers = np.concatenate([batches["start"], batches["stop"] - 1])
        columns = next(kept.rows(numbers).typed().batches())
    else:
        columns = [pyarrow().nulls(0) for _ in kept.names]
    ends = {}
    for name, column in zip(kept.names, columns, strict=True):
        ends[f"first_{name}"] = column[:count]
        ends[f"last_{name}"] = column[count:]
    return ends


def episodes_frame(episodes: Sequence[Episode], labels: np.ndarray, clock: Clock | None) -> Any:
    import pandas as pd

    columns: dict[str, Any] = {
        "start": np.array([episode.start for episode in episodes], int),
        "stop": np.array([episode.stop for episode in episodes], int),
    }
    if clock is not None:
        stamps = np.reshape([(one.first_stamp, one.last_stamp) for one in episodes], (-1, 2, STAMP_COLUMNS))
        columns["start_time"] = clock.times(stamps[:, 0])
        columns["stop_time"] = clock.times(stamps[:, 1])
    at_fault = (labels[list(episode.columns)].tolist() for episode in episodes)
    columns["kind"] = pd.Series([episode.kind for episode in episodes], dtype=str)
    columns["peak"] = np.array([episode.peak for episode in episodes], float)
    columns["columns"] = np.fromiter(at_fault, object, len(episodes))
    return pd.DataFrame(columns)


def as_mask(X: Any, source: Source, mask: Any) -> Any:
    """The mask of cells; as a frame if `X`, from which `source` was opened, is one."""
    if not is_frame(X):
        return mask
    import pandas as pd

    labels = {str(as_name(label)): label for label in X.columns}
    return pd.DataFrame(mask, X.index, pd.Index([labels.get(name, name) for name in source.used]))
