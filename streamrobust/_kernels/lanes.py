"""Four vector registers as one value, a *quad*, for the loops that the compiler would not keep in registers.

Arrays are C-ordered float32 matrices, and nothing checks their bounds. A *run* is `LANES` entries of a row.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4  # float32 values in a register
QUAD = 4

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_QUAD = ir.ArrayType(_VECTOR, QUAD)
_FLAGS = ("reassoc", "contract")


class _Quad(types.Type):
    pass


_quad = _Quad("quad")
register_model(_Quad)(lambda manager, kind: models.PrimitiveModel(manager, kind, _QUAD))


def _entry(context: Any, builder: Any, signature: Any, args: Any, down: int = 0) -> Any:
    """The address that an intrinsic's last arguments name (matrix, row, column), moved `down` some rows."""
    kind = signature.args[-3]
    matrix = context.make_array(kind)(context, builder, args[-3])
    index = [builder.add(args[-2], args[-2].type(down)), args[-1]]
    return cgutils.get_item_pointer(context, builder, kind, matrix, index)


def _run(builder: Any, entry: Any) -> Any:
    return builder.bitcast(entry, _VECTOR.as_pointer())


def _each(builder: Any, vector: Callable[[int], Any]) -> Any:
    return cgutils.pack_array(builder, [vector(k) for k in range(QUAD)])


@intrinsic
def zeros(typing: Any) -> Any:
    return _quad(), lambda *_: ir.Constant(_QUAD, None)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The runs that begin at `column` in four rows from `row` on."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        runs = [_run(builder, _entry(context, builder, signature, args, k)) for k in range(QUAD)]
        return _each(builder, lambda k: builder.load(runs[k], align=4))

    return _quad(matrix, types.intp, types.intp), code


@intrinsic
def store(typing: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The reverse of `load`."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k in range(QUAD):
            run = _run(builder, _entry(context, builder, signature, args, k))
            builder.store(builder.extract_value(args[0], k), run, align=4)

    return types.void(quad, matrix, types.intp, types.intp), code


@intrinsic
def spread(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Four entries of a row from `column` on, each filling a register."""

    def code(context: Any, builder: Any, *call: Any) -> Any:
        first, lane = _entry(context, builder, *call), ir.IntType(32)

        def filled(k: int) -> Any:
            vector = builder.insert_element(
                _VECTOR(None), builder.load(builder.gep(first, [lane(k)])), lane(0)
            )
            return builder.shuffle_vector(vector, vector, ir.VectorType(lane, LANES)(None))

        return _each(builder, filled)

    return _quad(matrix, types.intp, types.intp), code


@intrinsic
def multiply_add(typing: Any, total: Any, quad: Any, matrix: Any, row: Any, column: Any) -> Any:
    """total + quad · the run at (row, column), in each register."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run = builder.load(_run(builder, _entry(context, builder, signature, args)), align=4)

        def result(k: int) -> Any:
            product = builder.fmul(builder.extract_value(args[1], k), run, flags=_FLAGS)
            return builder.fadd(builder.extract_value(args[0], k), product, flags=_FLAGS)

        return _each(builder, result)

    return _quad(total, quad, matrix, types.intp, types.intp), code


@intrinsic
def sums(typing: Any, quad: Any) -> Any:
    """Each register's sum."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def paired(left: Any, right: Any) -> Any:
            """The sums of neighbours, in `left` and then in `right`."""
            lanes = ir.VectorType(ir.IntType(32), left.type.count)
            even, odd = (lanes(list(range(first, 2 * lanes.count, 2))) for first in (0, 1))
            return builder.fadd(
                builder.shuffle_vector(left, right, even), builder.shuffle_vector(left, right, odd)
            )

        a, b, c, d = (builder.extract_value(args[0], k) for k in range(QUAD))
        vector, left = paired(paired(a, b), paired(c, d)), LANES
        while left > QUAD:
            vector, left = paired(vector, vector), left // 2
        return _each(builder, lambda k: builder.extract_element(vector, ir.IntType(32)(k)))

    return types.UniTuple(types.float32, QUAD)(quad), code
