"""An algorithm that asks for its passes instead of making them, so that several can share each one."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both, R, Reduction

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    data: Passes
    reduction: Reduction


Steps = Generator[Request, Any, T]  # it is sent the result of each request, and returns a T


def one_pass(data: Passes, reduction: Reduction[R]) -> Steps[R]:
    return (yield Request(data, reduction))


def with_first_pass(steps: Steps[T], reduction: Reduction[R]) -> Steps[tuple[T, R]]:
    """The result of `steps`, and that of a further reduction which shares its first pass."""
    request = next(steps)
    both = yield from one_pass(request.data, Both(request.reduction, reduction))
    answer = both.first
    while True:
        try:
            request = steps.send(answer)
        except StopIteration as end:
            return end.value, both.second
        answer = yield request


def run(steps: Steps[T]) -> T:
    """Make each pass as soon as it is asked for."""
    result = None
    while True:
        try:
            request = steps.send(result)
        except StopIteration as end:
            return end.value
        result = request.data.reduce(request.reduction)
