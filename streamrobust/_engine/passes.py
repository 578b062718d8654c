"""Passes over a source: the one way in which the algorithms read rows."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from streamrobust._engine import tree
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.checkpoint import Checkpoint
from streamrobust._engine.fingerprint import Hash, Hashing, fingerprint
from streamrobust._engine.layout import Layout, Span, plan
from streamrobust._engine.memory import joined, release
from streamrobust._engine.progress import Reporter, silent
from streamrobust._engine.reduction import Block, Copying, Prepared, R, Reduction, Weighted
from streamrobust._engine.scheduling import capacity, graph_of, is_blockwise, run_graph
from streamrobust._engine.targets import TargetReader, check_in_step, target_tasks
from streamrobust._errors import BadValueError
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.floats import as_floats
from streamrobust._options import draw_seed

FAN_IN = 4  # results that wait for a merge hold memory, so few are merged at a time
GRAPH_BANDS = 1024  # of a Dask array's independent bands in one graph; Dask keeps 6 kB for each


class Passes:
    """Runs passes over one source, and counts them against `max_passes`."""

    def __init__(
        self,
        source: Source,
        memory_limit: int,
        max_passes: float = math.inf,
        report: Reporter = silent,
        is_lean: bool = False,
    ) -> None:
        """`is_lean` says that the reductions hold only a few copies of each row; see `plan`."""
        self.n_passes = 0
        self.previewed = 0.0  # the share of the rows that was read beside those passes
        self.weights: Source | None = None  # which `aligned` has checked
        if isinstance(source, DaskSource) and not source.sized:
            source = source.measured()
            self.n_passes += 1
        self._layout = plan(source, memory_limit, *capacity(source), is_lean)
        self.source = self._layout.source
        self.memory_limit = memory_limit
        self.sizing_limit = memory_limit  # what samples are sized by: a resumed fit's first `memory_limit`
        self._checkpoint: Checkpoint | None = None
        self._checked = False
        self.max_passes = max_passes
        self._report = report
        self.is_sample = False
        self._steps: tuple[Callable[[Block], Block], ...] = ()
        if self._layout.reads > 1:
            warnings.warn(
                f"A band of chunks across all columns does not fit in memory_limit, so each pass decodes "
                f"each chunk {self._layout.reads} times. Raise the limit, or use chunks with fewer rows.",
                stacklevel=2,
            )

    @property
    def remaining(self) -> float:
        return self.max_passes - self.n_passes

    def begin(self, params: Mapping[str, Any], targets: Source | None = None) -> np.random.Generator:
        """Open the checkpoint that a fit's options name, if any, and return the fit's generator."""
        seed = draw_seed(params["random_state"])
        if params["checkpoint"] is not None:
            sources = [self.source] if targets is None else [self.source, targets]
            fingerprints = (fingerprint(source, self._read_hash) for source in sources)
            self._checkpoint = Checkpoint(params["checkpoint"], params, fingerprints, seed, self.memory_limit)
            self.sizing_limit = self._checkpoint.memory_limit
            # Only a generator gives each run another seed.
            if isinstance(params["random_state"], np.random.Generator | np.random.RandomState):
                seed = self._checkpoint.seed
        return np.random.default_rng(seed)

    def _read_hash(self, source: Source) -> Hash:
        """A read of the rows or their targets, which does not count as a pass."""
        if isinstance(source, DaskSource) and source.array.ndim == 1:
            source = replace(source, array=source.array[:, None])
        passes = Passes(source, self.memory_limit, report=self._report)
        return passes._total(passes._layout, Hashing(), None, "checkpoint: hash")

    def over_sample(self, rows: np.ndarray) -> "Passes":
        """Passes over rows that were drawn from this source. They are free, so they have no limit."""
        passes = Passes(Source(rows), self.memory_limit, report=self._report)
        passes.sizing_limit = self.sizing_limit
        passes.is_sample = True
        return passes

    def over(self, source: Source) -> "Passes":
        """Passes over another source, with the same memory and progress bar."""
        return Passes(source, self.memory_limit, report=self._report)

    def held(self) -> "Passes":
        """Read the whole source, which is small, in one pass. Further passes over it are then free."""
        source = self.source
        weights = self.weights
        if source.in_memory:
            self.n_passes += 1
        else:
            rows = self.reduce(Copying())
            source = Source(joined(rows.x))
            weights = weights and Source(joined(rows.weights))
        passes = Passes(source, self.memory_limit, report=self._report)
        passes.sizing_limit = self.sizing_limit
        passes.weights = weights
        return passes

    @contextmanager
    def prepared(self, *steps: Callable[[Block], Block] | None) -> Iterator["Passes"]:
        """Within the `with` statement, every block goes through these functions too, before a reduction."""
        outer = self._steps
        self._steps = (*outer, *filter(None, steps))
        try:
            yield self
        finally:
            self._steps = outer

    def rows(self) -> np.ndarray:
        """All of a sample's rows, as a pass would see them."""
        return reduce(lambda block, step: step(block), self._steps, Block(as_floats(self.source.array), 0)).x

    def reduce(self, reduction: Reduction[R], targets: Source | None = None) -> R:
        """One pass. With `targets`, which `aligned` has checked, each block has its y."""
        self.n_passes += 1
        return self._result(self._layout, reduction, targets)

    @property
    def bounds(self) -> np.ndarray | None:
        """Those of the stored bands of rows, if a few of them cost less to read than all."""
        shares_work = isinstance(self.source, DaskSource) and not is_blockwise(self.source.array)
        is_cheap = not (self.source.in_memory or shares_work or isinstance(self.weights, DaskSource))
        return self._layout.bounds if is_cheap else None

    def preview(self, reduction: Reduction[R], bands: np.ndarray, head: int | None = None) -> R:
        """Like a pass, but over these bands only, or the first `head` rows of each. It does not count."""
        layout = self._layout.only(bands, head)
        self.previewed += layout.n_rows / self.source.n_rows
        return self._result(layout, reduction, None)

    def _result(self, layout: Layout, reduction: Reduction[R], targets: Source | None) -> R:
        for step in reversed(self._steps):
            reduction = Prepared(reduction, step)
        if targets is None and self.weights is not None:
            reduction = Prepared(reduction, Weighted())
            targets = self.weights
        if targets is not None:
            check_in_step(self.source, targets)
        if not self._checked:
            self._checked = True
            self.source.warn_of_gaps()
        compute = partial(self._reduce, layout, reduction, targets)
        if self._checkpoint is None:
            return compute()
        return self._checkpoint.result(self.n_passes, reduction, compute)

    def _reduce(self, layout: Layout, reduction: Reduction, targets: Source | None) -> Any:
        is_pass = layout is self._layout and not self.is_sample
        title = f"{f'pass {self.n_passes}' if is_pass else 'sample'}: {reduction.name}"
        return self._total(layout, reduction, targets, title)

    def _total(self, layout: Layout, reduction: Reduction, targets: Source | None, title: str) -> Any:
        size = n_tasks = len(layout.tasks)
        if min(n_tasks, layout.threads) == 1 and self.source.in_memory and targets is None:
            return _total_in_turn(layout, reduction, partial(self._report, title))
        if isinstance(self.source, DaskSource) and not isinstance(targets, DaskSource):
            size = GRAPH_BANDS if is_blockwise(self.source.array) else n_tasks
        # The pass's threads cannot use what this one has freed since the last pass.
        release(self.source.stored_bytes)
        merged: list[tree.Subtree] = []
        for first in range(0, n_tasks, size):
            part = slice(first, min(first + size, n_tasks))
            results = self._run(layout, reduction, targets, part, title)
            merged = _merge(reduction, layout.tasks[0].chained, merged, results)
        release(self.source.stored_bytes)  # the blocks that were read
        return tree.total(merged, reduction.combine)

    def _run(
        self, layout: Layout, reduction: Reduction, targets: Source | None, part: slice, title: str
    ) -> list[tree.Subtree]:
        def report(share: float) -> None:
            self._report(title, (part.start + share * len(steps)) / len(layout.tasks))

        name = f"pass-{uuid4().hex}"
        graph, keys = _map_tasks(layout, name, reduction, targets, part)
        steps = set(keys)
        chained = layout.tasks[0].chained

        def merged(*parts: Hashable) -> Hashable:
            key = f"merge-{name}", len(graph)
            graph[key] = Task(key, _merge, TaskRef(f"reduction-{name}"), chained, *map(TaskRef, parts))
            return key

        keys = [reduce(merged, keys)] if chained else keys
        while len(keys) > 1:
            keys = [merged(*keys[i : i + FAN_IN]) for i in range(0, len(keys), FAN_IN)]
        with single_threaded_blas():
            return run_graph(graph, keys[0], self.source, layout.threads, steps, report)


