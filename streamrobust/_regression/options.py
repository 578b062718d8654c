"""The options of a regression, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._fit.options import Options as SharedOptions
from streamrobust._formats.contents import as_name
from streamrobust._options import check_options, is_count, one_of, plain_options


@dataclass(frozen=True)
class Options:
    max_contamination: float
    categorical: Any
    fit_intercept: bool
    memory_limit: int | str
    progress: bool | str
    random_state: Any

    def __post_init__(self) -> None:
        SharedOptions(
            max_contamination=self.max_contamination,
            memory_limit=self.memory_limit,
            progress=self.progress,
            random_state=self.random_state,
        )
        are_columns = all(isinstance(column, str | tuple) or is_count(column, 0) for column in self._listed)
        demands = {
            "categorical": (are_columns, "None or a list of columns' names, or of positions from 0"),
            "fit_intercept": one_of(self.fit_intercept, True, False),
        }
        check_options(self, demands)

    @property
    def _listed(self) -> list[Any]:
        if self.categorical is None:
            return []
        is_list = np.iterable(self.categorical) and not isinstance(self.categorical, str)
        return list(self.categorical) if is_list else [self.categorical]

    @property
    def categories(self) -> tuple[str, ...]:
        """The names of the categorical columns."""
        return tuple(dict.fromkeys(str(as_name(column)) for column in self._listed))

    def plain(self) -> dict[str, Any]:
        """As JSON can hold them."""
        categorical = None if self.categorical is None else list(self.categories)
        return plain_options(vars(self)) | {"categorical": categorical}
