"""Results as pandas frames. pandas is imported only when one is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrobust._formats.contents import as_name


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns") and not hasattr(X, "map_partitions")


def lines_frame(lines: np.ndarray, names: Sequence[str]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(lines)
    return frame.assign(column=pd.Index(names).take(lines["column"])) if len(names) else frame


def mask_frame(X: Any, mask: np.ndarray, used: Sequence[str]) -> Any:
    """`used` are the names that the mask's columns were read under."""
    import pandas as pd

    labels = {str(as_name(label)): label for label in X.columns}
    return pd.DataFrame(mask, X.index, pd.Index([labels.get(name, name) for name in used]))


def filled_frame(X: Any, filled: np.ndarray, changed: np.ndarray, used: Sequence[str]) -> Any:
    """A copy of `X`. Only the columns with a `changed` cell become floats."""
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
