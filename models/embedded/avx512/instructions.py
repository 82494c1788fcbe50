"""The two inner loops, as LLVM code, since Numba has neither bfloat16 nor prefetching.

One instruction multiplies 16 *pairs* of bfloat16 by 16 others, and adds each pair's two products to a float32.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 64  # Bytes in a vector, and in a line of the cache.
TILE_ROWS, TILE_VECTORS = 6, 4  # Their sums take 24 of the 32 registers.
PANEL = 16 * TILE_VECTORS
DOTS = 4


class _Bfloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_STRIDED = types.UniTuple(types.int64, 2)
_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_SUMS, _WORDS, _PAIRS = ir.VectorType(_FLOAT, 16), ir.VectorType(_INT, 16), ir.VectorType(_Bfloat(), 32)


class _Writer:
    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def offset(self, address: Any, index: Any, stride: Any) -> Any:
        index, stride = (address.type(each) if isinstance(each, int) else each for each in (index, stride))
        return self._builder.add(address, self._builder.mul(index, stride))

    def row(self, matrix: Any, index: Any) -> Any:
        address, stride = matrix
        return self.offset(address, index, stride)

    def new_sums(self) -> Any:
        return cgutils.alloca_once_value(self._builder, _SUMS(None))

    def load(self, address: Any, kind: Any = _PAIRS) -> Any:
        return self._builder.load(self._builder.inttoptr(address, kind.as_pointer()), align=2)

    def repeat_pair(self, address: Any) -> Any:
        first = self._builder.insert_element(_WORDS(None), self.load(address, _INT), _INT(0))
        return self._builder.bitcast(self._builder.shuffle_vector(first, first, _WORDS(None)), _PAIRS)

    def store(self, address: Any, value: Any) -> None:
        self._builder.store(value, self._builder.inttoptr(address, value.type.as_pointer()), align=4)

    def add_products(self, sums: Any, left: Any, right: Any) -> None:
        total = self._call("llvm.x86.avx512bf16.dpbf16ps.512", _SUMS, self._builder.load(sums), left, right)
        self._builder.store(total, sums)

    def total(self, sums: Any) -> Any:
        return self._call("llvm.vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(0), self._builder.load(sums), fast=True)

    def prefetch(self, ahead: Any, step: Any, count: int) -> None:
        """`count` places for each step of a loop, into the second-level cache. A stray address does no harm."""
        for place in range(count):
            address = self.row(ahead, self.offset(step.type(place), step, count))
            pointer = self._builder.inttoptr(address, _INT.as_pointer())
            self._call("llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(2), _INT(1))

    def _call(self, name: str, result: Any, *arguments: Any, fast: bool = False) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, arguments, fastmath=("fast",) * fast)


def _multiply_tile(_: Any, rows: Any, pairs: Any, out: Any, left: Any, panel: Any, ahead: Any) -> Any:
    """out[rows, PANEL] = left[rows, 2 * pairs] @ panel, which is laid out as [pairs, PANEL, 2].

    Each matrix is an address and the bytes from row to row. Meanwhile it prefetches: `ahead` is an address and the
    bytes to move it by for each line of the panel.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, (rows, pairs) = _Writer(builder), arguments[:2]
        out, left, panel, ahead = (cgutils.unpack_tuple(builder, each) for each in arguments[2:])
        for count in range(1, TILE_ROWS + 1):  # Each number of rows has a loop of its own, with its sums in registers.
            with builder.if_then(builder.icmp_signed("==", rows, rows.type(count))):
                sums = [[code.new_sums() for _ in range(TILE_VECTORS)] for _ in range(count)]
                with cgutils.for_range(builder, pairs) as loop:
                    start = code.row(panel, loop.index)
                    vectors = [code.load(code.offset(start, line, LINE)) for line in range(TILE_VECTORS)]
                    code.prefetch(ahead, loop.index, TILE_VECTORS)
                    for row in range(count):
                        pair = code.repeat_pair(code.offset(code.row(left, row), loop.index, 4))
                        for each, vector in zip(sums[row], vectors, strict=True):
                            code.add_products(each, vector, pair)
                for row in range(count):
                    for line, each in enumerate(sums[row]):
                        code.store(code.offset(code.row(out, row), line, LINE), builder.load(each))

    return types.void(types.int64, types.int64, *[_STRIDED] * 4), write


def _dots(_: Any, lines: Any, left: Any, rights: Any, ahead: Any) -> Any:
    """The products of one row with each of `DOTS` others, all given by their addresses. It prefetches likewise."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, (lines, left) = _Writer(builder), arguments[:2]
        rights, ahead = (cgutils.unpack_tuple(builder, each) for each in arguments[2:])
        sums = [code.new_sums() for _ in range(DOTS)]
        with cgutils.for_range(builder, lines) as loop:
            vector = code.load(code.offset(left, loop.index, LINE))
            code.prefetch(ahead, loop.index, DOTS)
            for each, right in zip(sums, rights, strict=True):
                code.add_products(each, vector, code.load(code.offset(right, loop.index, LINE)))
        return context.make_tuple(builder, signature.return_type, [code.total(each) for each in sums])

    rights = types.UniTuple(types.int64, DOTS)
    return types.UniTuple(types.float32, DOTS)(types.int64, types.int64, rights, _STRIDED), write


multiply_tile: Any = intrinsic(_multiply_tile)
dots: Any = intrinsic(_dots)
