"""Results as pandas frames. pandas is imported only when one is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import as_name
from streamrobust._io.kept import Kept
from streamrobust._io.sources import Source
from streamrobust._io.writers import CAUSES
from streamrobust._monitor.batches import Batches


def is_frame(X: Any) -> bool:
    """Whether it is a pandas frame, and not a Dask one."""
    return hasattr(X, "iloc") and hasattr(X, "columns") and not hasattr(X, "map_partitions")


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


def as_mask(X: Any, source: Source, mask: Any) -> Any:
    """The mask of cells; as a frame if `X`, from which `source` was opened, is one."""
    if not is_frame(X):
        return mask
    import pandas as pd

    labels = {str(as_name(label)): label for label in X.columns}
    return pd.DataFrame(mask, X.index, pd.Index([labels.get(name, name) for name in source.used]))
