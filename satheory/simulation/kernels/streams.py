"""Compiled samplers. Draw t of a replica is a function of its counter and t alone."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from satheory.simulation.kernels.lanes import inlined

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
LAYERS = 256
_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)


@intrinsic
def _mixed(typing: Any, counter: Any) -> Any:
    """SplitMix64's output function (Steele, Lea and Flood, 2014, with Stafford's constants)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = values[0]
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _WORD(shift))), _WORD(factor))
        return bits

    return types.uint64(types.uint64), emit


@intrinsic
def _alias_choice(typing: Any, slots: Any, first: Any, count: Any, bits: Any) -> Any:
    """Pick a slot by the high word of bits·count, and one of its two entries by the low word."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.mul(*(builder.zext(value, _DOUBLE_WORD) for value in values[2:]))
        high = builder.trunc(builder.lshr(product, _DOUBLE_WORD(64)), _WORD)
        slot = builder.gep(values[0], [builder.mul(builder.add(values[1], high), _WORD(3))])
        aliased = builder.icmp_unsigned(">=", builder.trunc(product, _WORD), builder.load(slot))
        # Arithmetic on the comparison, since a branch here would be mispredicted.
        return builder.load(
            builder.gep(slot, [builder.add(builder.zext(aliased, _WORD), _WORD(1))])
        )

    return types.uint64(slots, types.uint64, types.uint64, types.uint64), emit


@inlined
def draw_outcomes(
    data: Any, length: int, width: int, members: int, counters: Any, states: Any, tables: Any
) -> None:
    """Fill ``data[t, member]`` with outcomes. Interleaving the members hides the loads' latency."""
    slots, rows = tables
    for t in range(length):
        offset = np.uint64(t + 1) * GOLDEN
        for member in range(members):
            state = states[member]
            bits = _mixed(counters[member] + offset)
            choice = _alias_choice(slots, rows[2 * state], rows[2 * state + 1], bits)
            data[t * members + member] = choice
            states[member] = choice >> np.uint64(32)


@inlined
def _uniform(bits: Any) -> float:
    return (np.int64(bits >> np.uint64(11)) + 0.5) * 2.0**-53


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
def _rejected_normal(bits: Any, edges: Any, heights: Any) -> float:
    """The ziggurat's rare path, which takes its further draws from a stream seeded by ``bits``."""
    counter = bits
    while True:
        layer = np.int64(bits) & (LAYERS - 1)
        x = (np.int64(bits) >> 11) * 2.0**-52 * edges[layer]
        if abs(x) < edges[layer + 1]:
            return x
        while True:
            counter += GOLDEN
            level = _uniform(_mixed(counter))
            counter += GOLDEN
            bits = _mixed(counter)
            if layer:
                break
            beyond = -math.log(_uniform(bits)) / edges[1]
            if -2 * math.log(level) > beyond * beyond:
                return math.copysign(edges[1] + beyond, x)
        if heights[layer] + level * (heights[layer + 1] - heights[layer]) < math.exp(-x * x / 2):
            return x


@inlined
def draw_normals(
    data: Any, length: int, width: int, members: int, counters: Any, states: Any, tables: Any
) -> None:
    """Fill ``data[t, member, :width]`` with standard normals by Marsaglia and Tsang's ziggurat."""
    edges, heights = tables
    for member in range(members):
        counter = counters[member]
        for t in range(length):
            for k in range(width):
                counter += GOLDEN
                bits = _mixed(counter)
                layer = np.int64(bits) & (LAYERS - 1)
                x = (np.int64(bits) >> 11) * 2.0**-52 * edges[layer]
                if abs(x) >= edges[layer + 1]:
                    x = _rejected_normal(bits, edges, heights)
                data[(t * members + member) * width + k] = x
