"""Asks the processor for a row before it is needed. Candidates' rows lie scattered over many megabytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from policy.arrays import Rows
from policy.compiled import kernel

_AHEAD = 6  # rows
_CACHE_LINE = 64  # bytes


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], prototype)
        # To be read, once, as data: it then displaces less of what the interpreter needs.
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), number(0), number(0), number(1)])

    return types.void(types.intp), generate


@kernel
def fetch_ahead(matrix: Any, rows: Rows, n: int) -> None:
    if n + _AHEAD < len(rows):
        start = matrix[rows[n + _AHEAD]].ctypes.data
        for offset in range(0, matrix.strides[0], _CACHE_LINE):
            _prefetch(start + offset)  # type: ignore[call-arg]  # numba passes the first itself
