"""What the report says about skewed columns."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._model.model import Model
from streamrobust._report.page import name_list
from streamrobust._report.survey import Survey
from streamrobust._search.normalizing import skewed_columns

NAMED = 6  # columns, in a sentence


def about_skew(model: Model, survey: Survey, names: Sequence[str]) -> Iterator[str]:
    """A paragraph on the columns that were transformed, or else on any that call for it."""
    if model.transform:
        columns = _some(list(model.transform.powers), names)
        yield (
            f"The skew in {columns} was taken out by a power or a logarithm. "
            "Scores, distances and the deviations of single cells are on that scale. All values, means and "
            "correlations are in the columns' own units."
        )
    elif skewed := skewed_columns(np.concatenate(survey.sample)):
        yield (
            f"There is a strong skew in {_some(skewed, names)}, so a value that is far too small can pass as "
            "ordinary. A fit with power_transform=True, or --power-transform, is made for such columns."
        )


def _some(columns: list[int], names: Sequence[str]) -> str:
    more = f" (and {len(columns) - NAMED:,} more)" if len(columns) > NAMED else ""
    return name_list(columns[:NAMED], names) + more
