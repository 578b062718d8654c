"""The result of `transform`, in the container that scikit-learn's `set_output` asks for."""

from typing import Any

import numpy as np
from sklearn.base import TransformerMixin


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
