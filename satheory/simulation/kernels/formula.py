"""The step of a model given by formulas, emitted as straight-line vector code."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from satheory.simulation.kernels.dense import move
from satheory.simulation.kernels.lanes import advanced, inlined
from satheory.simulation.kernels.vector_math import Vector, elementary, power

Instruction = tuple[str, tuple[int, ...], tuple[Any, ...]]
"""A kind, the earlier instructions that it reads, and data.

"variable", "noise" and "number" load the entry ``data[0]`` of θ, of the step's noise or of the
table of numbers. "sum" adds its arguments with the signs in ``data[0]`` and the pairs of
instructions in ``data[1]`` multiplied. The other kinds are those of a tape, and "abs".
"""


def formula_step(
    lanes: int, *, code: tuple[Instruction, ...], outputs: tuple[int, ...], columns: int
) -> Any:
    """θ ← θ + α g(θ, w), where w is the outcome's ``columns`` numbers, or else the normals.

    Coefficients are read from a table, so models that differ only in those share their code.
    """
    dimension = len(outputs)

    @intrinsic
    def evaluate(typing: Any, theta: Any, noise: Any, numbers: Any, scratch: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, pointers: Any) -> Any:
            def address(pointer: Any, index: int, width: int) -> Any:
                start = builder.gep(pointer, [ir.IntType(64)(index * width)], inbounds=True)
                return builder.bitcast(start, ir.VectorType(ir.DoubleType(), width).as_pointer())

            sources = dict(zip(("variable", "noise", "number"), pointers[:3], strict=True))
            results: list[Vector] = []
            for kind, arguments, data in code:
                if kind in sources:
                    place = address(sources[kind], data[0], lanes if kind == "variable" else 1)
                    results.append(Vector(builder, builder.load(place, align=8)))
                else:
                    results.append(_operation(kind, arguments, data, results.__getitem__))
            for i, position in enumerate(outputs):
                builder.store(results[position].widened(lanes), address(pointers[3], i, lanes), 8)
            return context.get_dummy_value()

        return types.none(theta, noise, numbers, scratch), emit

    @inlined
    def step(
        theta: Any, total: Any, scratch: Any, alpha: Any, weight: float, datum: Any, tables: Any
    ) -> None:
        if columns:
            evaluate(theta, advanced(tables[1], int(datum[0]) * columns), tables[0], scratch)
        else:
            evaluate(theta, datum, tables[0], scratch)
        for i in range(dimension):
            move(theta, total, i, alpha[0], weight, scratch[i])

    return step


def _operation(
    kind: str, arguments: tuple[int, ...], data: tuple[Any, ...], result: Callable[[int], Vector]
) -> Vector:
    x = [result(argument) for argument in arguments]
    match kind:
        case "sum":
            terms = [a if sign > 0 else -a for sign, a in zip(data[0], x, strict=True)]
            pairs = [(result(a), result(b)) for a, b in data[1]]
            if not terms:
                terms.append(Vector.__mul__(*pairs.pop()))
            total = reduce(Vector.__add__, sorted(terms, key=lambda term: term.width))
            return reduce(lambda so_far, pair: pair[0].times_plus(pair[1], so_far), pairs, total)
        case "product":
            return x[0] * x[1]
        case "power":
            return power(x[0], data[0])
        case "abs":
            return x[0].call("fabs")
        case "max":
            return reduce(lambda a, b: a.where(">", b, a, b), x)
        case "norm":
            return reduce(lambda total, a: a.times_plus(a, total), x[1:], x[0] * x[0]).call("sqrt")
    return elementary(kind, x[0])
