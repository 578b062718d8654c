"""Four vector registers as one value, a *quad*, for the loops that the compiler would not keep in registers.

Arrays are C-ordered matrices of float32 or float64, and nothing checks their bounds. A *run* is as many
entries of a row as fill a register.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from streamrobust._kernels.cache import processor_features
from streamrobust._kernels.jit import INTERPRETED


def _register_bits() -> int:
    features = processor_features()
    if "+avx512f" in features:
        return 512
    return 256 if "+avx" in features else 128


LANES = _register_bits() // 32  # float32 values in a register
RUN = LANES // 2  # and float64 ones
QUAD = 4

_VECTORS = {
    types.float32: ir.VectorType(ir.FloatType(), LANES),
    types.float64: ir.VectorType(ir.DoubleType(), RUN),
}
_FLAGS = ("reassoc", "contract")
CACHE_LINE = 64


class _Quad(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"quad({dtype})")


register_model(_Quad)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(_VECTORS[kind.dtype], QUAD))
)


def _intrinsic(plain: Callable[..., Any]) -> Callable[[Any], Any]:
    """Each has a twin in NumPy, which says what it does, and runs where the compiler is switched off."""
    return (lambda _: plain) if INTERPRETED else extending.intrinsic


def _runs(matrix: np.ndarray, row: int, column: int, count: int = QUAD) -> np.ndarray:
    return matrix[row : row + count, column : column + 4 * LANES // matrix.itemsize]


def round_up(size: int, step: int) -> int:
    """The least multiple of `step` that is at least `size`."""
    return -(-size // step) * step


def aligned(height: int, width: int, dtype: type) -> np.ndarray:
    """A zero matrix that begins at a cache line. If its rows are whole runs, no run crosses one."""
    flat: np.ndarray = np.zeros(height * width + CACHE_LINE, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(flat.data))  # far quicker than `flat.ctypes`
    return np.ndarray((height, width), dtype, flat, -address % CACHE_LINE)


def _entry(context: Any, builder: Any, signature: Any, args: Any, down: int = 0, right: int = 0) -> Any:
    """The address that an intrinsic's last arguments name (matrix, row, column), or one near it."""
    kind = signature.args[-3]
    matrix = context.make_array(kind)(context, builder, args[-3])
    index = [builder.add(at, at.type(step)) for at, step in zip(args[-2:], (down, right), strict=True)]
    return cgutils.get_item_pointer(context, builder, kind, matrix, index)


def _run(context: Any, builder: Any, signature: Any, args: Any, down: int = 0) -> Any:
    entry = _entry(context, builder, signature, args, down)
    return builder.bitcast(entry, _VECTORS[signature.args[-3].dtype].as_pointer())


def _each(builder: Any, vector: Callable[[int], Any]) -> Any:
    return cgutils.pack_array(builder, [vector(k) for k in range(QUAD)])


