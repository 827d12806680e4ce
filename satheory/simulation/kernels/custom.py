"""The step of a model given by a Python function, called once for each lane."""

import ctypes
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from satheory.simulation.kernels.dense import move
from satheory.simulation.kernels.lanes import advanced, inlined


@intrinsic
def _numbers(typing: Any, rows: Any) -> Any:
    """View rows of lanes as the doubles that they hold."""
    return types.CPointer(types.float64)(rows), lambda *emitted: emitted[-1][0]


def _compiled_call(write: Any, dimension: int, width: int) -> Any:
    @inlined
    def call(buffer: Any) -> int:
        out, w = advanced(buffer, dimension), advanced(buffer, 2 * dimension)
        write(carray(buffer, dimension), carray(w, width), carray(out, dimension))
        return 0

    return call


def _interpreted_call(write: Any, dimension: int, width: int) -> Any:
    layout = ctypes.c_double * (2 * dimension + width)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_double))
    @np.errstate(all="ignore")
    def call(pointer: Any) -> int:
        buffer = np.frombuffer(memoryview(layout.from_address(ctypes.addressof(pointer.contents))))
        try:
            write(buffer[:dimension], buffer[2 * dimension :], buffer[dimension : 2 * dimension])
        except BaseException:  # nothing can be raised through compiled code
            return 1
        return 0

    return call


def custom_step(lanes: int, *, field: Any, dimension: int, width: int, normals: int) -> Any:
    """θ ← θ + α·field(θ, w), where w is a row of the table, or the table times (1, normals).

    The scratch holds each lane's direction, then one lane's θ, g and w.
    """
    if field.compiled is None:
        call = _interpreted_call(field.interpret, dimension, width)
    else:
        call = _compiled_call(field.compiled, dimension, width)

    @inlined
    def step(
        theta: Any, total: Any, scratch: Any, alpha: Any, weight: int, datum: Any, tables: Any
    ) -> None:
        state, directions = _numbers(theta), _numbers(scratch)
        buffer = advanced(directions, dimension * lanes)
        row = tables[0] if normals else advanced(tables[0], int(datum[0]) * width)
        for lane in range(lanes):
            for i in range(dimension):
                buffer[i] = state[i * lanes + lane]
            for k in range(width):
                w = row[k]
                for j in range(normals):
                    w += row[(1 + j) * width + k] * datum[j]
                buffer[2 * dimension + k] = w
            if call(buffer):
                raise ValueError(
                    "the operator raised an exception, or was interrupted, during the simulation"
                )
            for i in range(dimension):
                directions[i * lanes + lane] = buffer[dimension + i]
        for i in range(dimension):
            move(theta, total, i, alpha[0], weight, scratch[i])

    return step
