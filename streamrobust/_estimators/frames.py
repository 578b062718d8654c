"""Results as pandas frames. pandas is imported only when one is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrobust._formats.contents import as_name
from streamrobust._io.sources import Source
from streamrobust._io.writers import CAUSES
from streamrobust._monitor.batches import Batches


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns") and not hasattr(X, "map_partitions")


def lines_frame(lines: np.ndarray, names: Sequence[str]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(lines).assign(cause=pd.Categorical.from_codes(lines["cause"], CAUSES))
    return frame.assign(column=pd.Index(names).take(lines["column"])) if len(names) else frame


def batches_frame(batches: Batches, labels: np.ndarray) -> Any:
    import pandas as pd

    at_fault = (labels[columns[columns >= 0]].tolist() for columns in batches.columns)
    columns, bounds = np.fromiter(at_fault, object, len(batches.scores)), batches.bounds
    return pd.DataFrame(
        {
            "start": bounds[:-1],
            "stop": bounds[1:],
            "score": batches.scores,
            "odd": batches.odd,
            "columns": columns,
        }
    )


def as_mask(X: Any, source: Source, mask: Any) -> Any:
    """A frame if `X`, which `source` is of, is one."""
    if not is_frame(X):
        return mask
    import pandas as pd

    labels = {str(as_name(label)): label for label in X.columns}
    return pd.DataFrame(mask, X.index, pd.Index([labels.get(name, name) for name in source.used]))


def as_filled(X: Any, source: Source, filled: Any) -> Any:
    """Likewise, and then a copy of `X`. Only the columns with a changed cell become floats."""
    if not is_frame(X):
        return filled
    own, used = source.features or source, source.used
    changed = filled != own.read(0, own.n_rows)[:, own.columns or slice(None)]
    result, names = X.copy(), np.array(used, object)
    earlier: dict[str, int] = {}
    for position, label in enumerate(X.columns):
        name = str(as_name(label))
        if len(same := np.flatnonzero(names == name)) > (count := earlier.get(name, 0)):
            earlier[name] = count + 1
            if changed[:, same[count]].any():
                result.isetitem(position, filled[:, same[count]])
        elif f"{name}[0]" in used:  # a column of vectors
            parts = [j for j, part in enumerate(used) if part.rpartition("[")[0] == name]
            result.isetitem(position, np.fromiter(filled[:, parts], object, len(filled)))
    return result
