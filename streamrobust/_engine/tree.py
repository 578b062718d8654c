"""Merge the leaves' results in a binary tree that depends on the leaves' numbers alone.

Floating-point sums depend on their order. A task may hold any run of leaves, so it merges only the subtrees
that it holds whole, and passes the rest on. The total is then the same to the bit for any division of work.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

Combine = Callable[[Any, Any], Any]


class Subtree(NamedTuple):
    first: int  # its first leaf's number
    size: int  # its number of leaves, a power of two
    value: Any


def merge(subtrees: Iterable[Subtree], combine: Combine) -> list[Subtree]:
    """Join the siblings among consecutive subtrees."""
    stack: list[Subtree] = []
    for tree in subtrees:
        while stack and stack[-1].size == tree.size and stack[-1].first % (2 * tree.size) == 0:
            left = stack.pop()
            tree = Subtree(left.first, 2 * left.size, combine(left.value, tree.value))
        stack.append(tree)
    return stack


def fold(subtrees: Iterable[Subtree], combine: Combine) -> list[Subtree]:
    """Join them all from the left, which holds only one total. The division of work must then be fixed."""

    def join(left: Subtree, right: Subtree) -> Subtree:
        return Subtree(left.first, left.size, combine(left.value, right.value))

    return [reduce(join, subtrees)]


def total(subtrees: list[Subtree], combine: Combine) -> Any:
    """The root's value, from the merged subtrees of all the leaves."""
    value = subtrees[-1].value
    for tree in reversed(subtrees[:-1]):
        value = combine(tree.value, value)
    return value