def _total_in_turn(layout: Layout, reduction: Reduction, report: Callable[[float], None]) -> Any:
    """A pass on this thread. For rows in memory, a graph would cost as much as a small task."""
    merged: list[tree.Subtree] = []
    for done, span in enumerate(layout.tasks):
        report(done / len(layout.tasks))
        merged = _merge(reduction, span.chained, merged, _run_on_span(reduction, span, layout.source, None))
    report(1.0)
    return tree.total(merged, reduction.combine)


def _map_tasks(
    layout: Layout, name: str, reduction: Reduction, targets: Source | None, part: slice
) -> tuple[dict, list[Hashable]]:
    """The graph that runs the reduction, and its tasks' keys. Its parameters enter once, as one key."""
    source = layout.source
    shared = TaskRef(f"reduction-{name}")
    spans = layout.tasks[part]
    graph, readers, lazy_chunks = target_tasks(name, targets, spans)
    graph[shared.key] = DataNode(shared.key, reduction)
    keys: list[Hashable] = [(name, i) for i in range(len(spans))]
    if isinstance(source, DaskSource):
        every = source.array.__dask_keys__()
        bands = [every[band] for band in layout.bands[part]]
        lazy_chunks.append((source.array, bands))
        for key, span, band, y in zip(keys, spans, bands, readers, strict=True):
            chunks = List(*map(TaskRef, band))
            graph[key] = Task(key, _run_on_band, shared, span, chunks, source.columns, y)
    else:
        stored = TaskRef(f"source-{name}")
        graph[stored.key] = DataNode(stored.key, source)
        for key, span, y in zip(keys, spans, readers, strict=True):
            graph[key] = Task(key, _run_on_span, shared, span, stored, y)
    return graph | graph_of(lazy_chunks), keys


