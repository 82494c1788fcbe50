"""The two inner loops, as LLVM code, since Numba has neither bfloat16 nor prefetching.

One instruction multiplies 16 *pairs* of bfloat16 by 16 others, and adds each pair's two products to a float32.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 64  # Bytes in a vector, and in a line of the cache.
TILE_ROWS, TILE_VECTORS = 6, 4  # Their sums take 24 of the 32 registers.
PANEL = 16 * TILE_VECTORS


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

    def for_each_height(self, rows: Any) -> Iterator[list[list[Any]]]:
        """Each number of rows has code of its own, so that its sums stay in registers."""
        builder = self._builder
        for count in range(1, TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", rows, rows.type(count))):
                yield [[self._new_sums() for _ in range(TILE_VECTORS)] for _ in range(count)]

    def load(self, address: Any, kind: Any = _PAIRS) -> Any:
        return self._builder.load(self._builder.inttoptr(address, kind.as_pointer()), align=2)

    def repeat_pair(self, address: Any) -> Any:
        first = self._builder.insert_element(_WORDS(None), self.load(address, _INT), _INT(0))
        return self._builder.bitcast(self._builder.shuffle_vector(first, first, _WORDS(None)), _PAIRS)

    def store(self, address: Any, value: Any) -> None:
        self._builder.store(value, self._builder.inttoptr(address, value.type.as_pointer()), align=4)

    def add_products(self, sums: list[Any], vectors: list[Any], factor: Any) -> None:
        for each, vector in zip(sums, vectors, strict=True):
            total = self._call("llvm.x86.avx512bf16.dpbf16ps.512", _SUMS, self._builder.load(each), vector, factor)
            self._builder.store(total, each)

    def total(self, sums: Any) -> Any:
        return self._call("llvm.vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(0), self._builder.load(sums), fast=True)

    def prefetch(self, address: Any) -> None:
        """Into the second-level cache. A stray address does no harm."""
        pointer = self._builder.inttoptr(address, _INT.as_pointer())
        self._call("llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(2), _INT(1))

    def _new_sums(self) -> Any:
        return cgutils.alloca_once_value(self._builder, _SUMS(None))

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
        for sums in code.for_each_height(rows):
            with cgutils.for_range(builder, pairs) as loop:
                start = code.row(panel, loop.index)
                vectors = [code.load(code.offset(start, line, LINE)) for line in range(TILE_VECTORS)]
                for line in range(TILE_VECTORS):
                    code.prefetch(code.row(ahead, code.offset(rows.type(line), loop.index, TILE_VECTORS)))
                for row, sums_of_row in enumerate(sums):
                    pair = code.repeat_pair(code.offset(code.row(left, row), loop.index, 4))
                    code.add_products(sums_of_row, vectors, pair)
            for row, sums_of_row in enumerate(sums):
                for line, each in enumerate(sums_of_row):
                    code.store(code.offset(code.row(out, row), line, LINE), builder.load(each))

    return types.void(types.int64, types.int64, *[_STRIDED] * 4), write


def _dots(_: Any, rows: Any, lines: Any, out: Any, left: Any, rights: Any, ahead: Any) -> Any:
    """out[rows, TILE_VECTORS] = left @ rights.T, which are plain rows, given by their addresses.

    It prefetches likewise, but `ahead` begins with a distance from each of `rights`.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, (rows, lines) = _Writer(builder), arguments[:2]
        out, left, rights, ahead = (cgutils.unpack_tuple(builder, each) for each in arguments[2:])
        for sums in code.for_each_height(rows):
            with cgutils.for_range(builder, lines) as loop:
                vectors = [code.load(code.offset(right, loop.index, LINE)) for right in rights]
                for right in rights:
                    code.prefetch(builder.add(right, code.row(ahead, loop.index)))
                for row, sums_of_row in enumerate(sums):
                    line = code.load(code.offset(code.row(left, row), loop.index, LINE))
                    code.add_products(sums_of_row, vectors, line)
            for row, sums_of_row in enumerate(sums):
                for column, each in enumerate(sums_of_row):
                    code.store(code.offset(code.row(out, row), column, 4), code.total(each))

    addresses = types.UniTuple(types.int64, TILE_VECTORS)
    return types.void(types.int64, types.int64, _STRIDED, _STRIDED, addresses, _STRIDED), write


multiply_tile: Any = intrinsic(_multiply_tile)
dots: Any = intrinsic(_dots)
