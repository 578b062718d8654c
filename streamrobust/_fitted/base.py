"""What every kind of fitted model has, and can do."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter, progress_bar
from streamrobust._engine.rowwise import RowFunction
from streamrobust._errors import BadValueError, RefitError
from streamrobust._fit.status import Status
from streamrobust._fitted.columns import Columns
from streamrobust._formats.contents import as_name
from streamrobust._io.kept import Kept
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source
from streamrobust._options import plain_options

if TYPE_CHECKING:
    from streamrobust._report.page import Page

T = TypeVar("T")


class Ranking(NamedTuple):
    scores: RowFunction  # lower is more abnormal
    offset: float  # a row with a lower score is flagged
    priorities: RowFunction | None = None  # rows with a higher one come first, whatever their scores


class Update(NamedTuple, Generic[T]):
    fitted: T
    has_counted: bool  # False if the part was empty, or was passed over
    is_repeated: bool = False  # whether the model had recorded the same rows before


@dataclass(frozen=True)
class Header:
    params: dict[str, Any]  # the options, as JSON can hold them
    status: Status
    feature_names: tuple[str, ...]
    reading: Reading

    @classmethod
    def of(cls, options: Any, status: Status, source: Source) -> Self:
        return cls(plain_options(vars(options)), status, source.names or (), source.reading)


@dataclass(frozen=True)
class Fitted:
    KIND: ClassVar[str]
    ESTIMATOR: ClassVar[str]  # the name of its public class, for messages
    OPTIONS: ClassVar[type]  # the dataclass that checks its options

    header: Header

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        """What `apply` writes for a block of rows, with these further fields; and the result's attributes."""
        raise NotImplementedError

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        raise NotImplementedError

    @property
    def status(self) -> Status:
        return self.header.status

    @property
    def params(self) -> Mapping[str, Any]:
        return self.header.params

    @property
    def options(self) -> Any:
        return self.OPTIONS(**self.params)

    @property
    def memory_limit(self) -> int:
        return parse_memory(self.params["memory_limit"])

    @property
    def columns(self) -> Columns:
        return Columns(
            count=self.n_features,
            names=self.header.feature_names,
            owner=self.ESTIMATOR,
            memory_limit=self.params["memory_limit"],
            reading=self.header.reading,
            by_name=self._picks_by_name(),
        )

    def _picks_by_name(self) -> bool:
        """Whether the fitted table had further columns, such as its weights."""
        return False

    def with_params(self, **changes: Any) -> Self:
        return replace(self, header=replace(self.header, params=self.header.params | changes))

    def with_status(self, **changes: Any) -> Self:
        return replace(self, header=replace(self.header, status=replace(self.status, **changes)))

    @contextmanager
    def passes(self, source: Source) -> Iterator[Passes]:
        """Passes over new rows, within the model's memory limit and with its progress bar."""
        with working(self.params["progress"]) as report:
            yield Passes(source, self.memory_limit, report=report)

    def write_report(
        self,
        X: Any,
        path: str | os.PathLike,
        y: Any = None,
        keep: Sequence[str] = (),
        overwrite: bool = False,
    ) -> None:
        from streamrobust._report.page import check_report, write_page

        check_report(path, overwrite, X, y)
        with working(self.params["progress"]) as report:
            write_page(path, overwrite, self._page_about(X, y, as_names(keep), report))

    def _page_about(self, X: Any, y: Any, keep: Sequence[str], report: Reporter) -> "Page":
        source = self.columns.open(X, keep=keep)
        source.require_order("the report would name the wrong rows")
        data = self._report_passes(source, report)
        page = self._page(data, y, self._shown_names(source), Kept.of(source, keep))
        return self._framed(page, data.source, y, keep)

    def _framed(self, page: "Page", source: Source, y: Any, keep: Sequence[str]) -> "Page":
        from streamrobust._report.frame import KEPT, framed

        return framed(page, source, dict.fromkeys(keep, KEPT) | self._roles(y))

    def _roles(self, y: Any) -> dict[str, str]:
        """By name, what the model does with columns that are not among its own, in a report's words."""
        roles = dict.fromkeys(self.columns.aside, "used for the categories")
        targets = y.names if isinstance(y, Source) else [getattr(y, "name", None)]
        return roles | {name: "used as the target" for name in targets or () if isinstance(name, str)}

    def _shown_names(self, source: Source) -> Sequence[str]:
        from streamrobust._report.terms import Terms

        noun = Terms.of(source.image_shape).column
        return self.columns.names or source.names or [f"{noun} {j}" for j in source.labels]

    def _report_passes(self, source: Source, report: Reporter) -> Passes:
        data = Passes(source, self.memory_limit, report=report)
        if not data.source.n_rows:
            raise BadValueError(
                "The data has no rows to report on. Pass the rows that were fitted, or new ones."
            )
        return data


@contextmanager
def working(progress: bool | str) -> Iterator[Reporter]:
    with progress_bar(progress) as report, single_threaded_blas():
        yield report


def as_names(keep: Any) -> list[str]:
    """Of one column, or of a list."""
    return [str(as_name(name)) for name in ([keep] if isinstance(keep, str) else keep)]


def required(part: T | None, purpose: str) -> T:
    """A part that models of early formats lack: the quantiles, the clusters, or the state for an update."""
    if part is None:
        raise RefitError(
            f"This model was stored by an earlier release, and needs a refit to {purpose}. "
            "Fit it again on its data."
        )
    return part