@_intrinsic(lambda matrix: np.zeros((QUAD, 4 * LANES // matrix.itemsize), matrix.dtype))
def zeros(typing: Any, matrix: Any) -> Any:
    """A quad of the matrix's type."""
    return _Quad(matrix.dtype)(matrix), lambda *_: ir.ArrayType(_VECTORS[matrix.dtype], QUAD)(None)


@_intrinsic(lambda matrix, row, column: _runs(matrix, row, column).copy())
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The runs that begin at `column` in four rows from `row` on."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _each(builder, lambda k: builder.load(_run(context, builder, signature, args, k), align=4))

    return _Quad(matrix.dtype)(matrix, types.intp, types.intp), code


@_intrinsic(lambda quad, matrix, row, column: np.copyto(_runs(matrix, row, column), quad))
def store(typing: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The reverse of `load`."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k in range(QUAD):
            run = _run(context, builder, signature, args, k)
            builder.store(builder.extract_value(args[0], k), run, align=4)

    return types.void(quad, matrix, types.intp, types.intp), code


@_intrinsic(lambda quad, matrix, row, column: np.copyto(matrix[row:, column:][: len(quad.T), :QUAD], quad.T))
def store_down(typing: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Each register goes down one of four columns."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def mixed(first: Any, second: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(places))

        a, b, c, d = (builder.extract_value(args[0], k) for k in range(QUAD))
        n = a.type.count
        for odd in range(2):
            places = [lane + side for lane in range(odd, n, 2) for side in (0, n)]
            left = mixed(a, b, places)
            right = mixed(c, d, places)
            for k in range(0, n, 2):
                line = mixed(left, right, [k, k + 1, n + k, n + k + 1])
                entry = _entry(context, builder, signature, args, k + odd)
                builder.store(line, builder.bitcast(entry, line.type.as_pointer()), align=4)

    return types.void(quad, matrix, types.intp, types.intp), code


@_intrinsic(lambda cells, index: None)
def prefetch(typing: Any, cells: Any, index: Any) -> Any:
    """Have an entry of a vector brought into the cache, without waiting for it. Any index is safe."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(cells)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 2, 1)]  # to be read, from the second cache, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *flags]
        )

    return types.void(cells, types.intp), code


def _spread(matrix: Any, down: int, right: int) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _VECTORS[matrix.dtype]
        lane = ir.IntType(32)

        def filled(k: int) -> Any:
            entry = builder.load(_entry(context, builder, signature, args, k * down, k * right))
            vector = builder.insert_element(kind(None), entry, lane(0))
            return builder.shuffle_vector(vector, vector, ir.VectorType(lane, kind.count)(None))

        return _each(builder, filled)

    return _Quad(matrix.dtype)(matrix, types.intp, types.intp), code


@_intrinsic(lambda matrix, row, column: matrix[row, column : column + QUAD, None])
def spread(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Four entries of a row from `column` on, each filling a register."""
    return _spread(matrix, 0, 1)


@_intrinsic(lambda matrix, row, column: matrix[row : row + QUAD, column, None])
def spread_down(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The same for four entries of a column."""
    return _spread(matrix, 1, 0)


def _multiply_add(total: Any, quad: Any, matrix: Any, down: int) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def result(k: int) -> Any:
            run = builder.load(_run(context, builder, signature, args, k * down), align=4)
            product = builder.fmul(builder.extract_value(args[1], k), run, flags=_FLAGS)
            return builder.fadd(builder.extract_value(args[0], k), product, flags=_FLAGS)

        return _each(builder, result)

    return total(total, quad, matrix, types.intp, types.intp), code


@_intrinsic(lambda total, quad, matrix, row, column: total + quad * _runs(matrix, row, column, 1))
def multiply_add(typing: Any, total: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """total + quad · the run at (row, column), in each register."""
    return _multiply_add(total, quad, matrix, 0)


@_intrinsic(lambda total, quad, matrix, row, column: total + quad * _runs(matrix, row, column))
def multiply_add_each(typing: Any, total: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """total + quad · the quad that `load` would give."""
    return _multiply_add(total, quad, matrix, 1)


@_intrinsic(lambda quad: tuple(quad.sum(1)))
def sums(typing: Any, quad: Any) -> Any:
    """Each register's sum, for float32."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def paired(left: Any, right: Any) -> Any:
            """The sums of neighbours, in `left` and then in `right`."""
            lanes = ir.VectorType(ir.IntType(32), left.type.count)
            even, odd = (lanes(list(range(first, 2 * lanes.count, 2))) for first in (0, 1))
            return builder.fadd(
                builder.shuffle_vector(left, right, even), builder.shuffle_vector(left, right, odd)
            )

        a, b, c, d = (builder.extract_value(args[0], k) for k in range(QUAD))
        vector = paired(paired(a, b), paired(c, d))
        left = LANES
        while left > QUAD:
            vector = paired(vector, vector)
            left = left // 2
        return _each(builder, lambda k: builder.extract_element(vector, ir.IntType(32)(k)))

    return types.UniTuple(types.float32, QUAD)(quad), code