def _run_on_span(
    reduction: Reduction, span: Span, source: Source, y: TargetReader | None
) -> list[tree.Subtree]:
    def results() -> Iterator[Any]:
        read = source.reader()
        for leaves in span.blocks():
            yield from _leaf_results(reduction, leaves, read(leaves[0], leaves[-1]), source.columns, y)

    return _merge_leaves(reduction, span, results())


def _run_on_band(
    reduction: Reduction,
    span: Span,
    chunks: list[np.ndarray],
    columns: tuple[int, ...] | None,
    y: TargetReader | None,
) -> list[tree.Subtree]:
    join = np.ma.hstack if any(map(np.ma.isMaskedArray, chunks)) else np.hstack
    block = chunks[0] if len(chunks) == 1 else join(chunks)
    if len(block) != span.stop - span.starts[0]:
        raise BadValueError(
            f"A block of the Dask array has {len(block):,} rows, not the number that its chunks declare. "
            "Call compute_chunk_sizes() on the array first."
        )
    results = (_leaf_results(reduction, leaves, block, columns, y) for leaves in span.blocks())
    return _merge_leaves(reduction, span, chain.from_iterable(results))


def _leaf_results(
    reduction: Reduction,
    leaves: list[int],
    block: np.ndarray,
    columns: tuple[int, ...] | None,
    y: TargetReader | None,
) -> Iterator[Any]:
    for start, stop in pairwise(leaves):
        rows = as_floats(block[start - leaves[0] : stop - leaves[0]], columns)
        yield reduction.chunk(Block(rows, start, None if y is None else y.read(start, stop)))


def _merge_leaves(reduction: Reduction, span: Span, results: Iterable[Any]) -> list[tree.Subtree]:
    with single_threaded_blas():  # again, for a worker in another process
        leaves = (tree.Subtree(leaf, 1, value) for leaf, value in enumerate(results, span.first_leaf))
        return _merge(reduction, span.chained, leaves)


def _merge(reduction: Reduction, chained: bool, *parts: Iterable[tree.Subtree]) -> list[tree.Subtree]:
    return (tree.fold if chained else tree.merge)(chain.from_iterable(parts), reduction.combine)
