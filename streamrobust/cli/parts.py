"""The parts that a model has counted, by which `update` knows a repeated one."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Part:
    fingerprint: str | None  # None if there are no rows
    n_reads: int  # that the fingerprint took

    @classmethod
    def of(cls, fitted: Any, source: Any, weights: Any = None) -> "Part":
        from streamrobust._engine.memory import parse_memory
        from streamrobust._engine.passes import Passes
        from streamrobust._engine.targets import aligned
        from streamrobust._fit.parts import fingerprint

        limit = parse_memory(fitted.memory_limit)
        with fitted._working() as report:
            data = Passes(source, limit, report=report)
            if weights is not None:
                data.weights = aligned(weights, data.source.n_rows, limit, "sample_weight")
            found = fingerprint(data) if data.source.n_rows else None
        return cls(found, data.n_passes)

    def is_in(self, fitted: Any) -> bool:
        return self.fingerprint in fitted._parts

    def record_in(self, fitted: Any) -> None:
        from streamrobust._fit.parts import record_part

        if self.fingerprint is not None:
            fitted._parts = record_part(fitted._parts, self.fingerprint)
            fitted._status = replace(fitted._status, n_reads=fitted._status.n_reads + self.n_reads)
